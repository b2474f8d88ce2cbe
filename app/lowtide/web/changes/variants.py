"""Two or more variants side by side. The address holds them all, so that it can be linked to."""

from collections.abc import Sequence
from dataclasses import asdict
from string import ascii_lowercase

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse

from lowtide.analysis.verdicts.request import ComparisonRequest
from lowtide.changes.models import Share
from lowtide.changes.variants import (
    MAX_VARIANTS,
    Choice,
    compare_choices,
    recent_releases,
    trials,
    variants_path,
)
from lowtide.changes.workload_names import WorkloadNames
from lowtide.exports.comparison import load_exported, sides_of
from lowtide.fleet.models import Workload
from lowtide.units import InputError
from lowtide.web.changes.report import ChangeReport, calendar, count_incidents
from lowtide.web.common.access import PageRequest, page
from lowtide.web.common.forms import TimeField

LETTERS = ascii_lowercase[:MAX_VARIANTS]


class VariantForm(forms.Form):
    name = forms.CharField(max_length=100, required=False)
    workload = forms.CharField(
        max_length=1100,
        required=False,
        widget=forms.TextInput({"placeholder": "This one"}),
    )
    release = forms.CharField(
        max_length=255,
        required=False,
        widget=forms.TextInput({"list": "releases", "placeholder": "All"}),
    )
    replicas = forms.CharField(
        max_length=2000, required=False, widget=forms.TextInput({"placeholder": "All"})
    )
    start = TimeField(label="From", required=False)
    end = TimeField(label="Until", required=False)


@page()
def variants_page(request: PageRequest, pk: int) -> HttpResponse:
    """A POST shares what the address shows."""
    workload = get_object_or_404(Workload.of(request.organization), pk=pk)
    names = WorkloadNames(request.organization)
    typed = [VariantForm(request.GET, prefix=letter) for letter in LETTERS]
    context: dict[str, object] = {"workload": workload}
    try:
        if choices := _choices(typed, workload, names):
            url = variants_path(request.organization, workload, choices, names)
            if "compare" in request.GET:  # Times were typed in the viewer's zone.
                return redirect(url)
            report = _report(choices, shared=request.method == "POST")
            shares = Share.of(request.organization).filter(variants_query=url)
            if request.method == "POST":
                if not shares.exists():
                    _share(request, url, report)
                return redirect(url)
            if "export" in request.GET:
                return report.export(request.GET["export"])
            context |= report.context() | {"share": shares.defer("snapshot").first()}
    except InputError as error:
        context["error"] = str(error)
    releases = recent_releases(workload)
    rows = [
        VariantForm(initial=one.cleaned_data, prefix=one.prefix) if one.is_valid() else one
        for one in typed
    ]
    names_url = reverse("workload-names", args=[request.organization.slug])
    for row in rows:
        row.fields["workload"].widget.attrs["data-suggestions"] = names_url
    filled = sum(any(one.cleaned_data.values()) or not one.is_valid() for one in typed)
    context |= {
        "forms": [(row, n < max(2, filled) or row.is_bound) for n, row in enumerate(rows)],
        "releases": releases,
        "offers": _offers(request, workload, [key for key, _ in releases]),
    }
    return render(request, "changes/variants.html", context)


def _choices(
    typed: list[VariantForm], workload: Workload, names: WorkloadNames
) -> Sequence[Choice]:
    for letter, form in zip(LETTERS.upper(), typed, strict=True):
        for field, errors in form.errors.items():
            raise InputError(f"Variant {letter}, {str(form[field].label).lower()}: {errors[0]}")
    choices = []
    is_asked = any(any(form.cleaned_data.values()) for form in typed)
    for letter, form in zip(LETTERS.upper(), typed, strict=True):
        given = dict(form.cleaned_data)
        # A baseline that is left empty is the whole workload.
        if not (any(given.values()) or (is_asked and form is typed[0])):
            continue
        other = given.pop("workload")
        try:
            pk = names.find(other) if other else workload.pk
        except InputError as error:
            raise InputError(f"Variant {letter}: {error}") from None
        named = given["name"] or given["replicas"] or given["release"] or other or letter
        given["name"] = named[:100]
        chosen = Workload.of(workload.organization_id).get(pk=pk)
        choices.append(Choice(workload=chosen, **given))
    return ComparisonRequest(workload=workload, variants=choices).variants


def _report(choices: Sequence[Choice], *, shared: bool) -> ChangeReport:
    documents = compare_choices(choices)
    results = load_exported(documents)
    sides, workload = sides_of(results), choices[0].workload
    timed = [side for side, one in zip(sides, choices, strict=True) if one.start or one.end]
    is_one_workload = all(choice.workload == workload for choice in choices)
    return ChangeReport(
        f"{workload}: {', '.join(one.name for one in choices[1:])} against {choices[0].name}",
        documents,
        [count_incidents(one.workload, side) for one, side in zip(choices, sides, strict=True)],
        calendar(workload, results[0], timed, shared=shared) if is_one_workload else None,
    )


def _share(request: PageRequest, url: str, report: ChangeReport) -> None:
    Share(
        organization=request.organization,
        author=request.user.email,
        variants_query=url,
        snapshot=asdict(report),
    ).save()


def _offers(request: PageRequest, workload: Workload, releases: list[str]) -> list[tuple[str, str]]:
    """Suggest ready-made sets of variants."""
    offers = []
    if tried := trials(workload):
        offers.append((f"The last {len(tried) - 1} trials, and the time before them", tried))
    if len(releases) > 1:
        pair = [Choice(key, workload, release=key) for key in releases[1::-1]]
        offers.append(("The newest release against the one before it", pair))
    return [
        (label, variants_path(request.organization, workload, choices)) for label, choices in offers
    ]


urlpatterns = [path("workloads/<int:pk>/variants", variants_page, name="variants")]
