"""Sizes, times and durations, read from and written for people. Quick to import."""

import re
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Decimal
from time import gmtime, strftime

KIB, MIB, GIB = 2**10, 2**20, 2**30
MINUTE, HOUR, DAY, WEEK = 60, 3600, 86400, 604800
LAST_TIME = 2**32  # In 2106. A larger number is a time in milliseconds, or a mistake.
LARGEST_TOTAL = 2**62  # Four exbibytes. It still fits in 64 bits after a trip through a float.

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)([KMGTPE]i|[numkMGTPE])?")
_DECIMAL_POWERS = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([KMGT])(I?))?B?")


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and is safe to show."""


def storable(total: float) -> int:
    """A sum or product over replicas, held to what a 64-bit column takes."""
    return round(max(-LARGEST_TOTAL, min(total, LARGEST_TOTAL)))


def parse_quantity(text: str) -> Decimal:
    """A Kubernetes quantity, in which `m` is a thousandth and letter case matters."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise InputError(f"{text!r} is not a quantity such as 512Mi or 250m.")
    number, suffix = Decimal(match[1]), match[2] or ""
    if suffix.endswith("i"):
        return number * (1 << 10 * ("KMGTPE".index(suffix[0]) + 1))
    return number.scaleb(_DECIMAL_POWERS.get(suffix, 0))


def quantity_bytes(text: str) -> int:
    """A Kubernetes memory quantity, rounded up as Kubernetes does."""
    return int(parse_quantity(text).to_integral_value(ROUND_CEILING))


def parse_size(text: str) -> int:
    """A size as a person types it: 1Gi, 1.5 GiB, 500MB, 512m or plain bytes."""
    match = _SIZE.fullmatch(text.strip().upper())
    if match:
        power = "KMGT".index(match[2]) + 1 if match[2] else 0
        size = int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)
        if size < 2**60:
            return size
    raise InputError(f"{text!r} is not a size such as 512Mi, 1.5GiB or 2GB.")


def parse_time(text: str) -> int:
    """Epoch seconds or ISO 8601. A time with no zone is UTC."""
    try:
        if re.fullmatch(r"\d+(\.\d+)?", text.strip()):
            time = int(float(text))
        else:
            moment = datetime.fromisoformat(text.strip().upper())
            time = to_time(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        time = -1
    if not 0 <= time < LAST_TIME:
        hint = " It looks like milliseconds: divide it by 1,000." * (10**11 <= time < 10**13)
        raise InputError(
            f"{text!r} is not a time such as 2026-04-21T17:00:00Z or epoch seconds.{hint}"
        )
    return time


def to_time(moment: datetime) -> int:
    return int(moment.timestamp())


def to_datetime(time: int) -> datetime:
    return datetime.fromtimestamp(time, UTC)


def iso(time: int) -> str:
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(time))


def format_bytes(size: float, *, signed: bool = False) -> str:
    """620 MiB, 1.5 GiB, −38 MiB."""
    value, unit = float(abs(size)), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if value < 1023.5:
            break
        value, unit = value / 1024, larger
    return f"{_sign(size, signed)}{value:.{3 if value < 999.5 else 4}g} {unit}"


def format_setting(size: int | None) -> str:
    """A request or a limit, which need not be set."""
    return format_size(size) if size else "none"


def format_size(size: int) -> str:
    """A request or a limit, exactly as it would be set: 1.25 GiB, but 2176 MiB."""
    if size >= GIB and size % (GIB // 4) == 0:
        return f"{size / GIB:.2f}".rstrip("0").rstrip(".") + " GiB"
    return f"{size // MIB} MiB" if size % MIB == 0 else format_bytes(size)


def format_quantity(size: int) -> str:
    """A size as a manifest writes it: 2Gi, 1280Mi."""
    return f"{size // GIB}Gi" if size % GIB == 0 else f"{-(-size // MIB)}Mi"


def format_rate(bytes_per_day: float, hourly: bool = False, *, signed: bool = False) -> str:
    if hourly:
        return f"{format_bytes(bytes_per_day * HOUR / DAY, signed=signed)} an hour"
    return f"{format_bytes(bytes_per_day, signed=signed)} a day"


def format_time(time: int) -> str:
    return f"{to_datetime(time):%Y-%m-%d %H:%M} UTC"


def format_percent(percent: float, *, signed: bool = True) -> str:
    return f"{_sign(round(percent), signed)}{abs(round(percent))}%"


def format_interval(low: float, high: float) -> str:
    """An interval of percentages: −49 to −39. A decimal is kept where rounding would mislead."""
    is_narrow = round(low) == round(high)
    ends = (round(end, 1 if is_narrow or abs(end) < 1 else None) for end in (low, high))
    return " to ".join(f"{_sign(end, True)}{abs(end):g}" for end in ends)


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves RSS and MiB as they are."""
    return text[:1].upper() + text[1:]


def format_duration(seconds: float) -> str:
    """In the largest unit of which there are at least two: 90 minutes, 36 hours, 15 days."""
    for length, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if seconds >= 2 * length or seconds == length:
            return plural(round(seconds / length), unit)
    return plural(round(seconds), "second")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def how_often(count: int) -> str:
    return "once" if count == 1 else plural(count, "time")


def _sign(value: float, signed: bool) -> str:
    return "−" if value < 0 else "+" if signed and value > 0 else ""
