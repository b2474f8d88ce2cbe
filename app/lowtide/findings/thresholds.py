"""The thresholds in force: a workload's annotations, its page, its organization, the defaults."""

from django.db import transaction
from django.db.models import F, Q

from lowtide.accounts.models import Organization
from lowtide.analysis.thresholds import Thresholds
from lowtide.findings.models import ThresholdOverrides
from lowtide.fleet.models import Workload
from lowtide.ingest.overrides import overrides_of
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind


def thresholds_for(
    organization: Organization | int, workload: Workload | None = None
) -> Thresholds:
    rows = ThresholdOverrides.of(organization).filter(Q(workload=None) | Q(workload=workload))
    layers = rows.order_by(F("workload").asc(nulls_first=True)).values_list("values", flat=True)
    values = {name: value for layer in layers for name, value in layer.items()}
    declared = overrides_of(workload).settings if workload else {}
    values |= {name: one.value for name, one in declared.items() if name in Thresholds.model_fields}
    return Thresholds(**values)


@transaction.atomic
def override_thresholds(
    organization: Organization, workload: Workload | None, values: dict[str, float]
) -> None:
    ThresholdOverrides.of(organization).update_or_create(
        organization=organization, workload=workload, defaults={"values": values}
    )
    ids = [workload.pk] if workload else Workload.of(organization).values_list("pk", flat=True)
    queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(ids, queue.now()))
