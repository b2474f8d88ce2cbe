"""Shares a large server's namespaces out, so that several workers can read it at once."""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from lowtide.sources.base import packed
from lowtide.sources.prometheus.clusters import Cluster
from lowtide.sources.prometheus.dialects import Dialect
from lowtide.sources.prometheus.shards import ShardSize, sizes_of

# Where an app's own series may name its namespace. OpenTelemetry begins an instance with it.
_NAMESPACE_LABELS = (
    "namespace",
    "kubernetes_namespace",
    "k8s_namespace_name",
    "exported_namespace",
    "destination_workload_namespace",
    "instance",
    "exported_instance",
)
# A query repeats the pattern in up to 20 selectors, and VictoriaMetrics takes 16 KB.
_LONGEST_PATTERN = 400


@dataclass
class Part:
    """The pods of some namespaces. The part with none has all that runs outside pods."""

    scopes: list[str]  # The names of all clusters.
    pods: list[tuple[str, tuple[Dialect, ...], dict[str, ShardSize]]] = field(default_factory=list)


def split(clusters: list[Cluster], count: int) -> list[Part]:
    """Split by namespace name, so that one name is in the same part for every cluster."""
    sizes = {cluster.name: sizes_of(cluster.counts) for cluster in clusters}
    pods = Counter[str]()
    for own in sizes.values():
        pods.update({name: size.pods for name, size in own.items()})
    parts = [Part(list(sizes))]
    for names in packed(pods, count):
        parts.append(part := Part(list(sizes)))
        for name, dialects, _ in clusters:
            if own := {one: sizes[name][one] for one in names if one in sizes[name]}:
                part.pods.append((name, dialects, own))
    return parts


def matchers_for(namespaces: Collection[str]) -> list[str]:
    """Matchers that together select these namespaces' series, and maybe more: a long list is cut to
    the names' beginnings."""
    names = sorted(filter(None, namespaces))
    pattern = ""
    for length in range(max(map(len, names), default=0), -1, -1):
        cut = (re.escape(name[:length]) + ".*" * (len(name) > length) for name in names)
        if len(pattern := "|".join(dict.fromkeys(cut)).replace(r"\-", "-")) <= _LONGEST_PATTERN:
            break
    text = json.dumps(rf"({pattern})(\..*)?", ensure_ascii=False)
    named = [f"{label}=~{text}" for label in _NAMESPACE_LABELS] if names else []
    return named + ['namespace=""'] * ("" in namespaces)
