"""Parses a heading, legend or label set into a workload, a replica, a measure and a unit."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from lowtide.sources.files.errors import MAX_NAME_LENGTH, quote
from lowtide.sources.files.load import ENDS_IN_LOAD
from lowtide.sources.files.sizes import unit_named
from lowtide.sources.pod_names import guess_owner
from lowtide.types import Metric, Stat, WorkloadKey
from lowtide.units import InputError


class Bound(StrEnum):
    LIMIT = "limit"
    REQUEST = "request"


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Each part of a name, and the headings or labels that give it, best first.
NAMING = {
    "workload": ("workload", "deployment", "statefulset", "daemonset", "containerapp", "app"),
    "service": ("application", "service", "resource", "entity", "facet"),
    "pod": ("pod", "kubernetespod"),
    "replica": ("replica", "dyno", "instance", "host", "node", "pid"),
    "container": ("container",),
    "namespace": ("namespace", "kubernetesnamespace"),
    "scope": ("cluster", "scope"),
    "job": ("job", "process", "command", "comm", "group"),  # If nothing better names the workload.
    "series": ("series", "metric", "measure", "legend", "query", "name"),
}
_MEMORY = _set("memory mem ram rss res pss resident working workingset wss")
_STATS = {
    **dict.fromkeys(("max", "maximum", "peak"), Stat.MAX),
    **dict.fromkeys(("avg", "average", "mean"), Stat.MEAN),
}
_IN_USE = _set("usage used use utilized consumed rss resident working")
# Words for part of a process's memory, or a whole host's. Such a column is a last resort.
_PARTS = _set("heap nonheap external stack metaspace alloc uss system sys host")
_NOT_MEMORY = _set(
    "cpu cores nanocores millicores seconds % percent percentage perc pct ratio utilization swap "
    "failcnt failures mapped virtual free available network restarts count min minimum "
    "reservation reserved fs avail cached buff buffers shared slab dirty commit committed inactive "
    "vms vsz virt gpu vram faults capacity allocatable "
    "growth delta diff change increase resourcequota clusterresourcequota limitrange"
)
# These decide only where no word says memory.
_OTHER_THINGS = _set(
    "io net disk rx tx sent recv received read write written elapsed uptime duration latency lat "
    "ms sec secs rate threads goroutines handles fds pids errors gc iteration num"
)
_VOCABULARY = (
    _MEMORY
    | _IN_USE
    | _NOT_MEMORY
    | _STATS.keys()
    | _set("set cache limit limits quota request requests value in of size total private vm real")
    | _set("container process proc kube kubernetes docker pod resource spec current sum by")
)
_TELLING = _VOCABULARY | _OTHER_THINGS | _PARTS | {"bytes", "time"}
_RUN_TOGETHER = re.compile(r"(?i)\b(kb)?(mem(?:ory)?|max|vm)(used|usage|free|total|limit|rss)\b")
_COUNTER = re.compile(r"\\\\([^\\]*)\\[^\\(]*(?:\((.*?)(#\d+)?\))?\\([^\\]*)")  # A Windows counter.
_WORD = re.compile(r"(?i:[kmgt]i?b\b)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|%|[^\W\d_]+")
_TOKEN = re.compile(r"[^\s,:;()\[\]]+(?::\d+)?")
_SELECTOR = re.compile(r"([^{]*+)\{([^{]*)\}([^{}]*+)", re.DOTALL)
_GROUPED = re.compile(r"(?<=\}) by \{[^{}]*\}")
_PAIR = re.compile(r'\b(\w+)\s*[=:](?!~)\s*(?:"([^"]*)"|([^\s,]*))')
_HYPHENATED = re.compile(r"(?<![^\s_])[^\s_-]*+-[^\s_]*+")  # A name, such as disk-cleaner.
_SCRAPER = re.compile("kubelet|cadvisor|kube-state-metrics")
_UNPRINTABLE = re.compile(r"(?:\x1b\[[\d;]*m|[\ufeff\u200b-\u200c\u202a-\u202e\u2066-\u2069])")


@dataclass(frozen=True, slots=True)
class Label:
    names: Mapping[str, str] = field(default_factory=dict)  # By the keys of NAMING.
    quantity: Metric | Bound | None = None
    stat: Stat | None = None
    unit: str | None = None
    not_memory: bool = False
    says_memory: bool = False
    is_part: bool = False

    def within(self, outer: "Label") -> "Label":
        """This label, with its empty fields filled in from `outer`."""
        return Label(
            {**outer.names, **self.names},
            self.quantity or outer.quantity,
            self.stat or outer.stat,
            self.unit or outer.unit,
            self.not_memory or outer.not_memory,
            self.says_memory or outer.says_memory,
            self.is_part or outer.is_part,
        )

    def identity(self, unnamed: str) -> tuple[WorkloadKey, str]:
        """The workload and the replica. `unnamed` is the workload's name if nothing gives one."""
        names = self.names
        name = names.get("workload") or names.get("service", "")
        pod, series, kind = names.get("pod", ""), names.get("series", ""), ""
        replica = pod or names.get("replica", "")
        if pod and (scraper := _SCRAPER.search(name)) and scraper[0] not in pod:
            name = ""
        if not replica and series:
            if name:
                replica = series
            elif _is_pod(series):
                replica = pod = series.lower()
        if pod and not name:
            kind, name = _owner(pod)
        container, namespace = names.get("container", ""), names.get("namespace", "")
        name = name or series or container or names.get("job") or namespace or unnamed
        return WorkloadKey(names.get("scope", ""), namespace, kind, name, container), replica


def words(text: str) -> list[str]:
    text = _RUN_TOGETHER.sub(r"\1 \2 \3", text.replace("_", " "))
    return [word.lower() for word in _WORD.findall(text)]


def tags_in(text: str) -> dict[str, str]:
    return {name: quoted or bare for name, quoted, bare in _PAIR.findall(text)}


def mentions_memory(heading: str) -> bool:
    """True of `mem_real`, but also of a workload named `in_memory_db`."""
    return not _MEMORY.isdisjoint(words(heading))


def naming_role(heading: str) -> str | None:
    spelled = "".join(words(heading))
    for bare in (spelled, spelled.removesuffix("name"), spelled.removesuffix("id")):
        for role, headings in NAMING.items():
            if bare in headings:
                return role
    return None


def clean_name(text: str) -> str:
    """A name as it is stored and shown: one line of printable text."""
    text = _UNPRINTABLE.sub("", unicodedata.normalize("NFKC", text))
    name = re.sub(r"[\s\x00-\x1f\x7f-\x9f\ud800-\udfff]+", " ", text).strip()
    if len(name) > MAX_NAME_LENGTH:
        raise InputError(f"the name {quote(name)} is longer than {MAX_NAME_LENGTH} characters.")
    return name


def read_heading(heading: str) -> Label:
    """`memory_bytes`, `api RSS (MiB)`, `Working Set (Avg), api` or `metric{pod="api-0"}`."""
    if heading.strip() == "memory.max":  # The file of a cgroup.
        return Label(quantity=Bound.LIMIT)
    if len(heading) < 999 and (counter := _COUNTER.fullmatch(heading.strip())):
        host, process, number, what = counter.groups("")
        label = read_heading(re.sub("Working Set - Private", "RSS", what))
        names = {"workload": clean_name(process or host), "replica": clean_name(host + number)}
        is_other = not (label.says_memory or what == "Private Bytes") or process == "_Total"
        return Label(names, label.quantity, label.stat, "B", is_other or label.not_memory, True)
    if "{" in heading and (selector := _SELECTOR.fullmatch(_GROUPED.sub("", heading).strip())):
        tags = tags_in(selector[2])
        outside = replace(read_heading(selector[3]), names={})
        metric = selector[1].rpartition("(")[2].strip()  # Not the functions around it.
        return read_tags({"__name__": metric, **tags}).within(outside)
    said: list[str] = []
    name: list[str] = []
    for token in _TOKEN.findall(re.sub(r"\s[-–|/]\s|#[A-Z]\b", " ", heading)):
        own, rest = _split_token(token)
        said += rest
        name += [own] if own else []
    if said == ["cache"]:  # More often part of a service's name than the page cache.
        said, name = [], [heading]
    names = {role: clean_name(text) for role, text in _read_legend(name).items()}
    label = replace(_describe(said, words(_HYPHENATED.sub("", " ".join(name)))), names=names)
    return replace(label, not_memory=True) if _is_load(heading) else label


def read_tags(tags: Mapping[str, str]) -> Label:
    """The labels of a Prometheus series."""
    by_spelling = {
        "".join(words(tag.removeprefix("kube_"))): value for tag, value in tags.items() if value
    }
    names = {}
    for role in ("workload", "pod", "replica", "container", "namespace", "scope"):
        spellings = (tag + end for tag in NAMING[role] for end in ("", "name"))
        if value := next(filter(None, map(by_spelling.get, spellings)), None):
            names[role] = value
    if not names.keys() & {"workload", "pod", "container"}:
        # With a pod, these would name the scraper, such as the kubelet.
        fallbacks = filter(None, map(tags.get, ("name", "application", "service", "job")))
        others = (value for tag, value in sorted(tags.items()) if tag != "__name__")
        if name := next(fallbacks, "" if names else " ".join(others)):
            names["series"] = name
    label = _describe(words(f"{tags.get('__name__', '')} {tags.get('resource', '')}"))
    not_memory = (
        label.not_memory
        or _is_load(tags.get("__name__", ""))
        or tags.get("resource", "memory") != "memory"
        or "max_usage" in tags.get("__name__", "")  # A high-water mark, which never falls.
        or is_no_container(tags)
        or "resourcequota" in tags
    )
    names = {role: clean_name(text) for role, text in names.items()}
    return replace(label, names=names, not_memory=not_memory)


def is_no_container(tags: Mapping[str, str]) -> bool:
    """cAdvisor also reports each pod's sandbox, and the cgroups above the containers."""
    named = any(map(tags.get, ("container", "container_name", "pod", "pod_name", "name")))
    return "POD" in (tags.get("container"), tags.get("container_name")) or (
        tags.get("id", "").startswith("/") and not named
    )


def _is_load(heading: str) -> bool:
    """Whether a heading names traffic or CPU. With a hyphen, as in `model-cpu`, it is a name."""
    if len(heading) > MAX_NAME_LENGTH or re.search(r"\w-\w+$", heading):
        return False
    said = words(heading)
    return not _MEMORY.intersection(said) and bool(ENDS_IN_LOAD.search(" ".join(said)))


def _read_legend(tokens: list[str]) -> dict[str, str]:
    """A name, a namespace and a name, or a pod with its namespace or container beside it."""
    parts = [part for token in tokens for part in token.split("/")]
    match [_is_pod(part) for part in parts] if len(parts) <= 3 and all(parts) else None:
        case [False, True, False]:
            roles = ["namespace", "series", "container"]
        case [True, _]:
            roles = ["series", "container"]
        case [_, _] if len(tokens) == 1:
            roles = ["namespace", "series"]
        case [False, True]:
            roles = ["container", "series"]
        case _:
            return {"series": " ".join(tokens)} if tokens else {}
    return dict(zip(roles, parts, strict=True))


def _owner(pod: str) -> tuple[str, str]:
    """A pod's owner, as kind and name. In Container Apps it is a revision, named app--suffix."""
    kind, name, _ = guess_owner(pod)
    app, _, suffix = name.partition("--")
    return ("ContainerApp", app) if app and suffix else (kind, name)


def _is_pod(name: str) -> bool:
    """Whether a name ends in a pod's random suffix. One such as svc-1 may be a workload."""
    kinds = ("Deployment", "CronJob", "DaemonSet")
    return len(name) <= MAX_NAME_LENGTH and guess_owner(name.lower()).kind in kinds


def _split_token(token: str) -> tuple[str, list[str]]:
    """Split a token into a name and words about the measure. rss-reader is all name."""
    parts = token.split("_") if len(token) <= MAX_NAME_LENGTH else []
    for start in range(len(parts)):
        tail = words(text := "_".join(parts[start:]))
        if not all(word in _VOCABULARY or unit_named(word) for word in tail):
            continue
        if tail == ["b"]:  # As in "Cluster B"; bytes are spelled out in headings.
            break
        if "-" in text and ("cache" in tail or not _MEMORY.intersection(tail)):
            continue
        if tail and (start == 0 or any(w in {*_MEMORY, "limit"} or unit_named(w) for w in tail)):
            return "_".join(parts[:start]), tail
    return token, []


def _describe(said: list[str], in_name: Sequence[str] = ()) -> Label:
    found, every = set(said), {*said, *in_name}
    quantities: list[tuple[Metric | Bound, set[str]]] = [
        (Bound.LIMIT, {"limit", "limits", "quota"}),
        (Bound.REQUEST, {"request", "requests"}),
        (Metric.WORKING_SET, {"working", "workingset", "wss"}),
        (Metric.RSS, {"rss", "res", "resident"}),
        (Metric.PSS, {"pss"}),
        (Metric.CACHE, {"cache"}),
    ]
    ending = [word for word in in_name[-1:] if word.endswith("b") and word != "b"]  # heapUsedMB
    is_memory, is_part = bool(every & _MEMORY), bool(every & _PARTS)
    last = [word for word in in_name if not word.isdigit()][-1:]
    if not (said or ending or is_memory or {*last} & _TELLING):
        every &= {"cpu", "num"}  # A workload's name, such as network_proxy.
    # A namespace's quota, as in the "quota - limits" of Grafana's Kubernetes dashboards.
    is_shared = "quota" in found and (
        not is_memory or every & {"limits", "requests", "resource", "namespace", "hard"}
    )
    return Label(
        quantity=next((quantity for quantity, names in quantities if found & names), None),
        stat=next((_STATS[word] for word in said if word in _STATS), None),
        unit=next(filter(None, map(unit_named, [*reversed(said), *ending])), None),
        not_memory=bool(
            every & _NOT_MEMORY
            or is_shared
            or ("total" in every and not every & _IN_USE)
            or (every & _OTHER_THINGS and not is_memory)
            or (is_part and "limit" in every)
        ),
        says_memory=bool(found & _MEMORY) and not is_part,
        is_part=is_part,
    )
