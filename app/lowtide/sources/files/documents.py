"""JSON files: one reply, a list of replies, or several appended by a shell loop."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lowtide.decoding import is_json_filler
from lowtide.sources.files import azure, pod_metrics, prometheus
from lowtide.sources.files.content import read_pieces, read_whole
from lowtide.sources.files.errors import PlacedError, placed, quote
from lowtide.sources.files.json_window import TOO_LARGE, JsonWindow
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.units import InputError

MAX_DEPTH = 8  # Of wrappers around a reply; Prometheus itself uses three.

# Each module has a FORMAT, `recognises(node)` and `read(node, name, draft)`.
_FORMATS = (prometheus, azure, pod_metrics)
_WRAPPERS = ("data", "result", "results", "items", "value", "values")
_SERIES_KEYS = ("values", "timestamps", "timeseries", "containers")
_NO_SERIES = (
    "this JSON holds no series of Prometheus, `az monitor metrics list` or metrics.k8s.io. "
    "Check that the query returns data."
)
_TOO_LARGE = "one series in it is too large to read. Export a shorter period, or a longer step."


def read_documents(path: Path, draft: Draft) -> ParsedFile:
    reading = _read_all(path, draft)
    if not reading.histories and len(draft.set_aside) == 1:
        # One metric alone, such as the used heap, may be all that someone has of the memory.
        with suppress(InputError):
            plain = _read_all(path, Draft(draft.name, draft.options, reads_runtimes=False))
            note = (
                f"{quote(*draft.set_aside)} is a runtime's metric. Its largest series is taken for "
                "the memory only if no file has a working set or RSS."
            )
            return replace(plain, notes=[note], exported=reading.exported, stands_in=True)
    return reading


def _read_all(path: Path, draft: Draft) -> ParsedFile:
    if is_json_filler(read_whole(path)):
        raise InputError("this JSON is mostly brackets and commas, as no export is. Check it.")
    formats: set[str] = set()
    window = JsonWindow(read_pieces(path))
    while window.has_document():
        formats.update(_read_next(window, (), draft))
    if not formats:
        raise InputError(_NO_SERIES)
    return draft.finish(" and ".join(sorted(formats)))


def _read_next(window: JsonWindow, path: tuple[str | int, ...], draft: Draft) -> Iterator[str]:
    """Read the next value whole or, if it is too large, a member at a time."""
    node, key = window.value(), path[-1] if path else None
    # Read apart from the rest of its series, a member would lose its labels.
    if isinstance(key, str) and any(one.recognises({key: node}) for one in _FORMATS):
        raise InputError(_TOO_LARGE)
    if node is not TOO_LARGE:
        yield from _read_within(node, path, draft)
    elif key in _SERIES_KEYS or len(path) >= MAX_DEPTH:
        raise InputError(_TOO_LARGE)
    else:
        for step in window.members():
            yield from _read_next(window, (*path, step), draft)


def _read_within(node: Any, path: tuple[str | int, ...], draft: Draft) -> Iterator[str]:
    """Read whatever is recognised at or below a node, and yield the names of the formats."""
    if len(path) > MAX_DEPTH or not isinstance(node, dict | list):
        return
    if isinstance(node, dict):
        if node.get("status") == "error" or node.keys() == {"error"}:
            raise InputError(f"it holds an error, not data: {quote(node.get('error'))}.")
        if module := next((one for one in _FORMATS if one.recognises(node)), None):
            names = [step for step in path if isinstance(step, str) and step not in _WRAPPERS]
            place = "at " + ("".join(f"[{step!r:.40}]" for step in path) or "the top")
            try:
                module.read(node, names[-1] if names else "", draft)
            except InputError as error:
                raise placed(place, error) from None
            except (LookupError, TypeError, AttributeError, ValueError, ArithmeticError) as error:
                reason = (
                    f"{quote(error.args[0])} is missing"
                    if isinstance(error, KeyError)
                    else "a field has the wrong form"
                )
                raise PlacedError(
                    place, f"{reason} for {module.FORMAT}. Export it again."
                ) from None
            yield module.FORMAT
            return
    for step, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield from _read_within(child, (*path, step), draft)
