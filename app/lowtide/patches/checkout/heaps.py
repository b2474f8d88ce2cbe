"""Which heap flags of one container to edit, or why its sizes must stay as they are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lowtide.analysis.advice.heaps import JVM_OFF_HEAP, V8_SEMI_SPACES, with_unmeasured_rest
from lowtide.analysis.advice.model import Advice, HeapFlag, Setting
from lowtide.patches.checkout import heap_checks
from lowtide.patches.checkout.flags import Flag, flags_in, kind_of, split_flag
from lowtide.patches.checkout.manifests import Value
from lowtide.patches.checkout.matching import UncertainError
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.types import Runtime
from lowtide.units import format_bytes

AGREEMENT = 0.2  # A JVM reports its heap less a survivor space, and Node adds its young generation.
_WHOLE_HEAP, _SEMI_SPACE = "--max-heap-size=", "--max-semi-space-size="
_READ_FIRST = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "NODE_OPTIONS")


class Startup(NamedTuple):
    """What the checkout shows of how a container is started."""

    values: Sequence[Value] = ()
    doubt: str = ""
    layers: Sequence[Value] = ()  # In other Helm values, which may be merged with these.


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


def plan_heap(advice: Advice, startup: Startup, configs: Mapping[str, str]) -> list[HeapEdit]:
    """The edits to heap flags that are not yet as advised. Raises UncertainError."""
    if not advice.heap_flags and not _lowered(advice):
        return []
    values = [*startup.layers, *startup.values]
    is_jvm = heap_checks.is_jvm(values, configs)
    if startup.doubt and (advice.heap_flags or is_jvm):
        raise UncertainError(startup.doubt)
    if advice.heap_flags:
        edits = _edits(advice, list(flags_in(startup.values)))
        if other := next(filter(heap_checks.is_about_heap, startup.layers), None):
            raise UncertainError(f"{other[1].file.path} also sets {other[0]}")
        relied_on = [edit.found for edit in edits]
    else:
        edits, relied_on = [], list(flags_in(values))
        _check_sizes_hold(advice, relied_on, is_jvm=is_jvm)
    heap_checks.check_values(values)
    heap_checks.check_read(values, relied_on)
    # The container's own variable wins over envFrom's, but Java reads several.
    is_open = is_jvm or any(x.found.variable == COMMAND_LINE or x.found.is_share for x in edits)
    if is_open or not relied_on:
        heap_checks.check_configs(values, configs, strictly=is_open)
    return [edit for edit in edits if edit.is_needed]


def as_written(advice: Advice, flags: tuple[HeapFlag, ...]) -> Advice:
    """The advice with the flags as they were edited, which the source may not have shown."""
    warnings = advice.warnings
    if any(not one.before and one.after.startswith("-X") for one in advice.heap_flags):
        warnings += (
            "Check that its image and mounted files set no -Xms above the new heap: "
            "the JVM would not start.",
        )
    return replace(advice, heap_flags=flags, warnings=warnings)


def _edits(advice: Advice, flags: list[Flag]) -> list[HeapEdit]:
    if all(one.before for one in advice.heap_flags):
        edits = [_as_seen(one, flags) for one in advice.heap_flags]
    else:
        edits = _by_size(advice, flags)
    edited = [edit.found for edit in edits]
    if len(set(edited)) < len(edited):
        raise UncertainError("its heap is set in fewer places here than in what is running")
    _check_the_rest(advice, edited, flags)
    return edits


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
    """The edits for when the source showed the heap's size, but not which flag sets it."""
    name, amount = _parts(advice.heap_flags[0], advice.heap_flags[0].after)
    kind = kind_of(name)
    own = [one for one in flags if not kind or one.kind.runtime is kind.runtime]
    if unseen := next((one for one in own if one.name in (_WHOLE_HEAP, _SEMI_SPACE)), None):
        raise UncertainError(f"it has {unseen.text}, which its source does not show")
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
        if not x.kind.is_largest and not x.kind.is_young and x.size(limit) > heap
    ]


def _check_the_rest(advice: Advice, edited: list[Flag], flags: list[Flag]) -> None:
    """No flag that stays may override the new heap, or stop the runtime from starting."""
    own = [one for one in flags if one.kind.runtime is edited[0].kind.runtime]
    for one in (one for one in own if one not in edited):
        heap, limit = _advised_heap(advice), _advised_limit(advice)
        most = heap // 2 if one.kind.is_young else heap  # The old generation needs room too.
        if one.name == _SEMI_SPACE and limit:
            most = (limit - heap) // V8_SEMI_SPACES
        is_bound = not one.kind.is_largest or one.name == _WHOLE_HEAP
        if is_bound and not 0 < one.size(limit) <= most:
            raise UncertainError(f"it also has {one.text}, which may not fit the new heap")
        if one in _largest(own) and not any(
            _overrides(x, one) for x in _largest(own) if x in edited
        ):
            raise UncertainError(f"it also has {one.text}, which may override the new heap")


def _overrides(one: Flag, other: Flag) -> bool:
    if one.node is other.node:
        return (one.position or 0) > (other.position or 0)
    return one.variable == COMMAND_LINE and other.variable in _READ_FIRST


def _check_sizes_hold(advice: Advice, flags: list[Flag], *, is_jvm: bool) -> None:
    """The checkout may show a heap, or a JVM, that the source never did."""
    size, is_known = min(_lowered(advice)), bool(advice.current_heap_bytes)
    young = sum(V8_SEMI_SPACES * one.size(None) for one in flags if one.name == _SEMI_SPACE)
    for one in flags:
        needed: float = one.size(None) + young * (one.name not in (_WHOLE_HEAP, _SEMI_SPACE))
        if one.kind.runtime is Runtime.JVM and not is_known:
            needed = with_unmeasured_rest(needed, JVM_OFF_HEAP)
        is_template = one.amount and not one.size(size)
        if needed >= size or is_template:
            raise UncertainError(f"it has {one.text}, so its heap may outgrow the new size")
    if is_jvm and not is_known and not any(one.size(None) for one in _largest(flags)):
        raise UncertainError("it is a JVM, and nothing shows that its heap fits the new size")


def _lowered(advice: Advice) -> list[int]:
    return [
        change.after
        for change in advice.changes
        if change.setting in (Setting.REQUEST, Setting.LIMIT)
        and (not change.before or change.after < change.before)
    ]


def _largest(flags: list[Flag]) -> list[Flag]:
    """The flags that set the maximum heap. A percentage is ignored where a size is given."""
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
