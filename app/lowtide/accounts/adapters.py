"""Where Lowtide departs from allauth's defaults for passwords."""

from threading import Thread
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.account.auth_backends import AuthenticationBackend
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from lowtide.accounts.links import LOCAL_OWNER
from lowtide.accounts.mail import try_to_send
from lowtide.accounts.models import User


class Backend(AuthenticationBackend):  # type: ignore[misc]
    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> Any:
        return super().authenticate(request, **credentials) if settings.PASSWORDS else None

    def user_can_authenticate(self, user: User) -> bool:
        """Django checks this at sign-in, and again on each request of a session."""
        return user.is_active and not (settings.PRODUCTION and user.email == LOCAL_OWNER)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def is_open_for_signup(self, request: HttpRequest) -> bool:
        """allauth's own sign-up takes a password before the address is proven."""
        return False

    def pre_login(self, request: HttpRequest, user: User, **details: Any) -> Any:
        if not Backend().user_can_authenticate(user):
            return self.respond_user_inactive(request, user)
        return super().pre_login(request, user, **details)

    def get_reset_password_from_key_url(self, key: str) -> str:
        """Never build the link from the Host header, which the requester controls."""
        path = reverse("account_reset_password_from_key", args=key.split("-", 1))
        return f"{settings.SITE_URL}{path}"

    def send_mail(self, template_prefix: str, email: str, context: dict[str, Any]) -> None:
        """Send in a thread, so that response time does not reveal which addresses have accounts."""
        message = self.render_mail(template_prefix, email, context)
        Thread(target=try_to_send, args=[message]).start()
