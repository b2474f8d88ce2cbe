"""Patterns that choose workloads, for sources, rollouts and Reclaim's exclusions."""

import fnmatch
import re
from collections.abc import Callable

from lowtide.types import WorkloadKey

HELP = (
    "One pattern a line, with * for anything. A pattern is matched against the cluster or resource"
    " group, namespace, name and container, alone or joined by /: kube-system,"
    " aks-prod-eu / checkout, shop/api-*, */istio-proxy."
)


def admits(include: str, exclude: str) -> Callable[..., bool]:
    included, excluded = (
        compiled(own) if (own := patterns(x)) else None for x in (include, exclude)
    )

    def admitted(key: WorkloadKey, team: str = "") -> bool:
        if not (included or excluded):
            return True
        paths = paths_of(key, team)
        if excluded and any(map(excluded.match, paths)):
            return False
        return not included or any(map(included.match, paths))

    return admitted


def may_admit_more(new: tuple[str, str], old: tuple[str, str]) -> bool:
    """Each is (include, exclude). A reworded pattern counts as wider."""
    include, exclude, was_included, was_excluded = (set(patterns(text)) for text in (*new, *old))
    narrower = not was_included or (bool(include) and include <= was_included)
    return not (narrower and exclude >= was_excluded)


def patterns(text: str) -> list[str]:
    """One a line, or between commas. Pages show places with spaces around each slash."""
    lines = ("/".join(part.strip() for part in line.split("/")) for line in re.split("[\n,]", text))
    return list(dict.fromkeys(filter(None, lines)))


def paths_of(key: WorkloadKey, team: str) -> list[str]:
    """The strings that patterns match: each run of the key's parts, and "place · team"."""
    parts = [part for part in (key.scope, key.namespace, key.name, key.container) if part]
    count = len(parts)
    paths = ["/".join(parts[a:b]) for a in range(count) for b in range(a + 1, count + 1)]
    return [*paths, f"{key.place.replace(' / ', '/')} · {team}"] if team else paths


def compiled(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)
