"""The pages of allauth that Lowtide uses. The rest, such as changing an address, are not routed."""

import logging
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlsplit

from allauth.account import views
from allauth.account.forms import ResetPasswordForm
from allauth.socialaccount.providers.openid_connect import views as oidc
from csp.decorators import csp_update
from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path, re_path
from django.views.decorators.http import require_POST
from requests import RequestException

from lowtide.accounts.people import account_for
from lowtide.accounts.single_sign_on import UNREACHABLE

logger = logging.getLogger(__name__)

View = Callable[..., HttpResponseBase]


class SignUpForm(ResetPasswordForm):  # type: ignore[misc]
    """Signing up is a password reset for a new address, so the link proves that address."""

    email = forms.EmailField(max_length=254)

    def save(self, request: HttpRequest, **options: Any) -> Any:
        user = account_for(self.cleaned_data["email"])
        self.users = [user] if user.is_active else []
        return super().save(request, **options)


def sign_in(request: HttpRequest) -> HttpResponseBase:
    offered = {"passwords": settings.PASSWORDS, "sign_up": _sign_up_is_open()}
    view: View = views.LoginView.as_view(extra_context=offered)
    if providers := settings.SOCIALACCOUNT_PROVIDERS["openid_connect"]["APPS"]:
        # Browsers apply the policy to a form's redirects too, and providers may redirect again.
        issuers = [urlsplit(provider["settings"]["server_url"]) for provider in providers]
        local = [f"http://{issuer.netloc}" for issuer in issuers if issuer.scheme == "http"]
        view = csp_update({"form-action": ["https:", *local]})(view)
    return view(request)


def sign_up(request: HttpRequest) -> HttpResponseBase:
    if not _sign_up_is_open():
        return render(request, "account/signup_closed.html", status=403)
    view: View = views.PasswordResetView.as_view(
        form_class=SignUpForm, template_name="account/signup.html"
    )
    return view(request)


def reset_password(request: HttpRequest) -> HttpResponseBase:
    view: View = views.PasswordResetView.as_view(extra_context={"mail": settings.SMTP_CONFIGURED})
    return view(request)


@require_POST
def go_to_provider(request: HttpRequest, provider_id: str) -> HttpResponseBase:
    try:
        response: HttpResponseBase = oidc.login(request, provider_id)
    except (RequestException, KeyError) as error:
        logger.warning("The provider's OpenID configuration cannot be read: %r", error)
        messages.error(request, UNREACHABLE)
        return redirect("account_login")
    return response


def _sign_up_is_open() -> bool:
    return all((settings.SIGN_UP, settings.PASSWORDS, settings.SMTP_CONFIGURED))


def _with_passwords(view: View) -> View:
    @wraps(view)
    def respond(request: HttpRequest, **arguments: str) -> HttpResponseBase:
        if not settings.PASSWORDS:
            raise Http404
        return view(request, **arguments)

    return respond


_PASSWORD_PAGES = [
    ("change/", views.password_change, "account_change_password"),
    ("set/", views.password_set, "account_set_password"),
    ("reset/", reset_password, "account_reset_password"),
    ("reset/done/", views.password_reset_done, "account_reset_password_done"),
    ("reset/key/done/", views.password_reset_from_key_done, "account_reset_password_from_key_done"),
    (
        r"reset/key/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>[\w-]+)/",
        views.password_reset_from_key,
        "account_reset_password_from_key",
    ),
]
urlpatterns = [
    path("login/", sign_in, name="account_login"),
    path("logout/", views.logout, name="account_logout"),
    path("inactive/", views.account_inactive, name="account_inactive"),
    path("signup/", sign_up, name="account_signup"),
    path("oidc/<slug:provider_id>/login/", go_to_provider, name="openid_connect_login"),
    path("oidc/<slug:provider_id>/login/callback/", oidc.callback, name="openid_connect_callback"),
    *(
        re_path(f"^password/{route}$", _with_passwords(view), name=name)
        for route, view, name in _PASSWORD_PAGES
    ),
]
