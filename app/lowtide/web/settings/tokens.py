"""The settings page for API tokens."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from lowtide.accounts.models import Role
from lowtide.api.models import LONGEST_NAME, Token, create_token
from lowtide.api.scopes import MAX_TOKEN_DAYS, PURPOSES, Scope
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.middleware.audit import describe

PAGE_SIZE = 50


class TokenForm(forms.Form):
    name = forms.CharField(max_length=LONGEST_NAME, help_text="It signs what the token writes.")
    days = forms.IntegerField(
        label="Expires in, days",
        min_value=1,
        max_value=MAX_TOKEN_DAYS,
        required=False,
        help_text="Leave empty for never.",
    )
    scopes = forms.MultipleChoiceField(
        choices=[(scope.value, f"{scope}: {purpose}") for scope, purpose in PURPOSES.items()],
        initial=[Scope.READ.value],
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )


@never_cache
@page(see=Role.OWNER)
def tokens(request: PageRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), None
    if form.is_valid():
        secret = create_token(request.organization, author=request.user.email, **form.cleaned_data)
        describe(made := f"Made the API token “{form.cleaned_data['name']}”")
        messages.success(request, f"{made}.")
        form = TokenForm()
    rows = Token.of(request.organization).select_related("holder__user").order_by("-pk")
    shown = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"form": form, "secret": secret, "page": shown, "site_url": settings.SITE_URL}
    return render(request, "settings/tokens.html", context)


@page(see=Role.OWNER)
@require_POST
def revoke(request: PageRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(Token.of(request.organization), pk=pk)
    token.delete()
    messages.success(request, f"Revoked the API token “{token}”.")
    return go(request, "tokens")


@page(see=Role.OWNER)
@require_POST
def keep(request: PageRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(Token.of(request.organization), pk=pk)
    token.personal, token.holder = True, request.membership
    token.save(update_fields=["personal", "holder"])
    messages.success(request, f"The API token “{token}” is now yours.")
    return go(request, "tokens")


urlpatterns = [
    path("settings/tokens", tokens, name="tokens"),
    path("settings/tokens/<int:pk>/revoke", revoke, name="token-revoke"),
    path("settings/tokens/<int:pk>/keep", keep, name="token-keep"),
]
