"""Maps OIDC claims to a user."""

import hashlib
import logging
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialLogin
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest
from django.shortcuts import redirect

from lowtide.accounts.invitations import is_invited
from lowtide.accounts.models import User
from lowtide.accounts.people import account_for, hand_to_holder

logger = logging.getLogger(__name__)

UNREACHABLE = "Single sign-on did not work. Try again; the server's log has the cause."
TOKENS_STOPPED = (
    "This account's password came from a copied invitation, so the API tokens that were made with"
    " it have stopped. Keep those that are yours under Settings → API tokens."
)


class SingleSignOnAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def populate_user(self, request: HttpRequest, sociallogin: SocialLogin, data: Any) -> Any:
        # A subject is unique only within its issuer, and the operator can change the issuer.
        account = sociallogin.account
        issuer = account.extra_data.get("id_token", {}).get("iss")
        account.uid = hashlib.sha256(f"{issuer} {account.uid}".encode()).hexdigest()
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        provider, data = sociallogin.provider, sociallogin.account.extra_data
        token = data.get("id_token", {})
        claims = data.get("userinfo", token)
        # `connect` would tie an identity to whoever is signed in, whatever its address.
        if sociallogin.state.get("process") != "login" or claims["sub"] != token.get("sub"):
            _refuse(request, f"{provider.name} sent a reply that Lowtide did not ask for.")
        request.identity_provider = provider.name  # type: ignore[attr-defined]
        if sociallogin.is_existing:
            return
        email = str(claims.get("email") or "").lower()
        if not (email and email.isascii() and _vouched(provider.app.provider_id, claims, email)):
            _refuse(request, f"{provider.name} did not confirm that your email address is yours.")
        if not _may_have_account(email):
            _refuse(request, f"{email} has no account here. Ask an owner for an invitation.")
        with transaction.atomic():
            user = account_for(email)
            held_tokens = user.memberships.filter(tokens__isnull=False).exists()
            if hand_to_holder(user) and held_tokens:
                messages.warning(request, TOKENS_STOPPED)
            sociallogin.connect(request, user)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, **details: Any
    ) -> None:
        cause = details.get("exception") or request.GET.get("error", "a missing or used state")
        logger.warning("Single sign-on failed: %r, %r", cause, getattr(cause, "__cause__", error))
        _refuse(request, UNREACHABLE)


def _vouched(provider: str, claims: dict[str, Any], email: str) -> bool:
    if provider == "entra":  # Entra's `email` is unverified without the claim below.
        return _is_true(claims.get("xms_edov"))
    if provider == "google" and not (claims.get("hd") or email.endswith("@gmail.com")):
        return False  # A private account on a work address, which outlives the job.
    return _is_true(claims.get("email_verified"))


def _is_true(claim: object) -> bool:
    return str(claim).lower() in ("true", "1")  # Some providers send it as text.


def _may_have_account(email: str) -> bool:
    return (
        settings.SIGN_UP
        or email.rpartition("@")[2] in settings.SSO_DOMAINS
        or User.objects.filter(email=email).exists()
        or is_invited(email)
    )


def _refuse(request: HttpRequest, reason: str) -> NoReturn:
    messages.error(request, reason)
    raise ImmediateHttpResponse(redirect("account_login"))
