"""Choosing among teams, environments, clusters or namespaces, of which there may be thousands."""

from collections.abc import Sized
from typing import Any

from django import forms
from django.http import Http404, HttpResponse, JsonResponse
from django.urls import path, reverse

from lowtide.accounts.models import Organization
from lowtide.fleet.labels import COLUMNS
from lowtide.fleet.models import Workload
from lowtide.web.common.access import PageRequest, page

MOST_CHOICES = 200  # The most in a drop-down list. With more, the field is typed in.
MOST_SUGGESTIONS = 20


@page()
def suggestions(request: PageRequest, label: str) -> HttpResponse:
    """Return the label's values that contain `q`."""
    if label not in COLUMNS:
        raise Http404
    column, typed = COLUMNS[label], request.GET.get("q", "").strip()[:255]
    workloads = Workload.of(request.organization).filter(**{f"{column}__icontains": typed})
    values = workloads.filter(**{f"{column}__gt": ""}).values_list(column, flat=True)
    return JsonResponse(list(values.distinct().order_by(column)[:MOST_SUGGESTIONS]), safe=False)


def suggestions_url(organization: Organization, label: str, values: Sized) -> str:
    """Return the autocomplete URL, or "" if `values` fit in a drop-down list."""
    is_long = len(values) > MOST_CHOICES
    return reverse("suggestions", args=[organization.slug, label]) if is_long else ""


def label_field(organization: Organization, label: str, own: str, **options: Any) -> forms.Field:
    """A choice among the values in use, `own`, and all."""
    used = Workload.of(organization).values_list(label, flat=True).distinct()
    values = sorted({"", own, *used})
    if url := suggestions_url(organization, label, values):
        options["widget"] = forms.TextInput({"data-suggestions": url, "placeholder": "All"})
    return forms.ChoiceField(
        choices=[(value, value or "All") for value in values], required=False, **options
    )


urlpatterns = [path("suggestions/<label>", suggestions, name="suggestions")]
