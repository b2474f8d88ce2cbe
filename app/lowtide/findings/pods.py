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
    """Rank a container by its name and role. The lower the rank, the likelier it is the app."""
    if role in _SIDECAR_ROLES or container in INJECTORS:
        return SIDECAR
    if container == name or container in _APP_NAMES:
        return 0
    if _SIDECAR_NAME.search(container):
        return LIKE_A_SIDECAR
    return 1 if container in name.split("-") else 2


def app_first(
    rank: int | None, is_gone: bool, peak_bytes: int | None, container: str
) -> tuple[int, int, str]:
    """Sort key that puts a pod's app first. A removed app still sorts ahead of any sidecar."""
    rank = LIKE_A_SIDECAR - 1 if rank is None else rank
    return rank + SIDECAR * (is_gone or rank >= LIKE_A_SIDECAR), -(peak_bytes or 0), container
