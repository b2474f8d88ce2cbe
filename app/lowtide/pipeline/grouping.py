"""An organization's job: group its changes into rollouts, and alert on those."""

from lowtide.alerts.rollouts import update_rollout_alerts
from lowtide.changes.regrouping import regroup
from lowtide.changes.rollouts import request_grouping
from lowtide.fleet.models import Workload
from lowtide.jobs.models import Job, JobKind
from lowtide.units import MINUTE

WORKLOADS_A_SECOND = 10  # The wait between runs grows with the fleet, as their cost does.


def group_rollouts(organization_id: int) -> None:
    regroup(organization_id)
    update_rollout_alerts(organization_id)


def group_soon(organization_id: int) -> None:
    """Queue a grouping run. Requests made before it starts share that one run."""
    if (
        Job.of(organization_id)
        .filter(kind=JobKind.GROUP, subject_id=organization_id, due_at__isnull=False)
        .exists()
    ):
        return  # Saves counting a large fleet at each refresh.
    wait = Workload.of(organization_id).count() // WORKLOADS_A_SECOND
    request_grouping(organization_id, min(max(wait, MINUTE), 10 * MINUTE))
