"""Responding to a finding, and editing one's own comments."""

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.findings.models import LONGEST_NOTE, Action, Finding, Response, ThreadEntry
from lowtide.findings.thread import Author, add_entry, edit_entry, remove_entry
from lowtide.units import InputError
from lowtide.web.common.access import PageRequest, go, page


class ResponseForm(forms.Form):
    """An empty response clears the current one."""

    response = forms.ChoiceField(
        choices=[*Response.choices, (Action.COMMENTED, "Comment")], required=False
    )
    days = forms.IntegerField(min_value=1, max_value=366, required=False)
    note = forms.CharField(max_length=LONGEST_NOTE, required=False)


@page()
@require_POST
def respond(request: PageRequest, pk: int) -> HttpResponse:
    finding, form = get_object_or_404(Finding.of(request.organization), pk=pk), _form(request)
    action = Action(form.cleaned_data["response"] or Action.CLEARED)
    note, days = form.cleaned_data["note"], form.cleaned_data["days"] or 7
    if action is Action.COMMENTED and not note:
        messages.error(request, "The comment was empty, so nothing was saved.")
    else:
        add_entry(finding, _author(request), action, note, days)
        messages.success(request, f"{finding.label} on {finding.workload}: you {action.label}.")
    return go(request, "workload", finding.workload_id)


@page()
@require_POST
def edit(request: PageRequest, pk: int, entry_pk: int) -> HttpResponse:
    entry = _entry(request, pk, entry_pk)
    if entry.author_key != _author(request).key:
        raise PermissionDenied("Only its author can edit an entry.")
    edit_entry(entry, _form(request).cleaned_data["note"])
    return go(request, "workload", entry.finding.workload_id)


@page()
@require_POST
def remove(request: PageRequest, pk: int, entry_pk: int) -> HttpResponse:
    entry = _entry(request, pk, entry_pk)
    if entry.author_key != _author(request).key and not request.membership.is_owner:
        raise PermissionDenied("Only its author or an owner can remove an entry.")
    remove_entry(entry)
    return go(request, "workload", entry.finding.workload_id)


def _author(request: PageRequest) -> Author:
    return Author.user(request.user.pk, request.user.email)


def _entry(request: PageRequest, pk: int, entry_pk: int) -> ThreadEntry:
    entries = ThreadEntry.of(request.organization).exclude(action=Action.REOPENED)
    return get_object_or_404(entries, finding=pk, pk=entry_pk)


def _form(request: PageRequest) -> ResponseForm:
    form = ResponseForm(request.POST)
    if not form.is_valid():
        raise InputError("Snooze for 1 to 366 days, and keep the note under 2,000 characters.")
    return form


urlpatterns = [
    path("findings/<int:pk>/respond", respond, name="finding-respond"),
    path("findings/<int:pk>/thread/<int:entry_pk>", edit, name="finding-entry"),
    path("findings/<int:pk>/thread/<int:entry_pk>/delete", remove, name="finding-entry-delete"),
]
