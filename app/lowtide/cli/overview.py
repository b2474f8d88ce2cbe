"""The order and the words that the terminal table and the HTML report share."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from lowtide.analysis.advice.model import Advice
from lowtide.analysis.finding import FindingKind, Severity
from lowtide.analysis.summary import Summary
from lowtide.patches.wording import instruction
from lowtide.units import format_bytes, format_size, plural

TONES = ("urgent", "warning", "past", "info")  # Worst first.


def titles(summaries: Sequence[Summary]) -> list[str]:
    """Each workload's name, with as much more of its key as tells it from the others."""
    names = [
        f"{one['name']}/{one['container']}"
        if one["container"] not in (None, one["name"])
        else one["name"]
        for one in summaries
    ]
    for part in ("namespace", "scope", "kind"):
        parts: dict[str, set[str | None]] = {}
        for name, one in zip(names, summaries, strict=True):
            parts.setdefault(name, set()).add(one[part])
        names = [
            f"{one[part]}/{name}" if one[part] and len(parts[name]) > 1 else name
            for name, one in zip(names, summaries, strict=True)
        ]
    return names


def tone(finding: dict[str, Any]) -> str:
    """One of TONES."""
    return (
        str(finding["severity"])
        if finding["ongoing"] or finding["severity"] == Severity.INFO
        else "past"
    )


def rank(finding: dict[str, Any]) -> int:
    return TONES.index(tone(finding))


def worst_first(summary: Summary) -> tuple[int, int]:
    return min(map(rank, summary["findings"]), default=len(TONES)), -(
        summary["reclaimable_bytes"] or 0
    )


def label(finding: dict[str, Any]) -> str:
    return finding.get("label") or FindingKind(finding["kind"]).label  # 0.1.0 stored none.


def kinds(summary: Summary) -> dict[str, dict[str, Any]]:
    """The worst, then newest, finding under each label, such as "Step up ×2"."""
    counts = Counter(map(label, summary["findings"]))
    worst: dict[str, dict[str, Any]] = {}
    for finding in sorted(
        summary["findings"], key=lambda one: (-rank(one), one["end"]), reverse=True
    ):
        count = counts[name := label(finding)]
        worst.setdefault(name + f" ×{count}" * (count > 1), finding)
    return worst


def growth_sentence(summary: Summary) -> str | None:
    """The growth in words. None if there is an ongoing leak, whose sentence has the rate."""
    leaks = any(one["kind"] == FindingKind.LEAK and one["ongoing"] for one in summary["findings"])
    return None if leaks or not summary["growth"] else str(summary["growth"]["sentence"])


def climbs(summary: Summary) -> bool:
    growth = summary["growth"]
    return bool(growth and (growth["steady"] or growth["sudden_rise"]))


def advised_size(summary: Summary) -> tuple[str, int] | None:
    """The new limit or, where that stays, the new request; with a word that says which."""
    advice = summary["advice"] or {}
    limit, request = (advice.get(f"recommended_{what}_bytes") for what in ("limit", "request"))
    if limit and limit != summary["limit_bytes"]:
        return "", limit
    is_new = request not in (limit, advice.get("current_request_bytes"))
    return ("request ", request) if request and is_new else None


def advised(summary: Summary) -> str:
    """The advised size for a table's cell, or the action if there is no size."""
    if found := advised_size(summary):
        return (
            found[0] + format_size(found[1]) + " + heap" * bool(summary["advice"].get("heap_flags"))
        )
    return str((summary["advice"] or {}).get("action", "wait")).replace("_", " ")


def advice_sentence(summary: Summary) -> str:
    return instruction(msgspec.convert(summary["advice"], Advice))


def allocator_sentence(summary: Summary) -> str | None:
    gap = (summary["advice"] or {}).get("allocator_gap")
    return str(gap["sentence"]) if gap else None


def headline(summaries: Sequence[Summary]) -> str:
    troubled = sum(
        any(tone(finding) in ("urgent", "warning") for finding in one["findings"])
        for one in summaries
    )
    reclaimable = sum(one["reclaimable_bytes"] or 0 for one in summaries)
    return (
        f"{plural(len(summaries), 'workload')}, {troubled or 'none'} with an ongoing finding. "
        f"{format_bytes(reclaimable) if reclaimable else 'Nothing'} can be reclaimed now."
    )


def size(size_bytes: int | None) -> str:
    return format_bytes(size_bytes) if size_bytes else "–"


def limit(summary: Summary) -> str:
    return format_size(summary["limit_bytes"]) if summary["limit_bytes"] else "–"
