"""Which heap flags of one container to edit, or why its sizes must stay as they are."""

from dataclasses import replace
from typing import NamedTuple

from lowtide.analysis.advice.model import Advice, HeapFlag, Setting
from lowtide.patches.checkout.flags import Flag, kind_of, split_flag
from lowtide.patches.checkout.matching import UncertainError
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.units import format_bytes

AGREEMENT = 0.2  # A JVM reports its heap less a survivor space, and Node adds its young generation.
_YOUNG = ("-Xmn", "-XX:NewSize=", "-XX:MaxNewSize=")  # These must leave room for the old.
_READ_FIRST = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "NODE_OPTIONS")


class HeapEdit(NamedTuple):
    found: Flag
    name: str
    amount: str

    @property
    def is_needed(self) -> bool:
        return self.name + self.amount != self.found.text

    @property
    def as_advice(self) -> HeapFlag:
        found = self.found
        if found.position is None:
            return HeapFlag(found.variable, found.amount, self.amount, is_whole_value=True)
        return HeapFlag(found.variable, found.text, self.name + self.amount)


def plan_heap(advice: Advice, flags: list[Flag]) -> list[HeapEdit]:
    """Leaves out the flags that are already as advised. Raises UncertainError."""
    if not advice.heap_flags:
        _check_sizes_hold(advice, flags)
        return []
    if all(one.before for one in advice.heap_flags):
        edits = [_as_seen(one, flags) for one in advice.heap_flags]
    else:
        edits = _by_size(advice, flags)
    edited = [edit.found for edit in edits]
    if len(set(edited)) < len(edited):
        raise UncertainError("its heap is set in fewer places here than in what is running")
    _check_the_rest(advice, edited, flags)
    return [edit for edit in edits if edit.is_needed]


def as_written(advice: Advice, flags: tuple[HeapFlag, ...]) -> Advice:
    """With the flags that were edited, which the source may not have shown."""
    warnings = advice.warnings
    if any(not one.before and one.after.startswith("-X") for one in advice.heap_flags):
        warnings += (
            "Check that its image and ConfigMaps set no -Xms above the new heap: "
            "the JVM would not start.",
        )
    return replace(advice, heap_flags=flags, warnings=warnings)


def _as_seen(advised: HeapFlag, flags: list[Flag]) -> HeapEdit:
    before, after = (_parts(advised, text) for text in (advised.before or "", advised.after))
    fitting = [one for one in flags if (one.name, one.amount) in (before, after)]
    fitting = [one for one in fitting if one.variable == advised.variable] or fitting
    if len(fitting) != 1:
        text = "".join(before)
        problem = f"has {text} more than once" if fitting else f"does not have {text}"
        raise UncertainError(f"its heap must change too, and its YAML {problem}")
    return HeapEdit(fitting[0], *after)


def _by_size(advice: Advice, flags: list[Flag]) -> list[HeapEdit]:
    """The source showed how large the heap is, but not where that is set."""
    name, amount = _parts(advice.heap_flags[0], advice.heap_flags[0].after)
    kind = kind_of(name)
    own = [one for one in flags if not kind or one.kind.runtime is kind.runtime]
    if len(largest := _largest(own)) != 1:
        problem = "sets it more than once" if largest else "does not set it"
        raise UncertainError(f"its heap must change too, and its YAML {problem}")
    found, heap, limit = largest[0], _advised_heap(advice), _advised_limit(advice)
    amount = amount if name == found.name else found.amount_for(heap, limit)
    size, running = found.size(advice.current_limit_bytes), advice.current_heap_bytes or 0
    if amount != found.amount and not (size and abs(size - running) <= AGREEMENT * size):
        runs = f"a heap of {format_bytes(running)} is running" if running else "its heap is unknown"
        raise UncertainError(f"it has {found.text} here, but {runs}")
    starts_large = any(one.after.startswith("-Xms") for one in advice.heap_flags)
    if starts_large and all(one.kind.is_largest for one in own):
        raise UncertainError("its -Xms must come down too, and its YAML does not set that")
    return [HeapEdit(found, found.name, amount)] + [
        HeapEdit(x, x.name, amount if x.is_share == found.is_share else x.amount_for(heap, limit))
        for x in own
        if not x.kind.is_largest and x.name not in _YOUNG and x.size(limit) > heap
    ]


def _check_the_rest(advice: Advice, edited: list[Flag], flags: list[Flag]) -> None:
    """No flag that stays may override the new heap, or stop the runtime from starting."""
    own = [one for one in flags if one.kind.runtime is edited[0].kind.runtime]
    for one in (one for one in own if one not in edited):
        most = _advised_heap(advice) // (2 if one.name in _YOUNG else 1)
        if not one.kind.is_largest and not 0 < one.size(_advised_limit(advice)) <= most:
            raise UncertainError(f"it also has {one.text}, which may not fit the new heap")
        if one in _largest(own) and not any(
            _overrides(x, one) for x in _largest(own) if x in edited
        ):
            raise UncertainError(f"it also has {one.text}, which may override the new heap")


def _overrides(one: Flag, other: Flag) -> bool:
    if one.node is other.node:
        return (one.position or 0) > (other.position or 0)
    return one.variable == COMMAND_LINE and other.variable in _READ_FIRST


def _check_sizes_hold(advice: Advice, flags: list[Flag]) -> None:
    """The checkout may show a fixed heap that the source never did."""
    follows_limit = any(change.setting is Setting.HEAP for change in advice.changes)
    if advice.current_heap_bytes and not follows_limit:
        return
    lowered = [
        change.after
        for change in advice.changes
        if change.setting in (Setting.REQUEST, Setting.LIMIT)
        and (not change.before or change.after < change.before)
    ]
    for one in flags:
        if lowered and one.size(None) >= min(lowered):
            raise UncertainError(f"it has {one.text}, so its heap may outgrow the new size")


def _largest(flags: list[Flag]) -> list[Flag]:
    """A share is ignored where a size is given."""
    every = [one for one in flags if one.kind.is_largest]
    return [one for one in every if not one.is_share] or every


def _parts(flag: HeapFlag, text: str) -> tuple[str, str]:
    return (f"{flag.variable}=", text) if flag.is_whole_value else split_flag(text)


def _advised_heap(advice: Advice) -> int:
    changed = (change.after for change in advice.changes if change.setting is Setting.HEAP)
    if not (heap := next(changed, advice.recommended_heap_bytes)):
        raise UncertainError("its advice gives no size for the heap")
    return heap


def _advised_limit(advice: Advice) -> int | None:
    changed = (change.after for change in advice.changes if change.setting is Setting.LIMIT)
    return next(changed, advice.current_limit_bytes)
