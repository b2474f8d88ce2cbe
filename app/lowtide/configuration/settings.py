"""The file's thresholds, policy, prices and exclusions."""

from typing import Any

from lowtide.accounts.models import Organization
from lowtide.analysis.thresholds import Thresholds
from lowtide.configuration.document import Document
from lowtide.configuration.plan import PlanAction, PlanStep, differences
from lowtide.configuration.values import Fields, read_entry
from lowtide.findings.models import ThresholdOverrides
from lowtide.findings.thresholds import override_thresholds
from lowtide.ingest.rules import patterns
from lowtide.reclaim.models import StoredPreferences
from lowtide.reclaim.preferences import Preferences, preferences_of, save_preferences
from lowtide.web.common.forms import OptionsForm
from lowtide.yaml_nodes import Node

THRESHOLDS: Fields = OptionsForm(Thresholds).fields
_PREFERENCES: Fields = OptionsForm(Preferences).fields
PRICES = {name: one for name, one in _PREFERENCES.items() if name.endswith(("currency", "_hour"))}
AT_THE_TOP = {name: one for name, one in _PREFERENCES.items() if name not in PRICES}


def export_settings(organization: Organization) -> dict[str, Any]:
    """Only the thresholds that were changed, so that the rest follow later defaults."""
    stored = ThresholdOverrides.of(organization).filter(workload=None).first()
    values = _listed(preferences_of(organization))
    return {
        "thresholds": stored.values if stored else {},
        **{name: values[name] for name in AT_THE_TOP},
        "prices": {name: values[name] for name in PRICES},
    }


def apply_thresholds(
    organization: Organization, document: Document, node: Node | None
) -> list[PlanStep]:
    rows = ThresholdOverrides.of(organization).filter(workload=None)
    before, was_managed = rows.values_list("values", "managed").first() or ({}, False)
    if node is None:
        rows.update(managed=False)
        return [PlanStep(PlanAction.RELEASE, "thresholds")] * was_managed
    entry = read_entry(document, node, document.mapping(node, THRESHOLDS, "thresholds"), THRESHOLDS)
    if not entry.is_valid(document, form := OptionsForm(Thresholds, entry.data)):
        return []
    if changed := differences(before, form.given):
        override_thresholds(organization, None, form.given)
    elif was_managed:
        return []
    rows.update_or_create(organization=organization, workload=None, defaults={"managed": True})
    return [PlanStep(PlanAction.CHANGE if changed else PlanAction.ADOPT, "thresholds", changed)]


def apply_preferences(
    organization: Organization, document: Document, top: dict[str, Node]
) -> list[PlanStep]:
    """Each preference is managed separately: a file can set the policy and leave prices alone."""
    nodes = {name: top[name] for name in AT_THE_TOP if name in top}
    managed = [*nodes, *(PRICES if "prices" in top else ())]
    if "prices" in top:
        nodes |= document.mapping(top["prices"], PRICES, "prices")
    rows, before = StoredPreferences.of(organization), preferences_of(organization)
    stored, was_managed = rows.values_list("values", "managed").first() or ({}, None)
    entry = read_entry(document, document.top, nodes, _PREFERENCES)
    others = {name: value for name, value in stored.items() if name not in managed}
    data = {"policy": _PREFERENCES["policy"].initial} | others | entry.data
    if not entry.is_valid(document, form := OptionsForm(Preferences, data)):
        return []
    old, new, steps = _listed(before), _listed(form.options), []
    for key, names in {**{name: [name] for name in AT_THE_TOP}, "prices": [*PRICES]}.items():
        was = names[0] in (was_managed or [])
        if changed := differences(*({name: own[name] for name in names} for own in (old, new))):
            is_one = key != "prices"
            steps.append(
                PlanStep(PlanAction.CHANGE, changed[0] if is_one else key, changed * (not is_one))
            )
        elif was != (key in top):
            steps.append(PlanStep(PlanAction.RELEASE if was else PlanAction.ADOPT, key))
    if steps:
        save_preferences(organization, form.given)
        rows.update(managed=managed)
    return steps


def _listed(preferences: Preferences) -> dict[str, Any]:
    return preferences.model_dump() | {"exclusions": patterns(preferences.exclusions)}
