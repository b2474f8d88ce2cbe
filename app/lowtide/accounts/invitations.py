"""Invitations: each is for one address, works once, and expires."""

import hashlib
import secrets
import time

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import QuerySet
from django.template.loader import render_to_string
from django.urls import reverse

from lowtide.accounts.mail import try_to_send
from lowtide.accounts.models import Invitation, Membership, Organization, User
from lowtide.units import DAY, InputError

VALID_DAYS = 7


def invite(organization: Organization, email: str, role: str, by: User) -> str | None:
    """Invite an address, replacing any earlier invitation.

    Returns the link, unless it was emailed.
    """
    email = email.lower()
    if Membership.of(organization).filter(user__email=email).exists():
        raise InputError(f"{email} is already a member.")
    invitation, _ = Invitation.of(organization).update_or_create(
        organization=organization,
        email=email,
        defaults={
            "role": role,
            "invited_by": by,
            "emailed": False,
            "token_digest": _digest(token := secrets.token_urlsafe(32)),
            "expires_at": int(time.time()) + VALID_DAYS * DAY,
        },
    )
    link = settings.SITE_URL + reverse("invitation", args=[token])
    context = {"invitation": invitation, "link": link, "days": VALID_DAYS}
    subject = " ".join(f"Join {organization} on Lowtide".split())
    body = render_to_string("email/invitation.txt", context)
    if not try_to_send(EmailMessage(subject, body, to=[email])):
        return link
    Invitation.of(organization).filter(token_digest=_digest(token)).update(emailed=True)
    return None


def invitation_with(token: str) -> Invitation | None:
    return _open().filter(token_digest=_digest(token)).first()


def joined_with(token: str) -> Membership | None:
    return Membership.unscoped.filter(invitation_digest=_digest(token)).first()


def is_invited(email: str) -> bool:
    return _open().filter(email=email).exists()


def accept(invitation: Invitation, user: User) -> None:
    """Call it in a transaction."""
    organization = invitation.organization
    same = Invitation.of(organization).filter(token_digest=invitation.token_digest)
    if not same.filter(email=user.email).delete()[0]:
        raise InputError("This invitation is used up, or is for another address.")
    link = {"invitation_digest": invitation.token_digest}
    Membership.of(organization).update_or_create(
        link, {"role": invitation.role, **link}, organization=organization, user=user
    )


def _open() -> QuerySet[Invitation]:
    return Invitation.unscoped.filter(expires_at__gt=time.time())


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
