"""Access control for every route: the token, its scope, the rate limits, and only then the body."""

from base64 import b64decode
from contextlib import nullcontext, suppress

from django.conf import settings
from django.core.cache import cache
from django.db import DatabaseError
from django.http import HttpRequest
from ninja.security import HttpBearer

from lowtide.api.bodies import load_body
from lowtide.api.models import Token, find_token
from lowtide.api.replies import ApiError
from lowtide.api.scopes import Scope
from lowtide.jobs import queue
from lowtide.units import MINUTE

BAD_TOKENS_PER_MINUTE = 60  # From one address. Good tokens from it are still admitted.
USE_NOTED_EVERY = 5 * MINUTE  # So that reading seldom has to write.


class ApiRequest(HttpRequest):
    auth: Token


class BearerToken(HttpBearer):
    """`in_url` also admits ?token=, for senders that cannot set a header."""

    openapi_description = "From `lowtide token create`, or Settings → API tokens."

    def __init__(self, scope: Scope, *, in_url: bool = False) -> None:
        super().__init__()
        self.scope, self.in_url = scope, in_url

    def __call__(self, request: HttpRequest) -> Token:
        if self.in_url and (secret := request.GET.get("token")):
            token = self.authenticate(request, secret)
            check_fit_for_url(token, self.scope)
        else:
            token = self.authenticate(request, _secret_in(request.headers.get("Authorization", "")))
        load_body(request)
        return token

    def authenticate(self, request: HttpRequest, token: str) -> Token:
        found = find_token(token) if token else None
        if not found or found.expired or found.stopped:
            if token:  # A missing token does not count as a bad one.
                address = request.META.get("REMOTE_ADDR")
                _count(f"address:{address}", BAD_TOKENS_PER_MINUTE, "bad tokens")
            fault = _fault(found) if token else "is missing"
            message = f"The token {fault}. Send a valid one as `Authorization: Bearer TOKEN`."
            raise ApiError(401, message, headers={"WWW-Authenticate": "Bearer"})
        _count(f"token:{found.digest[:16]}", settings.API_REQUESTS_PER_MINUTE, "requests")
        if self.scope not in found.scopes:
            raise ApiError(403, f"This needs a token with the scope {self.scope}.")
        if queue.now() - (found.used_at or 0) > USE_NOTED_EVERY:
            # A read goes on while the database takes no writes.
            with suppress(DatabaseError) if request.method == "GET" else nullcontext():
                Token.of(found.organization_id).filter(pk=found.pk).update(used_at=queue.now())
        return found


def _fault(token: Token | None) -> str:
    if not token:
        return "is unknown or revoked"
    if token.expired:
        return "has expired"
    return "stopped with its maker's access, and an owner can keep it under Settings → API tokens"


def check_fit_for_url(token: Token, scope: Scope) -> None:
    """Limit what a token in a URL may do, since URLs end up in logs and configuration."""
    if token.scopes != [scope]:
        raise ApiError(403, f"A token in the URL must have the scope {scope} alone.")


def _secret_in(header: str) -> str:
    """Some Grafana clients send their token as the password of basic authentication."""
    scheme, _, secret = header.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return b64decode(secret).decode().partition(":")[2]
    return secret.strip() if scheme.lower() == "bearer" else ""


def _count(who: str, allowed: int, what: str) -> None:
    minute, second = divmod(queue.now(), MINUTE)
    key = f"api:{who}:{minute}"
    count = 1 if cache.add(key, 1, 2 * MINUTE) else cache.incr(key)
    if count > allowed:
        wait = MINUTE - second
        message = f"Over {allowed:,} {what} in a minute. Try again in {wait} s."
        raise ApiError(429, message, headers={"Retry-After": str(wait)})
