"""Lets readers who ask for the same page within a second share the work of making it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from time import monotonic, time

from django.db.models import Max
from django.utils import timezone

from lowtide.accounts.models import AuditEntry
from lowtide.units import HOUR
from lowtide.web.common.access import PageRequest

FRESH_SECONDS = 1.0
MOST_KEPT = 32  # By each process.


@dataclass
class Shared:
    html: str = ""
    begun_at: float = 0
    lock: threading.Lock = field(default_factory=threading.Lock)


@contextmanager
def shared_content(request: PageRequest) -> Iterator[Shared]:
    """Where `html` is empty, make it, and set it if it is worth keeping. Others wait meanwhile.

    It may depend on the organization, the role, the address and the time zone, and on nothing
    else: not on who reads it, and it may hold no CSRF token. An edit is in the audit log before
    it is answered, so after one, no process shows what it made earlier.
    """
    arrived_at = monotonic()
    recent = AuditEntry.of(request.organization).filter(at__gt=int(time()) - HOUR)
    shared = _shared(
        request.organization.pk,
        recent.aggregate(newest=Max("pk"))["newest"],
        request.membership.role,
        request.get_full_path(),
        timezone.get_current_timezone_name(),
    )
    with shared.lock:
        if not shared.html or shared.begun_at < arrived_at - FRESH_SECONDS:
            shared.html, shared.begun_at = "", monotonic()
        yield shared


@lru_cache(MOST_KEPT)
def _shared(*key: object) -> Shared:
    return Shared()
