"""A comparison in words."""

from collections.abc import Iterator

from lowtide.analysis.effect import Method
from lowtide.analysis.interval import SMALLEST_EFFECT_PERCENT
from lowtide.analysis.scales import NEARLY_ALL, WARM_UP
from lowtide.analysis.verdicts.result import ComparisonResult, Verdict, Wait
from lowtide.types import Metric
from lowtide.units import format_duration, format_interval, format_percent, format_time, parse_time

BASIS = {
    Method.EQUAL_AGE: "at equal age",
    Method.NO_SHARED_AGE: "against older replicas",
    Method.NO_RESTART: "beyond the earlier trend",
}


def figure_with_interval(change: float, low: float, high: float) -> str:
    return f"{format_percent(change)} ({format_interval(low, high)})"


def basis(result: ComparisonResult) -> str:
    """The words that say how the leading figure was measured, such as "at equal age"."""
    words = BASIS[result.method] if result.method else ""
    if result.per_replica_percent is not None:
        return f"in total, {words}"
    return words + " and load" * (
        result.method is Method.EQUAL_AGE and result.load is Metric.REQUESTS
    )


def lead_sentence(result: ComparisonResult) -> str:
    change, raw = result.change_percent, result.raw_change_percent
    if change is None or result.interval_percent is None:
        beside = "" if raw is None else f" The raw change is {format_percent(raw)}."
        return _why_no_figure(result) + beside * (result.waiting_for is not Wait.SAMPLES)
    numbers = [f"{figure_with_interval(change, *result.interval_percent)} {basis(result)}"]
    if raw is not None:
        numbers.append(
            f"{format_percent(raw)} raw" + " per replica" * bool(result.per_replica_percent)
        )
        flattered = raw <= min(change, 0) - SMALLEST_EFFECT_PERCENT
        is_plain = result.method is Method.EQUAL_AGE and result.per_replica_percent is None
        if flattered and result.at and is_plain and not _load_moved(result):
            numbers.append(f"the {'rest' if round(change) < 0 else 'drop'} is the restart")
    return " ".join(["; ".join(numbers) + ".", *_remarks(result, change)])


def still_needed(result: ComparisonResult) -> str | None:
    if result.verdict is not Verdict.TOO_EARLY:
        return None
    lived = format_duration(result.before.oldest_age_seconds or 0)
    match result.waiting_for:
        case Wait.CONTROL:
            return "The same load on that replica without the change, to compare as a variant."
        case Wait.ROLLOUT:
            return "If the change came with that rollout, move its time there."
        case Wait.SHARED_AGE:
            return _for_a_shared_age(result)
        case _ if result.final and result.at and result.after.lives and not result.set_by_hand:
            return "The next change came before this one could be told from noise."
        case _ if result.final:
            return "Nothing more will come in these windows: widen them, or add replicas."
        case Wait.SAMPLES:
            return "At least a few samples on each side."
        case Wait.WARM_UP:
            return f"Time to warm up: the new replicas need up to {format_duration(WARM_UP)}."
        case Wait.TREND:
            return "Older replicas: the gap between the sides is still moving with age."
        case Wait.OLDER_AGES:
            return f"Older replicas: the earlier ones went on growing, and ran for up to {lived}."
        case Wait.LOAD if result.load is Metric.CPU:
            return "Request rates, or CPU back at its earlier level: more load could explain this."
        case Wait.LOAD:
            return "Traffic per replica back within what the earlier replicas saw."
    if result.method is Method.NO_RESTART:
        return "More time on each side, or a restart with the change, to compare at equal age."
    if (result.before.oldest_age_seconds or 0) > 2 * (result.after.oldest_age_seconds or 0):
        return f"Older replicas (earlier ones ran for up to {lived}), or more releases to compare."
    return "More releases or replicas: the effect is within the noise between them."


def _why_no_figure(result: ComparisonResult) -> str:
    match result.waiting_for:
        case Wait.SHARED_AGE:
            return "No age was seen on both sides, so a saving cannot be told from a restart."
        case Wait.CONTROL:
            return "Only an outlier was changed, and a restart alone might have moved it."
        case Wait.ROLLOUT:
            return f"Nothing restarted at that time. {_rollout(result)}"
    empty = [side.name for side in (result.before, result.after) if not side.lives]
    if result.at and len(empty) == 1:
        return f"There are no samples {empty[0].lower()} the change."
    return "There are too few samples to compare."


def _for_a_shared_age(result: ComparisonResult) -> str:
    export = "Export the old replicas from their start, or restart some without the change."
    ages = result.before.overlay.age_seconds
    if result.final or not ages or ages[0] <= (result.after.oldest_age_seconds or 0):
        return export
    return f"{export} Or wait until the new ones are {format_duration(ages[0])} old."


def _rollout(result: ComparisonResult) -> str:
    at, rollout = (parse_time(time or "") for time in (result.at, result.nearby_rollout_at))
    when = f"{format_duration(abs(rollout - at))} {'later' if rollout > at else 'earlier'}"
    return f"A rollout began {when}, at {format_time(rollout)}."


def _load_moved(result: ComparisonResult) -> bool:
    return any(one.kind == "traffic_changed" for one in result.warnings)


def _remarks(result: ComparisonResult, change: float) -> Iterator[str]:
    old, new = result.before.figures, result.after.figures
    if result.what_moved:
        yield result.what_moved
    if result.per_replica_percent is not None:
        size = "larger" if result.per_replica_percent > 0 else "smaller"
        yield f"{old.replicas:g} replicas became {new.replicas:g}, each {size}."
    if result.relapsed_at:
        yield f"By {result.relapsed_at[:10]}, most of the drop had come back."
        if old.kills_per_day and (new.kills_per_day or 0) <= old.kills_per_day / 2:
            yield "Containers are still killed far less often, so this is no reason to roll back."
    latest = result.latest_change_percent
    if latest is not None and abs(latest - change) >= SMALLEST_EFFECT_PERCENT:
        yield f"The gap {'widens' if (latest - change) * change > 0 else 'narrows'} with age."
    if result.method is Method.NO_SHARED_AGE:
        yield "No age was seen on both sides, but youth cannot explain a rise."
    elif result.method is Method.NO_RESTART:
        yield "No restart was seen, so the same replicas are compared with themselves."
    elif result.ages_checked_seconds:
        checked, lived = result.ages_checked_seconds[1], result.before.oldest_age_seconds or 0
        earlier = "earlier replicas" if result.at else "the baseline"
        longer = (
            f"; {earlier} ran for {format_duration(lived)}" if NEARLY_ALL * lived > checked else ""
        )
        yield f"Checked up to an age of {format_duration(checked)}{longer}."
    if result.nearby_rollout_at:
        yield _rollout(result)
