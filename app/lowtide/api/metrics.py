"""An organization's results as Prometheus text. docs/grafana.md says what each series means."""

import gzip
from collections.abc import Iterator

from django.conf import settings
from django.db.models import Count, F, Max, Q, QuerySet, Window
from django.db.models.functions import RowNumber
from django.http import HttpResponse
from ninja import Query, Router

from lowtide.accounts.models import Organization
from lowtide.api.access import ApiRequest
from lowtide.api.exposition import CONTENT_TYPE, Gauges, labels
from lowtide.api.lookup import Selection
from lowtide.api.workloads import workload_urls
from lowtide.changes.models import Comparison, live_comparisons
from lowtide.findings.models import Finding, needs_attention
from lowtide.fleet.models import LIVE_KINDS, Alias, Source, Workload
from lowtide.jobs import queue
from lowtide.reclaim.models import StoredAdvice
from lowtide.reclaim.totals import COUNTED, Ledger

router = Router(tags=["Metrics"])
_AS_TEXT = {"responses": {200: {"content": {"text/plain": {"schema": {"type": "string"}}}}}}
_BEYOND_ANY_ID = 2**31  # Packs a time and an id into one number, which sorts by both.

# As kubernetes-mixin spells them. It leaves other kinds, such as CronJob and Rollout, as they are.
WORKLOAD_TYPES = {
    kind: kind.lower() for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job")
} | {"Pod": "barepod"}

HELP = {
    "organization_info": "The organization, with the address of its pages.",
    "source_stale": "1 if it has had no new sample for 15 minutes.",
    "source_failures": "Polls that have failed in a row.",
    "source_newest_sample_timestamp_seconds": "The newest sample that it gave.",
    "workload_info": "Its page, and whether its samples are live, history or simulated.",
    "workload_newest_sample_timestamp_seconds": "The newest sample that its results rest on.",
    "workload_request_bytes": "Today's request of one replica.",
    "workload_limit_bytes": "Today's limit of one replica.",
    "workload_growth_bytes_per_day": "Of one replica on the newest release, leak or not.",
    "workload_time_to_limit_seconds": "At that growth, from its newest sample.",
    "workload_finding": "Open findings that are neither snoozed nor expected.",
    "workload_muted_finding": "Open findings that are snoozed or expected.",
    "workload_advice": "What is advised, and whether that counts.",
    "workload_recommended_request_bytes": "For one replica, by open or accepted advice.",
    "workload_recommended_limit_bytes": "For one replica, by open or accepted advice.",
    "workload_recommended_heap_bytes": "The largest heap, by open or accepted advice.",
    "workload_reclaimable_bytes": "Across replicas, by open or accepted advice.",
    "workload_verdict": "The verdict on its latest change.",
    "workload_verdict_timestamp_seconds": "When that change was made.",
    "workload_verdict_change_ratio": "What that change did to memory: 0.1 is 10% more.",
}
_ADVISED = (
    *(f"recommended_{size}_bytes" for size in ("request", "limit", "heap")),
    "reclaimable_bytes",
)

Sample = tuple[str, int, str, float | None]  # The gauge, the workload, more labels, the value.


@router.get("/metrics", openapi_extra=_AS_TEXT)
def get_metrics(request: ApiRequest, filters: Query[Selection]) -> HttpResponse:
    """Findings, growth, advice and the latest verdict of each workload, for Prometheus."""
    organization = request.auth.organization
    text = exposition(organization, filters.workloads(organization)).encode()
    if "gzip" not in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(text, CONTENT_TYPE)
    return HttpResponse(gzip.compress(text, 1), CONTENT_TYPE, headers={"Content-Encoding": "gzip"})


def exposition(organization: Organization, workloads: QuerySet[Workload]) -> str:
    gauges, workloads = Gauges("lowtide_", HELP), workloads.filter(retired=False)
    _add_sources(gauges, organization)
    identities = _identities(organization, workloads)
    for read in (_summaries, _findings, _advice, _verdicts):
        for name, pk, more, value in read(organization, workloads):
            if pk in identities:  # It may have been added since they were read.
                gauges.add(name, identities[pk] + more, value)
    return gauges.text()


def _add_sources(gauges: Gauges, organization: Organization) -> None:
    url = f"{settings.SITE_URL}/o/{organization.slug}/"
    gauges.add("organization_info", labels(organization=organization.slug, url=url), 1)
    for one in Source.of(organization).filter(kind__in=LIVE_KINDS, deleted=False, paused=False):
        own = labels(organization=organization.slug, source=one.name, source_kind=one.kind)
        gauges.add("source_stale", own, int(one.stale))
        gauges.add("source_failures", own, one.failures if one.polled else None)
        gauges.add("source_newest_sample_timestamp_seconds", own, one.newest_sample)


def _identities(organization: Organization, workloads: QuerySet[Workload]) -> dict[int, str]:
    """The id keeps apart two workloads whose kinds differ only in spelling."""
    columns = ("pk", "scope", "namespace", "kind", "name", "container", "team", "environment")
    return {
        pk: labels(
            organization=organization.slug,
            cluster=scope,
            namespace=namespace,
            workload=name,
            workload_type=WORKLOAD_TYPES.get(kind, kind),
            container=container,
            team=team,
            environment=environment,
            workload_id=str(pk),
        )
        for pk, scope, namespace, kind, name, container, team, environment in workloads.values_list(
            *columns
        )
    }


def _summaries(organization: Organization, workloads: QuerySet[Workload]) -> Iterator[Sample]:
    page_of = workload_urls(organization)
    aliases = Alias.of(organization).filter(source__kind__in=LIVE_KINDS, source__deleted=False)
    watched = set(aliases.values_list("workload", flat=True))
    for pk, simulated, sampled_at, request, limit, rate, left in workloads.values_list(
        "pk",
        "simulated",
        *(f"summary__{name}" for name in ("sampled_at", "request_bytes", "limit_bytes")),
        "summary__document__growth_bytes_per_day",
        "summary__document__growth__seconds_to_limit",
    ):
        origin = "simulated" if simulated else "live" if pk in watched else "history"
        yield "workload_info", pk, labels(origin=origin, url=page_of(pk)), 1
        yield "workload_newest_sample_timestamp_seconds", pk, "", sampled_at
        yield "workload_request_bytes", pk, "", request or None
        yield "workload_limit_bytes", pk, "", limit or None
        yield "workload_growth_bytes_per_day", pk, "", rate
        yield "workload_time_to_limit_seconds", pk, "", left


def _findings(organization: Organization, workloads: QuerySet[Workload]) -> Iterator[Sample]:
    attention = needs_attention()
    findings = Finding.of(organization).filter(open=True, workload__in=workloads)
    for pk, kind, severity, count, unmuted in findings.values_list(
        "workload", "kind", "severity"
    ).annotate(count=Count("pk"), unmuted=Count("pk", filter=attention)):
        more = labels(kind=kind, severity=severity)
        yield "workload_finding", pk, more, unmuted or None
        yield "workload_muted_finding", pk, more, count - unmuted or None


def _advice(organization: Organization, workloads: QuerySet[Workload]) -> Iterator[Sample]:
    """Sizes only where Reclaim counts them, so that nobody applies what was set aside."""
    counted = set()
    for line in Ledger(organization, workloads).lines:
        yield "workload_advice", line.workload_id, labels(action=line.action, status=line.status), 1
        if line.status in COUNTED:
            counted.add(line.workload_id)
    rows = StoredAdvice.of(organization).filter(workload__in=workloads)
    for pk, *sizes in rows.values_list("workload", *(f"document__{name}" for name in _ADVISED)):
        if pk in counted:
            for name, size in zip(_ADVISED, sizes, strict=True):
                yield f"workload_{name}", pk, "", size


def _verdicts(organization: Organization, workloads: QuerySet[Workload]) -> Iterator[Sample]:
    for pk, verdict, at, percent in _latest_comparisons(organization, workloads):
        ratio = None if percent is None else round(percent / 100, 6)
        yield "workload_verdict", pk, labels(verdict=verdict), 1
        yield "workload_verdict_timestamp_seconds", pk, "", at
        yield "workload_verdict_change_ratio", pk, "", ratio


def _latest_comparisons(
    organization: Organization, workloads: QuerySet[Workload]
) -> list[tuple[int, str, int, float | None]]:
    """Telling whether a verdict still stands is slow, so each workload's newest is tried first."""
    past = Q(workload__in=workloads, at__lte=queue.now())
    by_workload = Comparison.of(organization).filter(past).values_list("workload")
    newest = by_workload.annotate(newest=Max(F("at") * _BEYOND_ANY_ID + F("pk")) % _BEYOND_ANY_ID)
    live, columns = live_comparisons(organization), ("workload", "verdict", "at", "change_percent")
    rows = list(live.filter(pk__in=newest.values("newest")).values_list(*columns))
    left = {pk for (pk,) in by_workload.distinct()} - {row[0] for row in rows}
    place = Window(RowNumber(), partition_by=F("workload"), order_by=("-at", "-pk"))
    older = live.filter(past, workload__in=left).annotate(place=place).filter(place=1)
    return [*rows, *older.values_list(*columns)]
