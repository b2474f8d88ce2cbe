"""A pull request's description, in Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from lowtide.analysis.advice.model import Action
from lowtide.markup import escape_markdown
from lowtide.patches.checkout.writer import WriteResult
from lowtide.patches.target import Target
from lowtide.patches.wording import instruction
from lowtide.units import format_bytes, plural

MOST_CHARACTERS = 64_000  # GitHub takes 65,536, and the headline needs some.
LEAST_CHARACTERS = 5_000  # Of each later section, however many changes there are.


def describe(outcome: WriteResult, left_out: Sequence[str]) -> str:
    """`left_out` has the status of each cut or raise that was not tried."""
    written = [target for target, _ in outcome.written]
    elsewhere = [f"- {_link(one)}: {_instruction(one)}" for one in outcome.absent]
    skipped = [
        f"- {_link(one)}: {_instruction(one)} Not changed, since {escape_markdown(why)}."
        for one, why in outcome.skipped
    ]
    skipped += [f"- {escape_markdown(problem)}" for problem in outcome.problems]
    skipped += _counts(left_out)
    later = {
        "Skipped": skipped,
        "Already here, but not yet running": [f"- {_link(one)}" for one in outcome.already],
        "Not found in this checkout": elsewhere,
    }
    kept = [min(sum(len(x) + 1 for x in lines), LEAST_CHARACTERS) for lines in later.values()]
    room = MOST_CHARACTERS - sum(kept)
    heaps_first = sorted(outcome.written, key=lambda one: not one[0].advice.heap_flags)
    changes = _fullest([_forms(*one) for one in heaps_first], room)
    sections = list(_section("Changes", changes, room, "\n\n"))
    for (title, lines), own in zip(later.items(), kept, strict=True):
        room += own
        sections += _section(title, lines, max(own, room - sum(map(len, sections))))
    parts = [_headline(written), *sections]
    if any(one.key.kind and one.key.container for one in outcome.absent):
        marker = "resources: # lowtide: SCOPE/NAMESPACE/NAME/CONTAINER"
        parts.append(f"In Helm values, mark a workload's block with `{marker}`.")
    return "\n\n".join(parts)


def describe_unwritten(targets: Sequence[Target], left_out: Sequence[str]) -> str:
    lines = [f"- {_link(one)}: {_instruction(one)}" for one in targets]
    return "\n".join([*(lines or ["There is nothing to change."]), *_counts(left_out)])


def _counts(statuses: Sequence[str]) -> list[str]:
    why = {
        "small": "small, and not accepted",
        "open": "not accepted",
        "silent": "from a silent source",
        "outdated": "from old samples",
    }
    return [
        f"- Left out: {plural(count, 'workload')} with advice that is {why.get(status, status)}."
        for status, count in sorted(Counter(statuses).items())
    ]


def _headline(written: list[Target]) -> str:
    if not written:
        return "# Memory: nothing to change"
    cuts = [one.advice for one in written if one.advice.action is Action.CUT]
    freed = format_bytes(sum(advice.reclaimable_bytes or 0 for advice in cuts))
    counts = [f"{plural(len(cuts), 'cut')}, freeing {freed}"] * bool(cuts)
    counts += [plural(len(written) - len(cuts), "raise")] * (len(cuts) < len(written))
    watch = "Once a cut is live, Lowtide watches it for a week and says whether it held."
    return f"# Memory: {'; '.join(counts)}" + f"\n\n{watch}" * bool(cuts)


def _forms(target: Target, paths: list[Path]) -> tuple[str, str, str]:
    """Three lengths of an entry: the change; plus link, files and warnings; plus evidence."""
    advice = target.advice
    warnings = "".join(f"\n- **Warning:** {escape_markdown(one)}" for one in advice.warnings)
    lines = list(map(escape_markdown, advice.reasons))
    if advice.reclaimable_bytes:
        replicas = f"{advice.average_replicas:.3g} replica{'s' * (advice.average_replicas != 1)}"
        lines.append(f"It frees {format_bytes(advice.reclaimable_bytes)} over {replicas}.")
    lines.append(
        f"From samples up to {(advice.based_on_end or '')[:10]} that cover "
        f"{advice.coverage_percent:.0f}% of the time, under the {advice.policy} policy."
    )
    files = ", ".join(escape_markdown(str(path)) for path in paths)
    warned = f"### {_link(target)}\n\n{_instruction(target)} In {files}.\n{warnings}"
    return (
        f"### {_name(target)}\n\n{escape_markdown(target.by_hand)}",
        warned,
        warned + "".join(f"\n- {line}" for line in lines),
    )


def _fullest(forms: Sequence[tuple[str, str, str]], room: int) -> list[str]:
    """The longest forms that fit: first every change, then warnings, then evidence."""
    chosen = [one[0] for one in forms]
    room -= sum(len(one) + 2 for one in chosen)
    for level in (1, 2):
        for at, one in enumerate(forms):
            if (room := room - len(one[level]) + len(chosen[at])) < 0:
                return chosen
            chosen[at] = one[level]
    return chosen


def _instruction(target: Target) -> str:
    return instruction(target.advice, escape_markdown)


def _section(title: str, items: Sequence[str], room: int, between: str = "\n") -> Iterator[str]:
    shown = []
    for item in items:
        if (room := room - len(item) - len(between)) >= 0:
            shown.append(item)
    if more := len(items) - len(shown):
        shown.append(f"- And {more:,} more.")
    if items:
        yield f"## {title}\n\n{between.join(shown)}"


def _name(target: Target) -> str:
    return escape_markdown(" / ".join(filter(None, (target.key.place, target.key.title))))


def _link(target: Target) -> str:
    name = _name(target)
    return f"[{name}]({target.url})" if target.url else name
