"""A pull request's description, in Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from lowtide.analysis.advice.model import Action
from lowtide.markup import escape_markdown
from lowtide.patches.checkout.writing import Outcome
from lowtide.patches.target import Target
from lowtide.patches.wording import instruction
from lowtide.units import format_bytes, plural

MOST_CHARACTERS = 15_000  # Of each of four sections. GitHub takes 65,536 in all.


def describe(outcome: Outcome, left_out: Sequence[str]) -> str:
    """`left_out` has the status of each cut or raise that was not tried."""
    written = [target for target, _ in outcome.written]
    elsewhere = [f"- {_link(one)}: {_instruction(one)}" for one in outcome.absent]
    skipped = [
        f"- {_link(one)}: {_instruction(one)} Not changed, since {escape_markdown(why)}."
        for one, why in outcome.skipped
    ]
    skipped += [f"- {escape_markdown(problem)}" for problem in outcome.problems]
    skipped += _counts(left_out)
    parts = [
        _headline(written),
        *_section("Changes", [_evidence(*one) for one in outcome.written], "\n\n"),
        *_section("Skipped", skipped),
        *_section("Already here, but not yet running", [f"- {_link(x)}" for x in outcome.already]),
        *_section("Not found in this checkout", elsewhere),
    ]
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


def _evidence(target: Target, paths: list[Path]) -> str:
    advice = target.advice
    lines = [f"**Warning:** {escape_markdown(warning)}" for warning in advice.warnings]
    lines += map(escape_markdown, advice.reasons)
    if advice.reclaimable_bytes:
        replicas = f"{advice.average_replicas:.3g} replica{'s' * (advice.average_replicas != 1)}"
        lines.append(f"It frees {format_bytes(advice.reclaimable_bytes)} over {replicas}.")
    lines.append(
        f"From samples up to {(advice.based_on_end or '')[:10]} that cover "
        f"{advice.coverage_percent:.0f}% of the time, under the {advice.policy} policy."
    )
    files = ", ".join(escape_markdown(str(path)) for path in paths)
    return "\n".join(
        [f"### {_link(target)}", "", f"{_instruction(target)} In {files}.", ""]
    ) + "".join(f"\n- {line}" for line in lines)


def _instruction(target: Target) -> str:
    return instruction(target.advice, escape_markdown)


def _section(title: str, items: Sequence[str], between: str = "\n") -> Iterator[str]:
    shown, room = [], MOST_CHARACTERS
    for item in items:
        if (room := room - len(item)) >= 0:
            shown.append(item)
    if more := len(items) - len(shown):
        shown.append(f"- And {more:,} more.")
    if items:
        yield f"## {title}\n\n{between.join(shown)}"


def _link(target: Target) -> str:
    name = escape_markdown(" / ".join(filter(None, (target.key.place, target.key.title))))
    return f"[{name}]({target.url})" if target.url else name
