"""Accounts, and whether their email addresses are verified.

An owner can open their own invitation's link, and so register any free address. Such an account is
unverified, and loses its password when the address's real holder signs in.
"""

from typing import Any

from allauth.account.models import EmailAddress
from allauth.account.signals import password_reset
from django.contrib.auth.hashers import make_password
from django.dispatch import receiver

from lowtide.accounts.members import end_grants
from lowtide.accounts.models import User


def account_for(email: str) -> User:
    """Get or create the user. A new one has no password."""
    defaults = {"password": make_password(None)}
    return User.objects.get_or_create(email=email.lower(), defaults=defaults)[0]


def mark_proven(user: User) -> None:
    proven = {"verified": True, "primary": True}
    EmailAddress.objects.update_or_create(user=user, email=user.email, defaults=proven)


def hand_to_holder(user: User) -> bool:
    """Verify the address, dropping any password that was set while it was unverified.

    Returns whether one was dropped, which also ends the account's sessions and API tokens.
    """
    doubted = not EmailAddress.objects.filter(user=user, verified=True).exists()
    if dropped := doubted and user.has_usable_password():
        user.set_unusable_password()
        user.save(update_fields=["password"])
        for membership in user.memberships.all():
            end_grants(membership)
    mark_proven(user)
    return dropped


@receiver(password_reset)
def _followed_reset_link(user: User, **_: Any) -> None:
    mark_proven(user)
