"""What applying the file does, in words. A secret's value is never among them."""

import json
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

LONGEST_VALUE = 200


class PlanAction(Enum):
    ADD = "+", "added", ""
    CHANGE = "~", "changed", ""
    REMOVE = "-", "removed", ""
    ADOPT = "=", "now managed", ": unchanged, and now managed by the file"
    RELEASE = "=", "no longer managed", ": not in the file, so it stays and the pages can edit it"


@dataclass(frozen=True)
class PlanStep:
    action: PlanAction
    what: str
    details: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        sign, _, remark = self.action.value
        return "\n    ".join([f"{sign} {self.what}{remark}", *self.details])


def differences(
    before: Mapping[str, Any] | None, after: Mapping[str, Any], hidden: Collection[str] = ()
) -> list[str]:
    """A line for each changed setting or, with no `before`, for each one that is set."""
    lines = []
    for name in {**after, **(before or {})}:
        old, new = (before or {}).get(name), after.get(name)
        if old == new:
            continue
        if name in hidden:
            lines.append(f"{name}: ({'set' if old is None else 'changed' if new else 'removed'})")
        else:
            lines.append(f"{name}: {'' if before is None else f'{_shown(old)} → '}{_shown(new)}")
    return lines


def summary(steps: list[PlanStep]) -> str:
    counts = Counter(step.action for step in steps)
    return ", ".join(f"{counts[one]} {one.value[1]}" for one in PlanAction if counts[one])


def _shown(value: Any) -> str:
    if value is None:
        return "(default)"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = value if isinstance(value, str) and value.isprintable() else None
    text = text or json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…"
