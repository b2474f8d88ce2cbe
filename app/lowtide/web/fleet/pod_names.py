"""Reads a pod's name and place out of what people paste."""

import re
from typing import NamedTuple

# After the name come READY in `kubectl get pods`, CPU in `top pods`, and DESIRED in `get rs`.
_LISTING = re.compile(r"\d+/\d+ [A-Za-z]|\d+m \d+[KMG]i|\d+ \d+ \d+ \d")
_RESOURCE = re.compile(r"(pods?|po|rs|replicasets?(\.apps)?)", re.IGNORECASE)
_NAMESPACE_FLAG = re.compile(r"(?:^| )(?:-n|--namespace)[ =](\S+)")
_LONGEST = 2000


class PodName(NamedTuple):
    name: str
    namespace: str = ""  # Or the cluster, on a platform that has no namespaces.
    cluster: str = ""
    container: str = ""

    @property
    def place(self) -> str:
        return " / ".join(filter(None, (self.cluster, self.namespace)))


def parse_pod(text: str) -> PodName | None:
    """From [[CLUSTER/]NAMESPACE/][pod/]NAME, or from the first row of kubectl's output."""
    text, flagged = " ".join(text[:_LONGEST].split()), []
    if flag := _NAMESPACE_FLAG.search(text):
        text, flagged = text.replace(flag[0], "", 1), [flag[1]]
    words = [word.strip("\"'`,;") for word in text.replace(" / ", "/").split()]
    for end in range(1, len(words)):
        if _LISTING.match(" ".join(words[end : end + 4])):
            # A heading is in capitals, and a namespace never is.
            words = [word for word in words[max(end - 2, 0) : end] if not word[:1].isupper()]
            break
    parts = [*flagged, *filter(None, "/".join(words).split("/"))]
    if len(parts) > 1 and _RESOURCE.fullmatch(parts[-2]):
        del parts[-2]
    return PodName(*reversed(parts)) if 0 < len(parts) <= 3 and words else None
