"""Says which kind a kill was, by what ended the process and by its last readings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lowtide.analysis.incidents.facts import Records
from lowtide.analysis.incidents.memory import cannot_tell, explain_live_data, explain_memory, seen
from lowtide.analysis.incidents.model import Explanation, Facts, KillCause, Neighbour
from lowtide.analysis.runtime.exits import FULL_HEAP, READING_MAX_AGE
from lowtide.analysis.thresholds import DEFAULTS, Thresholds
from lowtide.types import LOW_ON_MEMORY, Event, EventKind, Metric
from lowtide.units import MINUTE, format_bytes, format_setting, plural

TOGETHER = 2 * MINUTE  # Kills on one node this close are unlikely to be chance.
THROTTLED = 250  # CPU periods in a thousand, from which a probe may time out.
_NEAR_LIMIT = (KillCause.SLOW_CLIMB, KillCause.AT_CAP, KillCause.FAST_RISE)
_UNEXPLAINED = (KillCause.SPIKE, KillCause.UNKNOWN)  # The replica's readings show no cause.
_JVM_HEAP_EXIT = 3
_SIGNALS = {134: "SIGABRT", 135: "SIGBUS", 137: "SIGKILL", 139: "SIGSEGV", 143: "SIGTERM"}


def explain(
    records: Records, event: Event, thresholds: Thresholds = DEFAULTS
) -> tuple[Facts, Explanation]:
    """Classify one kill. The history must already have been through `with_heap_exits`."""
    facts = records.facts(event)
    if event.kind is EventKind.HEAP_FULL:
        return facts, _full_heap(records, facts)
    if event.kind is EventKind.EVICTION:
        return facts, _eviction(facts)
    if event.kind is EventKind.PROBE_KILL:
        return facts, _probe(records, facts)
    if event.kind is EventKind.CRASH and event.exit_code is not None:
        return facts, _crash(facts)
    run = records.run(event, facts.measure) if facts.measure else None
    by_memory = explain_memory(
        facts, run, records.run(event, Metric.RSS), thresholds.cap_percent / 100
    )
    if run and by_memory.cause is KillCause.AT_CAP:
        by_memory = explain_live_data(facts, records.live_data(run)) or by_memory
    if event.kind is not EventKind.OOM_KILL:
        return facts, _unconfirmed(facts, by_memory)
    if LOW_ON_MEMORY in event.detail and by_memory.cause in _UNEXPLAINED:
        return facts, _node_pressure(facts, "Its node reported MemoryPressure at that time.")
    return facts, by_memory


def may_be_its_node(facts: Facts, explanation: Explanation) -> bool:
    """Whether the kill was on a known node, and is not explained by the container's own limit."""
    is_killed = facts.event.kind in (EventKind.OOM_KILL, EventKind.KILL, EventKind.EVICTION)
    is_open = explanation.cause in (*_UNEXPLAINED, KillCause.NODE_PRESSURE)
    return is_killed and bool(facts.node) and is_open


def with_neighbours(
    facts: Facts, explanation: Explanation, neighbours: Sequence[Neighbour], workload_id: int
) -> Explanation:
    """The kernel's kill for a full node is reported as OOMKilled too, whatever the limit.

    Other kills point to the node only if they are of other workloads, are not in a crash loop,
    and are not explained by their own limits.
    """
    kills = Counter((one.workload_id, one.event.replica) for one in neighbours)
    pods = {
        one.event.replica
        for one in neighbours
        if one.event.kind is EventKind.OOM_KILL or one.event.detail == LOW_ON_MEMORY
        if abs(one.event.at - facts.event.at) <= TOGETHER
        and one.may_be_its_node
        and one.workload_id != workload_id
        and one.event.replica != facts.event.replica
        and kills[one.workload_id, one.event.replica] <= 2
    }
    if not (pods and may_be_its_node(facts, explanation) and explanation.cause in _UNEXPLAINED):
        return explanation
    others = f"{plural(len(pods), 'other pod')} on {facts.node}"
    return _node_pressure(facts, f"{others} ran out of memory within two minutes of it.")


def _node_pressure(facts: Facts, evidence: str) -> Explanation:
    return Explanation(
        KillCause.NODE_PRESSURE,
        evidence + seen(facts),
        "Check the node's kernel log, and which of its pods use far more than they request.",
        is_certain=False,
    )


def exit_words(code: int) -> str:
    return f"{code} ({_SIGNALS[code]})" if code in _SIGNALS else str(code)


def _last(records: Records, event: Event, metric: Metric) -> int | None:
    run = records.run(event, metric)
    return (
        int(run.values[-2:].max()) if run and event.at - run.times[-1] <= READING_MAX_AGE else None
    )


def _heap(records: Records, event: Event) -> tuple[int, int] | None:
    """The heap's last used and maximum sizes before the event, if both are known."""
    for pair in ((Metric.HEAP_LIVE, Metric.HEAP_OLD_MAX), (Metric.HEAP_USED, Metric.HEAP_MAX)):
        used, most = (_last(records, event, metric) for metric in pair)
        if used and most:
            return used, most
    return None


def _full_heap(records: Records, facts: Facts) -> Explanation:
    code, heap = facts.event.exit_code, _heap(records, facts.event)
    is_full = bool(heap and heap[0] >= FULL_HEAP * heap[1])
    evidence = "It exited by itself" + ("." if code is None else f", with code {exit_words(code)}.")
    if code == _JVM_HEAP_EXIT:
        evidence = "It exited with code 3, as a JVM does on an OutOfMemoryError."
    if heap:
        evidence += f" Its heap last held {format_bytes(heap[0])} of {format_bytes(heap[1])}."
    return Explanation(
        KillCause.FULL_HEAP,
        evidence + seen(facts),
        "Take a heap dump to find what fills it. Unless it leaks, raise the heap with the limit.",
        is_certain=code == _JVM_HEAP_EXIT or is_full,
    )


def _eviction(facts: Facts) -> Explanation:
    used = ""
    if facts.last and facts.request_bytes is not None:
        requested = format_setting(facts.request_bytes)
        used = f" It used {format_bytes(facts.last.bytes)} and requested {requested}."
    if facts.event.detail != LOW_ON_MEMORY:
        return cannot_tell(
            "nothing says whether its node was short of memory or of disk",
            used,
            "Read the message in the pod's status, which names what ran short.",
        )
    step = "Raise the request to what it really uses, so that its node keeps room for it."
    if facts.last and facts.last.bytes <= (facts.request_bytes or 0):
        step = "It was within its request: find the pods on that node that use more than theirs."
    evidence = f"The kubelet evicted it while {facts.node or 'its node'} was low on memory.{used}"
    return Explanation(KillCause.NODE_PRESSURE, evidence, step)


def _probe(records: Records, facts: Facts) -> Explanation:
    evidence = f"It was stopped for failing a probe, not by the OOM killer.{seen(facts)}"
    step = "Check the probe's timeout, and its logs for what kept it from answering."
    if (heap := _heap(records, facts.event)) and heap[0] >= FULL_HEAP * heap[1]:
        evidence += f" Its heap held {format_bytes(heap[0])} of {format_bytes(heap[1])}."
        step = "Check its GC log: a nearly full heap makes long pauses."
    if (throttled := _last(records, facts.event, Metric.THROTTLING) or 0) >= THROTTLED:
        evidence += f" Its CPU was throttled in {throttled / 1000:.0%} of periods."
        step = "Raise its CPU limit, or the probe's timeout."
    return Explanation(KillCause.PROBE, evidence, step)


def _crash(facts: Facts) -> Explanation:
    return Explanation(
        KillCause.CRASH,
        f"It exited by itself, with code {exit_words(facts.event.exit_code or 0)}.{seen(facts)}",
        "Read the logs of the stopped container; the cause may not be memory.",
    )


def _unconfirmed(facts: Facts, by_memory: Explanation) -> Explanation:
    """Exit 137 is any SIGKILL, so only readings near the limit make it a matter of memory."""
    event = facts.event
    if event.may_be_oom_kill and by_memory.cause in _NEAR_LIMIT:
        evidence = f"{by_memory.evidence} No OOM kill is confirmed."
        return replace(by_memory, evidence=evidence, is_certain=False)
    if event.kind is EventKind.KILL:
        reason = "exit 137 may be a failed probe, a forced stop or an unreported OOM kill"
    elif event.may_be_oom_kill:
        reason = "its source gives no reason or exit code"
    elif event.exit_code:
        reason = f"it was told to stop, and exited with code {exit_words(event.exit_code)}"
    else:
        reason = "it stopped without an error"
    return cannot_tell(reason, seen(facts))
