"""Lets readers who ask for the same address within a second share the work of answering."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from time import monotonic, time
from typing import Any, TypeVar, cast

from django.db.models import Max
from django.http import HttpResponse
from django.utils import timezone

from lowtide.accounts.models import AuditEntry
from lowtide.fleet.models import Workload
from lowtide.units import HOUR
from lowtide.web.common.access import PageRequest

FRESH_SECONDS = 1.0
FEWEST_WORKLOADS = 100  # A smaller fleet is quick enough to read anew each time.
MOST_KEPT = 32  # By each process.

Content = TypeVar("Content")


@dataclass
class _Slot:
    content: Any = None
    begun_at: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


def shared(make: Callable[[PageRequest], Content]) -> Callable[[PageRequest], Content]:
    """Cache content that depends only on the organization, role, URL and time zone.

    The content must name no reader and hold no CSRF token. Responses, such as redirects, are not
    cached. A new audit entry invalidates the cache in every process. A repeated API call adds no
    entry, so its edit shows within FRESH_SECONDS.
    """

    @wraps(make)
    def reuse(request: PageRequest) -> Content:
        arrived_at, organization = monotonic(), request.organization
        edits = AuditEntry.of(organization).filter(at__gt=int(time()) - HOUR)
        slot = _slot(
            organization.pk,
            edits.aggregate(newest=Max("pk"))["newest"],
            request.membership.role,
            request.get_full_path(),
            timezone.get_current_timezone_name(),
        )
        with slot.lock:  # One thread works, and the others wait for what it makes.
            if slot.content is not None and slot.begun_at >= arrived_at - FRESH_SECONDS:
                return cast(Content, slot.content)
            begun_at, content = monotonic(), make(request)
            is_large = Workload.of(organization)[FEWEST_WORKLOADS - 1 :].exists()
            if is_large and not isinstance(content, HttpResponse):
                slot.content, slot.begun_at = content, begun_at
            return content

    return reuse


@lru_cache(MOST_KEPT)
def _slot(*key: object) -> _Slot:
    return _Slot()
