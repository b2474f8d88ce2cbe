"""API tokens. Only a digest is stored, so a copy of the database opens nothing."""

import hashlib
import secrets
from collections.abc import Collection

from django.db import models

from lowtide.accounts.models import Membership, Organization, Owned
from lowtide.api.scopes import Scope
from lowtide.jobs import queue
from lowtide.units import DAY, InputError

PREFIX = "lowtide_"  # For secret scanners to look for.
LONGEST_NAME = 100


class Token(Owned):
    name = models.CharField(max_length=LONGEST_NAME)
    digest = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=4)  # Its last characters, to tell it from the others.
    scopes = models.JSONField(default=list)
    author = models.CharField(max_length=255, blank=True)
    # A member's token works only while an owner holds it. An operator's needs no holder.
    personal = models.BooleanField(default=False, db_default=False)
    holder = models.ForeignKey(Membership, models.SET_NULL, null=True, related_name="tokens")
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.BigIntegerField(null=True)
    used_at = models.BigIntegerField(null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= queue.now()

    @property
    def stopped(self) -> bool:
        return self.personal and self.holder_id is None


def create_token(
    organization: Organization,
    name: str,
    scopes: Collection[str] = tuple(Scope),
    *,
    days: int | None = None,
    author: str = "",
) -> str:
    """Returns the secret, which cannot be read again. An `author` who is a member holds it."""
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
        raise InputError(f"A token's name is one line of up to {LONGEST_NAME} characters.")
    secret = PREFIX + secrets.token_hex(24)
    holder = Membership.of(organization).filter(user__email=author).first()
    Token(
        organization=organization,
        name=name,
        digest=_digest(secret),
        hint=secret[-4:],
        scopes=[scope.value for scope in Scope if scope in scopes],
        author=author,
        personal=holder is not None,
        holder=holder,
        expires_at=queue.now() + days * DAY if days else None,
    ).save()
    return secret


def find_token(secret: str) -> Token | None:
    return Token.unscoped.select_related("organization").filter(digest=_digest(secret)).first()


def _digest(secret: str) -> str:
    """A slow hash would add nothing to 192 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()
