"""Parse and validate the overrides in an object's annotations or tags."""

import re
from difflib import get_close_matches
from functools import lru_cache

import msgspec
from pydantic import ValidationError

from lowtide.analysis.advice.policy import Policy
from lowtide.analysis.thresholds import Thresholds
from lowtide.options import faults
from lowtide.sources.overrides import MAX_LENGTH, setting_named
from lowtide.types import Level
from lowtide.units import HOUR, MIB, MINUTE, parse_size

TEAM, POLICY = "team", "policy"
TITLES = {TEAM: "Team", POLICY: "Policy"} | {
    name: field.title or name for name, field in Thresholds.model_fields.items()
}
_SETTINGS = {name.replace("_", ""): name for name in TITLES}
_SECONDS = {"minutes": MINUTE, "hours": HOUR, "days": 24 * HOUR}
_DURATION = re.compile(r"(\d+\.?\d*) ?(?:(m)(?:ins?|inutes?)?|(h)(?:rs?|ours?)?|(d)(?:ays?)?)")


class Override(msgspec.Struct, frozen=True):
    value: str | int | float
    origin: str  # Such as "annotation lowtide.io/team on the namespace".


@lru_cache(4096)  # Every poll repeats the same annotations.
def read_values(
    said: tuple[tuple[str, str], ...], level: Level, kind: str
) -> tuple[dict[str, Override], list[str]]:
    """The valid overrides by setting, and a message per mistake. `kind` is the workload's."""
    found: dict[str, Override] = {}
    mistakes = []
    for name, text in said:
        origin = _origin(name, level, kind)
        typed = setting_named(name) or ""
        meant = _SETTINGS.get(typed) or _nearest(typed, text)
        try:
            if not meant or typed not in _SETTINGS:
                raise ValueError(_unknown(meant, level))
            value = _value(meant, text)
            if found.setdefault(meant, Override(value, origin)).value != value:
                raise ValueError(f"It contradicts the {found[meant].origin}.")
        except ValueError as error:
            outcome = "is ignored"
            if meant == POLICY:  # A mistyped policy falls back to the safest one.
                found[POLICY] = Override(Policy.CAUTIOUS.value, origin)
                outcome = f"counts as the {Policy.CAUTIOUS} policy until it is fixed"
            mistakes.append(f"The {origin}, “{text[:60]}”, {outcome}. {error}")
    return found, mistakes


def _origin(name: str, level: Level, kind: str) -> str:
    if level is Level.TAGS:
        return f"tag {name}"
    holder = {Level.WORKLOAD: kind, Level.JOB: "Job", Level.POD: "pods"}.get(level, level)
    return f"annotation {name} on the {holder}"


def _nearest(typed: str, text: str) -> str | None:
    if text.lower() in tuple(Policy):
        return POLICY
    return next((_SETTINGS[name] for name in get_close_matches(typed, _SETTINGS, 1)), None)


def _unknown(meant: str | None, level: Level) -> str:
    prefix = "lowtide-" if level is Level.TAGS else "lowtide.io/"
    if meant:
        return f"Did you mean {prefix}{meant.replace('_', '-')}?"
    return f"After {prefix} comes one of {', '.join(TITLES).replace('_', '-')}."


def _value(setting: str, text: str) -> str | int | float:
    if setting == TEAM:
        if len(text) >= MAX_LENGTH:
            raise ValueError(f"A team’s name has at most {MAX_LENGTH - 1} characters.")
        return text
    if setting == POLICY:
        if text.lower() not in tuple(Policy):
            raise ValueError(f"Write one of {', '.join(Policy)}.")
        return text.lower()
    try:
        checked = Thresholds.model_validate({setting: _without_unit(setting, text.lower())})
    except ValidationError as error:
        message = next(faults(error))[1].partition(",")[0]
        raise ValueError(f"{message.replace('Input', 'It')}.") from None
    value: int | float = getattr(checked, setting)
    return value


def _without_unit(setting: str, text: str) -> str | float:
    """A threshold's name ends with its unit, which people also write: 90%, 2h, 32Mi."""
    unit = setting.rpartition("_")[2]
    if "percent" in setting:
        daily = r"( ?(/|a|per) ?d(ay)?)?" if unit == "day" else ""
        return re.sub(rf" ?(%|percent){daily}$", "", text)
    if unit in _SECONDS and (match := _DURATION.fullmatch(text)):
        given = next(name for name in _SECONDS if name[0] in match.groups())
        return float(match[1]) * _SECONDS[given] / _SECONDS[unit]
    if unit == "mib" and re.fullmatch(r"\d{1,9}(\.\d+)? ?[kmg]i?b?", text):
        return round(parse_size(text) / MIB)
    return text
