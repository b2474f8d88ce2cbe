"""JSON files: one reply, a list of replies, or several appended by a shell loop."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lowtide.decoding import is_json_filler
from lowtide.sources.files import azure, pod_metrics, prometheus
from lowtide.sources.files.content import decode, read_whole
from lowtide.sources.files.errors import PlacedError, placed, quote
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.units import MIB, InputError

MAX_DEPTH = 8  # Of wrappers around a reply; Prometheus itself uses three.

# Each module has a FORMAT, `recognises(node)` and `read(node, name, draft)`.
_FORMATS = (prometheus, azure, pod_metrics)
_WRAPPERS = ("data", "result", "results", "items", "value", "values")
_MARKS = ('"metric"', '"values"', '"timeseries"', '"containers"')  # Each of them has one.
_NO_SERIES = (
    "this JSON holds no series of Prometheus, `az monitor metrics list` or metrics.k8s.io. "
    "Check that the query returns data."
)
_BETWEEN = re.compile(r"(?:\s|```\w*)*")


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
    formats: set[str] = set()
    for document in _parse(_text_worth_parsing(path)):
        formats.update(_read_within(document, (), draft))
    if not formats:
        raise InputError(_NO_SERIES)
    return draft.finish(" and ".join(sorted(formats)))


def _text_worth_parsing(path: Path) -> str:
    content = read_whole(path)
    if is_json_filler(content):
        raise InputError("this JSON is mostly brackets and commas, as no export is. Check it.")
    text = decode(content)
    if len(text) > MIB and not any(mark in text for mark in _MARKS):
        raise InputError(_NO_SERIES)
    return text


def _parse(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while (gap := _BETWEEN.match(text, position)) and gap.end() < len(text):
        try:
            document, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            found = quote(text[error.pos : error.pos + 20]) if error.pos < len(text) else "its end"
            raise PlacedError(
                f"line {error.lineno}", f"the JSON breaks off at {found}. Export it again."
            ) from None
        except (RecursionError, ValueError):
            raise InputError("the JSON nests too deeply, or holds an endless number.") from None
        yield document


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
