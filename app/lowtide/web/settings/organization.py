"""Creating, renaming and deleting an organization, and reading its audit log."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.accounts import audit
from lowtide.accounts.deletion import delete_organization
from lowtide.accounts.members import create_organization
from lowtide.accounts.models import AuditEntry, Role, User
from lowtide.alerts.shutdown import close_pagers
from lowtide.units import InputError, plural
from lowtide.web.common.access import PageRequest, go, page
from lowtide.web.middleware.audit import describe

PAGE_SIZE = 100


class NameForm(forms.Form):
    name = forms.CharField(max_length=100)

    def clean_name(self) -> str:
        return " ".join(self.cleaned_data["name"].split())


@login_required
def create(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    form = NameForm(request.POST or None)
    if form.is_valid():
        try:
            organization = create_organization(form.cleaned_data["name"], request.user)
        except InputError as error:
            form.add_error(None, str(error))
        else:
            audit.record(organization, request.user.email, "Created the organization", request)
            return redirect("fleet", organization.slug)
    return render(request, "account/new_organization.html", {"form": form})


@page(see=Role.OWNER)
def rename(request: PageRequest) -> HttpResponse:
    organization = request.organization
    form = NameForm(request.POST or None, initial={"name": organization.name})
    if not form.is_valid():
        return render(request, "settings/organization.html", {"form": form})
    old, organization.name = organization.name, form.cleaned_data["name"]
    organization.save(update_fields=["name"])
    describe(f"Renamed the organization from “{old}” to “{organization}”")
    messages.success(request, "Saved.")
    return go(request, "organization")


@page(see=Role.OWNER)
@require_POST
def delete(request: PageRequest) -> HttpResponse:
    organization = request.organization
    if request.POST.get("confirm", "").strip() != organization.slug:
        messages.error(request, f"Nothing was deleted. Type {organization.slug} to confirm.")
        return go(request, "organization")
    # The audit row is deleted with the organization, but the server's log line stays.
    audit.record(organization, request.user.email, "Deleted the organization", request)
    for channel, count in close_pagers(organization):
        failure = f"{plural(count, 'page')} could not be resolved through “{channel}”."
        messages.warning(request, f"{failure} Resolve them in {channel.get_kind_display()}.")
    delete_organization(organization)
    messages.success(request, f"Deleted {organization}.")
    return redirect("home")


@page(see=Role.OWNER)
def audit_log(request: PageRequest) -> HttpResponse:
    entries = AuditEntry.of(request.organization).order_by("-at", "-pk")
    if words := request.GET.get("q", "").strip():
        entries = entries.filter(Q(actor__icontains=words) | Q(text__icontains=words))
    shown = Paginator(entries, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": shown, "words": words, "kept_days": settings.AUDIT_DAYS}
    return render(request, "settings/audit.html", context)


open_urlpatterns = [path("organizations/new", create, name="organization-new")]
urlpatterns = [
    path("settings/organization", rename, name="organization"),
    path("settings/organization/delete", delete, name="organization-delete"),
    path("settings/audit", audit_log, name="audit"),
]
