"""Accounts, and whether the holder of one has shown that its address is theirs.

An invitation's link can be copied by the owner who made it, who could so take any free address.
Such an account is unproven, and loses its password when the real holder turns up.
"""

from typing import Any

from allauth.account.models import EmailAddress
from allauth.account.signals import password_reset
from django.contrib.auth.hashers import make_password
from django.dispatch import receiver

from lowtide.accounts.members import end_grants
from lowtide.accounts.models import User


def account_for(email: str) -> User:
    """Made if need be, with no password."""
    defaults = {"password": make_password(None)}
    return User.objects.get_or_create(email=email.lower(), defaults=defaults)[0]


def mark_proven(user: User) -> None:
    proven = {"verified": True, "primary": True}
    EmailAddress.objects.update_or_create(user=user, email=user.email, defaults=proven)


def hand_to_holder(user: User) -> bool:
    """Whether that dropped a password, which also ends the sessions and API tokens that it made."""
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
