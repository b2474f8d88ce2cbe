"""Which container of a pod is the app. The others count as its sidecars."""

import re

from lowtide.sources.sidecars import INJECTORS
from lowtide.types import ContainerRole

LIKE_A_SIDECAR, SIDECAR = 3, 4
_SIDECAR_ROLES = (ContainerRole.INJECTED, ContainerRole.NATIVE_SIDECAR)
_SIDECAR_NAME = re.compile(
    r"sidecar|exporter|proxy$|reloader$|-agent$|^(envoy|fluent|otel|jmx|promtail|filebeat)"
    r"|^(metrics|vector|telegraf|alloy|git-sync|pgbouncer|nginx)$"
)
_APP_NAMES = ("", "app", "main")


def app_rank(name: str, container: str, role: str | None) -> int:
    """The lowest in a pod is its app. Where several tie, take the largest."""
    if role in _SIDECAR_ROLES or container in INJECTORS:
        return SIDECAR
    if container == name or container in _APP_NAMES:
        return 0
    if _SIDECAR_NAME.search(container):
        return LIKE_A_SIDECAR
    return 1 if container in name.split("-") else 2
