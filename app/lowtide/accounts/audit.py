"""Who did what: rows for an organization's owners, and log lines for the operator."""

import logging
import time
from typing import Any

from allauth.account import signals
from django.contrib.auth.signals import user_logged_in, user_logged_out, user_login_failed
from django.db.models import F
from django.dispatch import receiver
from django.http import HttpRequest

from lowtide.accounts.models import AuditEntry, Organization, User
from lowtide.units import HOUR

logger = logging.getLogger("lowtide.audit")

OPERATOR = "The server's command line"
FOLD_SECONDS = HOUR  # An agent pushes every few seconds, and would bury all else.
FOLDED_ADDRESSES = 10  # Beyond this, addresses share an entry, as for many agents with one token.
OTHER_ADDRESSES = "other addresses"


def record(
    organization: Organization,
    actor: str,
    text: str,
    request: HttpRequest | None = None,
    *,
    path: str = "",
    fold: bool = False,
) -> None:
    """Log an action. With `fold`, a repeat within the hour only raises the first entry's count."""
    address = request.META.get("REMOTE_ADDR", "") if request else ""
    what = {"actor": actor, "text": text.replace("\0", ""), "path": path}
    entries, now = AuditEntry.of(organization), int(time.time())
    if fold:
        alike = entries.filter(**what, at__gt=now - FOLD_SECONDS)
        addresses = set(alike.values_list("address", flat=True))
        if address not in addresses and len(addresses) >= FOLDED_ADDRESSES:
            address = OTHER_ADDRESSES
        if alike.filter(address=address).update(times=F("times") + 1):
            return
    entries.create(organization=organization, at=now, address=address, **what)
    logger.info("%s: %r from %s: %r", organization.slug, actor, address or "here", text)


def _tell_owners(user: User, text: str, request: HttpRequest | None, fold: bool = False) -> None:
    for membership in user.memberships.select_related("organization"):
        record(membership.organization, user.email, text, request, fold=fold)


@receiver(user_logged_in)
def _signed_in(request: HttpRequest, user: User, **_: Any) -> None:
    provider = getattr(request, "identity_provider", "")
    _tell_owners(user, f"Signed in with {provider}" if provider else "Signed in", request)


@receiver(user_logged_out)
def _signed_out(request: HttpRequest, user: User | None, **_: Any) -> None:
    if user:
        _tell_owners(user, "Signed out", request)


@receiver(user_login_failed)
def _refused(credentials: dict[str, str], request: HttpRequest | None = None, **_: Any) -> None:
    if user := User.objects.filter(email=credentials.get("email", "").lower()).first():
        _tell_owners(user, "Failed to sign in", request, fold=True)


@receiver([signals.password_changed, signals.password_set, signals.password_reset])
def _chose_password(request: HttpRequest, user: User, **_: Any) -> None:
    _tell_owners(user, "Set a new password", request)
