"""Finds a running canary and its stable release in the store, and checks each container."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from lowtide.accounts.models import Organization
from lowtide.analysis.verdicts.canary import (
    CanaryResult,
    Exits,
    Judgement,
    Reason,
    Rule,
    inconclusive,
    judge_exits,
    judge_memory,
)
from lowtide.analysis.verdicts.young import RECENT, Young
from lowtide.changes.variants import Choice, began, compare_young_choice
from lowtide.findings.thresholds import thresholds_for
from lowtide.fleet.models import Workload
from lowtide.store.reading import Window
from lowtide.types import KUBERNETES_KINDS, Event, Span
from lowtide.units import MINUTE, InputError, format_duration

FRESH = 5 * MINUTE  # A poll, a scrape and their delays. Also CrashLoopBackOff's longest pause.
HANDOVER = 2 * MINUTE  # A pod that began so soon after another was last seen replaced it.
NAME_PREFIX = 58  # Kubernetes keeps so much of NAME-HASH- in a pod's name.


class CanaryPair(NamedTuple):
    """A canary that is a workload of its own."""

    stable: Workload
    canary: Workload


@dataclass(frozen=True, slots=True)
class CanaryTarget:
    """With hashes, two releases of one workload. With none, a `CanaryPair`."""

    namespace: str
    name: str
    cluster: str = ""
    stable_hash: str = ""
    canary_hash: str = ""
    skipped: Collection[str] = ()  # Containers.
    since: int = 0  # Pods that were not seen after this belong to an earlier run.


class ContainerCheck(NamedTuple):
    workload: Workload
    judgement: Judgement
    young: Young | None = None
    # The variants that reproduce this figure on the page.
    choices: tuple[Choice, Choice] | None = None
    exit: Event | None = None  # Set if an exit decided the result, and not the memory figure.


class RunningRelease(NamedTuple):
    """The pods of one release that are running, and those that they replaced."""

    choice: Choice
    spans: list[Span]
    events: list[Event]

    @property
    def start(self) -> int:
        return min([*map(began, self.spans), *(event.at for event in self.events)])

    @property
    def sampled(self) -> int:
        return max((span.end for span in self.spans), default=0)

    @property
    def end(self) -> int:
        return max([self.sampled, *(event.at for event in self.events)])

    def exits(self, since: int) -> Exits:
        seconds = sum(max(span.end - max(span.start, since), 0) for span in self.spans)
        return Exits([one for one in self.events if one.at >= since], max(seconds, MINUTE))


def check_canary(
    organization: Organization, target: CanaryTarget, rule: Rule, now: int
) -> tuple[Judgement, list[ContainerCheck]]:
    """Check every container. The worst one gives the overall result, and is listed first."""
    named = Workload.of(organization).filter(
        namespace=target.namespace, name=target.name, kind__in=KUBERNETES_KINDS, retired=False
    )
    found = list(named.filter(scope=target.cluster) if target.cluster else named)
    title = "/".join(filter(None, (target.cluster, target.namespace, target.name)))
    if not found:
        return inconclusive(Reason.UNKNOWN_WORKLOAD, f"There are no samples of {title}."), []
    if len(clusters := sorted({one.scope for one in found})) > 1:
        sentence = f"{title} is in several clusters. Set cluster to one of: {', '.join(clusters)}."
        return inconclusive(Reason.AMBIGUOUS_WORKLOAD, sentence), []
    if target.canary_hash and target.canary_hash == target.stable_hash:
        return inconclusive(Reason.NO_CANARY, "The canary is the stable release."), []
    checked = [one for one in found if one.container not in target.skipped]
    if not checked:
        sentence = f"skip_containers names every container of {title}, so nothing is checked."
        return inconclusive(Reason.NO_CANARY, sentence), []

    stables = {one: one if target.canary_hash else _stable_of(one) for one in found}
    runs = {one: _runs(stables[one], one, target, now) for one in checked}
    for one in _only_stable(stables) if not target.canary_hash else ():
        if one.container not in target.skipped:
            runs[one] = _release(one, "", now), None
    running = [canary for _, canary in runs.values() if canary and canary.end >= now - FRESH]
    if not running:
        return _not_running(title, target, [run for _, run in runs.values() if run], now), []
    checks = [
        _check(workload, stable, canary, rule, now)
        for workload, (stable, canary) in runs.items()
        # An init container has ended on both sides.
        if any(run and run.end >= now - FRESH for run in (stable, canary))
    ]
    checks.sort(key=lambda one: (-list(CanaryResult).index(one.judgement.result), _app_first(one)))
    worst = checks[0].judgement
    return worst._replace(sentence=f"{checks[0].workload}: {worst.sentence}"), checks


def canary_pair(workload: Workload) -> CanaryPair | None:
    """Flagger runs `api` as the canary of `api-primary`. By hand, it is often `api-canary`."""
    if workload.kind not in ("Deployment", "DaemonSet", "ContainerApp"):
        return None
    base, _, suffix = workload.name.rpartition("-")
    base = base if suffix in ("primary", "stable", "canary") else workload.name
    pairs = [(f"{base}-primary", base), (base, f"{base}-canary")]
    pairs += [(f"{base}-{stable}", f"{base}-canary") for stable in ("stable", "primary")]
    nearby = Workload.of(workload.organization_id).filter(
        scope=workload.scope,
        namespace=workload.namespace,
        kind=workload.kind,
        name__in={name for pair in pairs for name in pair},
    )
    # A container is often named after its workload.
    container = workload.container.removeprefix(workload.name)
    found = {
        one.name: one
        for one in nearby
        if one.container in (workload.container, one.name + container) and not one.retired
    } | {workload.name: workload}
    for stable, canary in pairs:
        if workload.name in (stable, canary) and {stable, canary} <= found.keys():
            return CanaryPair(found[stable], found[canary])
    return None


def canary_choices(
    stable: Workload, canary: Workload, now: int, hashes: tuple[str, str] = ("", "")
) -> tuple[Choice, Choice] | None:
    """The two sides as the check takes them, for a page to link to. None if either has ended."""
    old, new = _release(stable, hashes[0], now), _release(canary, hashes[1], now)
    new = new and _latest_run(new, 0)
    return _choices(old, new) if old and new and min(old.end, new.end) >= now - FRESH else None


def _stable_of(canary: Workload) -> Workload | None:
    pair = canary_pair(canary)
    return pair.stable if pair and pair.canary == canary else None


def _only_stable(stables: dict[Workload, Workload | None]) -> list[Workload]:
    """The containers of the stable workload that no container of the canary is paired with."""
    paired = [one for one in stables.values() if one]
    return [
        one
        for stable in {(one.kind, one.name): one for one in paired}.values()
        for one in Workload.of(stable.organization_id).filter(
            scope=stable.scope, namespace=stable.namespace, kind=stable.kind, name=stable.name
        )
        if one not in paired and not one.retired
    ]


def _runs(
    stable: Workload | None, workload: Workload, target: CanaryTarget, now: int
) -> tuple[RunningRelease | None, RunningRelease | None]:
    """The stable release, and the canary's latest run."""
    canary = _release(workload, target.canary_hash, now)
    return (
        _release(stable, target.stable_hash, now) if stable else None,
        canary and _latest_run(canary, target.since),
    )


def _release(workload: Workload, key: str, now: int) -> RunningRelease | None:
    """The release with this key or, with no key, the running release that started last."""
    window = Window(workload, now - RECENT, now)
    spans = [span._replace(end=min(span.end, now)) for span in window.spans() if span.start <= now]
    choice = Choice("", workload, key)
    if not key and spans:
        last = max(span.end for span in spans)
        newest = max(spans, key=lambda span: (span.end >= last - HANDOVER, began(span)))
        choice = replace(choice, release=newest.release or "")
    by_name = Choice("", workload, replicas=f"{workload.name}-{key}-"[:NAME_PREFIX] + "*")
    if key and not choice.among(spans):
        # A source that knows no owners has the image as the key, or a hash that was cut short.
        if len(workload.name) + 1 >= NAME_PREFIX:
            return None
        choice = by_name
    own = choice.among(spans)
    pods, known = {span.replica for span in own}, {span.replica for span in spans}
    # A pod may be killed before its first sample.
    events = [
        event
        for event in window.events()
        if event.replica in pods
        or (event.replica not in known and (not key or by_name.fits(event.replica)))
    ]
    return RunningRelease(choice, own, events) if own or events else None


def _latest_run(release: RunningRelease, since: int) -> RunningRelease | None:
    """Flagger scales its canary to zero between runs, and an aborted rollout can be retried."""
    times: defaultdict[str, list[int]] = defaultdict(list)
    for span in release.spans:
        times[span.replica] += [began(span), span.end]
    for event in release.events:
        times[event.replica].append(event.at)
    pods, start = set(), release.end
    for pod, seen in sorted(times.items(), key=lambda item: -max(item[1])):
        if max(seen) > since and max(seen) >= start - HANDOVER:
            pods.add(pod)
            start = min(start, *seen)
    spans = [span for span in release.spans if span.replica in pods]
    events = [event for event in release.events if event.replica in pods]
    return RunningRelease(release.choice, spans, events) if pods else None


def _choices(stable: RunningRelease, canary: RunningRelease) -> tuple[Choice, Choice]:
    """The two variants. They end at the newest sample, so that a link keeps showing this result."""
    return (
        replace(stable.choice, name="stable", end=canary.end),
        replace(
            canary.choice, name="canary", start=min(canary.start, canary.end - 1), end=canary.end
        ),
    )


def _check(
    workload: Workload,
    stable: RunningRelease | None,
    canary: RunningRelease | None,
    rule: Rule,
    now: int,
) -> ContainerCheck:
    hint = "If it was added or removed, list it in skip_containers."
    if not canary or canary.end < now - FRESH:
        sentence = f"The canary has no recent samples of this container. {hint}"
        return ContainerCheck(workload, inconclusive(Reason.NO_CANARY, sentence))
    baseline = stable.choice.workload if stable else workload
    thresholds = thresholds_for(baseline.organization_id, baseline)
    usual = [stable.exits(since) for since in (canary.start, now - RECENT)] if stable else []
    by_exits, last_exit = judge_exits(canary.exits(0), usual, thresholds) or (None, None)
    if not stable or stable.sampled < now - FRESH:
        sentence = f"The stable release has no recent samples of this container. {hint}"
        judgement = by_exits or inconclusive(Reason.NO_STABLE, sentence)
        return ContainerCheck(workload, judgement, exit=last_exit)

    choices, young = _choices(stable, canary), None
    age = max((span.end - began(span) for span in canary.spans), default=0)
    try:
        young = compare_young_choice(*choices)
        by_memory = judge_memory(young, age, rule, thresholds)
    except InputError as error:
        by_memory = inconclusive(Reason.NO_SHARED_AGE, str(error))
    # Spans go on while only memory is missing, or only the canary has stopped.
    sampled = young.end if young else canary.sampled
    if sampled < max(now - FRESH, stable.sampled - HANDOVER):
        by_memory = inconclusive(Reason.STALE, "The canary's memory samples have stopped.")
    judgements = filter(None, (by_exits, by_memory))
    worst = max(judgements, key=lambda one: list(CanaryResult).index(one.result))
    return ContainerCheck(workload, worst, young, choices, last_exit if worst is by_exits else None)


def _not_running(
    title: str, target: CanaryTarget, runs: list[RunningRelease], now: int
) -> Judgement:
    if runs:
        ago = format_duration(now - max(run.end for run in runs))
        sentence = f"The canary of {title} was last seen {ago} ago: in an earlier run, or its "
        return inconclusive(Reason.STALE, sentence + "source has stopped.")
    which = f"with the hash {target.canary_hash}" if target.canary_hash else "from this run"
    return inconclusive(Reason.NO_CANARY, f"No pod of {title} {which} has been seen yet.")


def _app_first(check: ContainerCheck) -> tuple[bool, float]:
    """The app's own container is named for it, or else is the largest."""
    size = check.young.effect.after_bytes if check.young else 0
    return check.workload.container != check.workload.name, -size
