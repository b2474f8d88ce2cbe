"""What annotations and tags override, for the pages that show it."""

from typing import Any

from django import template

from lowtide.fleet.models import Workload
from lowtide.ingest.override_values import POLICY, TITLES
from lowtide.ingest.overrides import POLICY_COLUMN, overrides_of
from lowtide.reclaim.totals import Ledger

register = template.Library()


@register.inclusion_tag("workload/overrides.html")
def overrides(workload: Workload) -> dict[str, Any]:
    found = overrides_of(workload)
    rows = [
        (title, one.value if isinstance(one.value, str) else f"{one.value:g}", one.origin)
        for name, title in TITLES.items()
        if (one := found.settings.get(name))
    ]
    return {"rows": rows, "mistakes": found.mistakes}


@register.simple_tag
def policy_origin(workload: Workload, policy: str) -> str:
    """The annotation or tag that chose this policy, if one did."""
    one = overrides_of(workload).settings.get(POLICY)
    return one.origin if one and one.value == policy else ""


@register.simple_tag
def under_other_policies(ledger: Ledger) -> int:
    """How many of the ledger's workloads use another policy than the organization's."""
    own = Workload.of(ledger.organization).filter(**{f"{POLICY_COLUMN}__isnull": False})
    others = own.exclude(**{POLICY_COLUMN: ledger.preferences.policy}).filter(retired=False)
    return len({line.workload_id for line in ledger.lines} & {*others.values_list("pk", flat=True)})
