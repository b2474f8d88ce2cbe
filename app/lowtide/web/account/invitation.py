"""The page that an invitation's link opens."""

from django import forms
from django.conf import settings
from django.contrib.auth import login, password_validation
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache

from lowtide.accounts import audit
from lowtide.accounts.invitations import accept, invitation_with, joined_with
from lowtide.accounts.models import Invitation, User
from lowtide.accounts.people import mark_proven
from lowtide.units import InputError


class PasswordForm(forms.Form):
    password = forms.CharField(
        label="Choose a password",
        help_text="At least 12 characters.",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    newcomer: User

    def clean_password(self) -> str:
        password: str = self.cleaned_data["password"]
        password_validation.validate_password(password, self.newcomer)
        self.newcomer.set_password(password)
        return password


@never_cache
def invitation_page(request: HttpRequest, token: str) -> HttpResponse:
    """A GET changes nothing, since mail scanners open every link."""
    if not (invitation := invitation_with(token)):
        member = joined_with(token)
        if member and member.user == request.user:
            return redirect("fleet", member.organization.slug)
        return render(request, "account/invitation.html", {"accepted": bool(member)}, status=404)
    holder = User.objects.filter(email=invitation.email).first()
    posted, form = request.method == "POST", None
    if holder and holder == request.user and posted:
        return _join(request, invitation, holder)
    # An existing account must still sign in: the link does not replace its password.
    if not holder and settings.PASSWORDS and not request.user.is_authenticated:
        form = PasswordForm(request.POST if posted else None)
        form.newcomer = User(email=invitation.email)
        if form.is_valid():
            return _join(request, invitation, form.newcomer)
    return render(request, "account/invitation.html", {"invitation": invitation, "form": form})


def _join(request: HttpRequest, invitation: Invitation, user: User) -> HttpResponse:
    try:
        with transaction.atomic():
            if not user.pk:
                user.save()
            if invitation.emailed:
                mark_proven(user)
            accept(invitation, user)
    except (InputError, IntegrityError):  # Another tab accepted it at the same moment.
        return redirect(request.path)
    text = f"Joined as {invitation.role}, invited by {invitation.invited_by.email}"
    audit.record(invitation.organization, user.email, text, request)
    if not request.user.is_authenticated:
        login(request, user)
    return redirect("fleet", invitation.organization.slug)


urlpatterns = [path("invitations/<slug:token>", invitation_page, name="invitation")]
