"""The memory check of a canary, for Argo Rollouts' web metric and Flagger's webhooks."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Self

from django.conf import settings
from django.core.cache import cache
from django.http import HttpResponse
from django.urls import reverse
from ninja import Router
from pydantic import BaseModel, Field, model_validator

from lowtide.analysis.effect import Method, percent
from lowtide.analysis.verdicts.canary import CanaryResult, Reason, Rule
from lowtide.api.access import ApiRequest, BearerToken, check_fit_for_url
from lowtide.api.fields import Input, Name, example, up_to
from lowtide.api.replies import reply
from lowtide.api.scopes import Scope
from lowtide.changes.canaries import CanaryTarget, ContainerCheck, check_canary
from lowtide.changes.variants import variants_path
from lowtide.changes.workload_names import WorkloadNames
from lowtide.incidents.incident import incident_path
from lowtide.jobs import queue
from lowtide.types import Metric
from lowtide.units import MINUTE, WEEK

# Flagger takes any status above 202 for "no", and tries again after 429 and most of the 500s.
NO = 412
_RULE = Rule()
Hash = Annotated[str, Field(pattern=r"^[a-z0-9]{1,63}$")]

router = Router(tags=["Canaries"], auth=BearerToken(Scope.CANARY))


class CanaryOptions(Input):
    """Both controllers send every value as text."""

    cluster: Name = ""
    """The workload's scope. Needed where several clusters have it."""
    tolerance_percent: float = Field(default=_RULE.tolerance_percent, ge=1, le=1000)
    """How much more memory the canary may use."""
    min_minutes: int = Field(default=_RULE.min_minutes, ge=5, le=720)
    """No canary passes younger than this."""
    skip_containers: Annotated[str, up_to(2000)] = ""
    """Names, with commas between them."""
    assume_equal_load: bool = False
    """Lets it pass where neither CPU nor requests are collected."""


class CanaryQuestion(CanaryOptions):
    model_config = example(
        namespace="shop", name="api", stable_hash="5c8d7b9f4", canary_hash="7f9b6c5d8"
    )

    namespace: Name
    name: Name
    stable_hash: Hash | None = None
    canary_hash: Hash | None = None
    """Of the pod template. With neither hash, NAME is checked against NAME-primary."""

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if (self.stable_hash is None) != (self.canary_hash is None):
            raise ValueError("Give both stable_hash and canary_hash, or neither.")
        return self


class FlaggerMetadata(CanaryOptions):
    target: Name = ""
    """The name in targetRef, where it is not the Canary's own."""


class FlaggerPayload(BaseModel):
    model_config = example(name="api", namespace="shop", phase="Progressing", checksum="85d557f47b")

    name: Name
    namespace: Name
    checksum: Name = ""
    metadata: FlaggerMetadata = FlaggerMetadata()


@dataclass(slots=True)
class CanaryContainer:
    container: str
    result: CanaryResult
    reason: Reason
    sentence: str
    url: Annotated[str, Field(description="The comparison as of this answer, or the kill.")]
    measure: Metric | None = None
    stable_bytes: int | None = None
    canary_bytes: int | None = None
    change_percent: float | None = None
    interval_percent: list[float] | None = None
    ages_checked_seconds: list[int] | None = None
    load_percent: Annotated[int | None, Field(description="Of a stable pod's.")] = None


@dataclass(slots=True)
class CanaryCheck:
    result: CanaryResult
    reason: Reason
    sentence: str
    url: str | None
    containers: Annotated[list[CanaryContainer], Field(description="The worst first.")]


@router.post("/canaries/check", response=CanaryCheck)
def check_a_canary(request: ApiRequest, body: CanaryQuestion) -> HttpResponse:
    """The canary against the stable release, at equal age and load.

    Whatever cannot be told is `inconclusive` with status 200, since Argo Rollouts shows nothing
    of an error's body and rolls back after a run of errors.
    """
    hashes = body.stable_hash or "", body.canary_hash or ""
    return reply(_check(request, body.namespace, body.name, body, hashes))


@router.post("/canaries/flagger/confirm-promotion", response={200: CanaryCheck, NO: CanaryCheck})
def confirm_flagger_promotion(request: ApiRequest, body: FlaggerPayload) -> HttpResponse:
    """200 if the canary passes, so that Flagger promotes it. Otherwise 412, and it waits."""
    return _answer_flagger(request, body, yes=CanaryResult.PASS)


@router.post("/canaries/flagger/rollback", response={200: CanaryCheck, NO: CanaryCheck})
def signal_flagger_rollback(request: ApiRequest, body: FlaggerPayload) -> HttpResponse:
    """200 if the canary fails, so that Flagger rolls it back. Otherwise 412, and it goes on."""
    return _answer_flagger(request, body, yes=CanaryResult.FAIL)


def _answer_flagger(request: ApiRequest, body: FlaggerPayload, yes: CanaryResult) -> HttpResponse:
    if request.headers.get("Authorization", "").lower().startswith("basic"):  # The URL's password.
        check_fit_for_url(request.auth, Scope.CANARY)
    name, since = body.metadata.target or body.name, _run_began(request, body)
    check = _check(request, body.namespace, name, body.metadata, since=since)
    return reply(check, 200 if check.result is yes else NO)


def _run_began(request: ApiRequest, body: FlaggerPayload) -> int:
    """Flagger names no pods. When its checksum changes, the newest samples are the last run's."""
    canary = request.auth.organization_id, body.metadata.cluster, body.namespace, body.name
    key = f"canary:{hashlib.sha256(repr(canary).encode()).hexdigest()}"
    checksum, since = cache.get(key, (body.checksum, 0))
    if checksum != body.checksum:
        since = queue.now() + MINUTE  # Its pods may take so long to stop.
    cache.set(key, (body.checksum, since), WEEK)
    return int(since)


def _check(
    request: ApiRequest,
    namespace: str,
    name: str,
    options: CanaryOptions,
    hashes: tuple[str, str] = ("", ""),
    since: int = 0,
) -> CanaryCheck:
    skipped = options.skip_containers.replace(",", " ").split()
    judgement, checks = check_canary(
        request.auth.organization,
        CanaryTarget(namespace, name, options.cluster, *hashes, skipped, since),
        Rule(options.tolerance_percent, options.min_minutes, options.assume_equal_load),
        queue.now(),
    )
    names = WorkloadNames(request.auth.organization) if checks and not any(hashes) else None
    containers = [_container(request, one, names) for one in checks]
    return CanaryCheck(*judgement, containers[0].url if containers else None, containers)


def _container(
    request: ApiRequest, check: ContainerCheck, names: WorkloadNames | None
) -> CanaryContainer:
    organization = request.auth.organization
    path = reverse("workload", args=[organization.slug, check.workload.pk])
    if check.exit:
        path = incident_path(check.workload, check.exit)
    elif check.choices:
        path = variants_path(organization, check.choices[0].workload, check.choices, names)
    said = CanaryContainer(check.workload.container, *check.judgement, settings.SITE_URL + path)
    if not (young := check.young):
        return said
    found, said.measure = young.effect, young.measure
    said.load_percent = None if young.load_share is None else round(100 * young.load_share)
    # Against older pods, any figure but a rise would be taken for a saving.
    if found.method is Method.EQUAL_AGE or said.reason is Reason.LARGER:
        said.stable_bytes, said.canary_bytes = round(found.before_bytes), round(found.after_bytes)
        said.change_percent = percent(found.change)
        said.interval_percent = [percent(found.low), percent(found.high)]
        said.ages_checked_seconds = list(found.ages)
    return said
