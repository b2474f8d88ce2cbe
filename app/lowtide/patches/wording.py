"""Describes the advised changes to heap flags, for every page and export."""

from collections.abc import Callable

from lowtide.analysis.advice.model import Advice, HeapFlag
from lowtide.sources.container_spec import COMMAND_LINE


def _edit(flag: HeapFlag) -> str:
    """As in "change -Xmx6g to -Xmx2g in JAVA_OPTS"."""
    if flag.is_whole_value and flag.variable:
        if flag.before:
            return f"change {flag.variable} from {flag.before} to {flag.after}"
        return f"set {flag.variable} to {flag.after}"
    edit = f"change {flag.before} to {flag.after}" if flag.before else f"set {flag.after}"
    if flag.variable == COMMAND_LINE:
        return f"{edit} on the command line"
    return f"{edit} in {flag.variable or 'its runtime’s options'}"


def flag_steps(advice: Advice) -> list[str]:
    unseen = {flag.after[:4] for flag in advice.heap_flags if not flag.before}
    caution = ["lower any -Xms that is above that"] * (unseen == {"-Xmx"})
    return [*map(_edit, advice.heap_flags), *caution]


def flag_edits(advice: Advice) -> str:
    return ", and ".join(flag_steps(advice))


def instruction(advice: Advice, escape: Callable[[str], str] = str) -> str:
    """The summary, with the flags to change."""
    edits = escape(flag_edits(advice))
    return f"{advice.summary} In the same deploy, {edits}." if edits else advice.summary
