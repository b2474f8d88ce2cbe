"""The advice on the workload page, and what people decide about it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path
from django.views.decorators.http import require_POST

from lowtide.analysis.advice.model import Action, Advice
from lowtide.analysis.advice.money import monthly_money
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.patches.commands import snippets
from lowtide.patches.wording import flag_edits
from lowtide.reclaim.decisions import AdviceIdentity, decide, open_ticket
from lowtide.reclaim.export import targets
from lowtide.reclaim.models import Decision, StoredAdvice
from lowtide.reclaim.nodes import node_fit
from lowtide.reclaim.totals import OUT_OF_DATE, Ledger
from lowtide.types import Metric
from lowtide.units import DAY, GIB, InputError, format_size
from lowtide.web.common.access import PageRequest, go, page

AMOUNT_TITLES = ("Reclaimable now", "Possible after a fix (an estimate)", "Already reclaimed")
TONES = {Action.CUT: "good", Action.RAISE: "urgent", Action.FIX_FIRST: "urgent"}


class DecisionForm(forms.Form):
    seen = forms.CharField(required=False)
    decision = forms.ChoiceField(choices=Decision.choices, required=False)
    ticket = forms.URLField(max_length=2000, required=False, assume_scheme="https")
    days = forms.IntegerField(min_value=1, max_value=366, required=False)
    reason = forms.CharField(max_length=2000, required=False)

    def clean(self) -> None:
        given = self.cleaned_data
        if given.get("decision") == Decision.DECLINED and given.get("reason") == "":
            self.add_error("reason", "Say why, so that the next person need not ask.")


def advice_panel(workload: Workload) -> dict[str, Any] | None:
    organization_id = workload.organization_id
    if not (stored := StoredAdvice.of(organization_id).filter(workload=workload).first()):
        return None
    ledger = Ledger(organization_id, Workload.of(organization_id).filter(pk=workload.pk))
    advice, status = stored.advice, ledger.lines[0].status
    sizes = advice.reclaimable_bytes, advice.possible_after_fix_bytes, advice.reclaimed_bytes
    return {
        "stored": stored,
        "advice": advice,
        "flag_edits": flag_edits(advice),
        "gap_monthly": ledger.monthly(ledger.lines[0], "allocator_gap"),
        "tone": TONES.get(advice.action, ""),
        "status": status,
        "seen": AdviceIdentity.of(stored).token,
        "ticket": open_ticket(stored),
        "amounts": zip(AMOUNT_TITLES, sizes, monthly_money(advice, ledger.prices), strict=True),
        "currency": ledger.prices.currency,
        "node_fit": node_fit(workload, advice, round(ledger.preferences.node_gib * GIB)),
        "snippets": [] if status in OUT_OF_DATE else snippets(*targets(ledger, ledger.lines)),
        "decidable": advice.action in TONES or advice.possible_after_fix_bytes,
    }


def advised_lines(advice: Advice | None, measure: Metric) -> list[tuple[str, int]]:
    """The new sizes, for a chart of the measure that they were worked out from."""
    if not advice or advice.measure is not measure:
        return []
    limit, request = advice.recommended_limit_bytes, advice.recommended_request_bytes
    lines = []
    if limit and limit != advice.current_limit_bytes:
        lines.append((f"advised limit {format_size(limit)}", limit))
    if request and request not in (limit, advice.current_request_bytes):
        lines.append((f"advised request {format_size(request)}", request))
    return lines


@page()
@require_POST
def decide_advice(request: PageRequest, pk: int) -> HttpResponse:
    stored = get_object_or_404(StoredAdvice.of(request.organization), workload=pk)
    form = DecisionForm(request.POST)
    if not form.is_valid():
        for name, errors in form.errors.items():
            messages.error(request, f"Nothing was saved. {name.capitalize()}: {errors[0]}")
        return go(request, "workload", pk)
    given = form.cleaned_data
    decision = Decision(given["decision"]) if given["decision"] else None
    until = queue.now() + (given["days"] or 30) * DAY if decision is Decision.SNOOZED else None
    ticket = given["ticket"] if decision is Decision.ACCEPTED else None
    try:
        decide(
            stored,
            given["seen"],
            decision,
            request.user.email,
            ticket=ticket,
            reason=given["reason"],
            snoozed_until=until,
        )
    except InputError as error:
        messages.error(request, f"Nothing was saved. {error}")
    else:
        messages.success(
            request, f"The advice for {stored.workload} is {decision or 'open again'}."
        )
    return go(request, "workload", pk)


urlpatterns = [path("workloads/<int:pk>/advice", decide_advice, name="advice-decide")]
