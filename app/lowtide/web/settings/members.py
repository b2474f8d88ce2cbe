"""An organization's members, and inviting more."""

import time

from allauth.core import ratelimit
from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Count
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from lowtide.accounts import invitations
from lowtide.accounts.members import remove_member, set_role
from lowtide.accounts.models import Invitation, Membership, Role
from lowtide.units import InputError, plural
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.middleware.audit import describe

PAGE_SIZE = 100


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices)


class InvitationForm(RoleForm):
    email = forms.EmailField(max_length=254)


@never_cache  # It may show an invitation's link.
@page(change=Role.OWNER)
def members(request: PageRequest) -> HttpResponse:
    form = InvitationForm(request.POST or None)
    link = None
    if form.is_valid():
        if not ratelimit.consume(request, action="invite"):
            return render(request, "429.html", status=429)
        email, role = form.cleaned_data["email"], form.cleaned_data["role"]
        try:
            link = invitations.invite(request.organization, email, role, request.user)
        except InputError as error:
            form.add_error(None, str(error))
        else:
            describe(f"Invited {email} as {role}")
            if not link:
                messages.success(request, f"Sent an invitation to {email}.")
                return go(request, "members")
    everyone = Membership.of(request.organization).select_related("user").order_by("user__email")
    everyone = everyone.annotate(token_count=Count("tokens"))
    context = {
        "page": Paginator(everyone, PAGE_SIZE).get_page(request.GET.get("page")),
        "invitations": Invitation.of(request.organization).order_by("-expires_at")[:PAGE_SIZE],
        "form": form,
        "link": link,
        "mail": settings.SMTP_CONFIGURED,
        "roles": Role.choices,
        "now": time.time(),
    }
    return render(request, "settings/members.html", context)


@page(change=Role.OWNER)
@require_POST
def change_role(request: PageRequest, pk: int) -> HttpResponse:
    member = get_object_or_404(Membership.of(request.organization), pk=pk)
    if not (form := RoleForm(request.POST)).is_valid():
        raise InputError("Choose viewer, editor or owner.")
    role, held = form.cleaned_data["role"], member.tokens.count()
    try:
        set_role(request.organization, member.user, role)
    except InputError as error:
        messages.error(request, str(error))
    else:
        stopped = _stopped(held - member.tokens.count())
        describe(f"Changed {member.user.email} from {member.role} to {role}")
        messages.success(request, f"{member.user.email} now has the {role} role.{stopped}")
    return go(request, "members")


@page(change=Role.OWNER)
@require_POST
def remove(request: PageRequest, pk: int) -> HttpResponse:
    return _remove(request, get_object_or_404(Membership.of(request.organization), pk=pk))


@page(change=Role.VIEWER)
@require_POST
def leave(request: PageRequest) -> HttpResponse:
    return _remove(request, request.membership)


def _remove(request: PageRequest, member: Membership) -> HttpResponse:
    held = member.tokens.count()
    keep = held and "keep_tokens" in request.POST and member != request.membership
    try:
        with transaction.atomic():
            if keep:
                member.tokens.update(holder=request.membership)
            remove_member(request.organization, member.user)
    except InputError as error:
        messages.error(request, str(error))
        return go(request, "members")
    if member == request.membership:
        describe("Left the organization")
        messages.success(request, f"You left {request.organization}.{_stopped(held)}")
        return redirect("home")
    removed = f"Removed {member.user.email}"
    if keep:
        removed += f", and kept {plural(held, 'API token')} of theirs"
    describe(removed)
    messages.success(request, f"{removed}.{_stopped(0 if keep else held)}")
    return go(request, "members")


def _stopped(count: int) -> str:
    tokens = plural(count, "API token")
    return f" That stopped {tokens}, which an owner can keep under API tokens." if count else ""


@page(change=Role.OWNER)
@require_POST
def revoke(request: PageRequest, pk: int) -> HttpResponse:
    invitation = get_object_or_404(Invitation.of(request.organization), pk=pk)
    invitation.delete()
    describe(f"Revoked the invitation of {invitation.email}")
    messages.success(request, "That invitation no longer works.")
    return go(request, "members")


urlpatterns = [
    path("settings/members/", members, name="members"),
    path("settings/members/leave", leave, name="member-leave"),
    path("settings/members/<int:pk>/role", change_role, name="member-role"),
    path("settings/members/<int:pk>/remove", remove, name="member-remove"),
    path("settings/invitations/<int:pk>/revoke", revoke, name="invitation-revoke"),
]
