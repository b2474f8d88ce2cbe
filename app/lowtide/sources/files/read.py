"""Reads exported files into histories."""

import gzip
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import file_digest
from itertools import chain
from pathlib import Path
from tempfile import NamedTemporaryFile

from lowtide.sources.files.errors import PlacedError, UnclearError
from lowtide.sources.files.formats import read_by_format
from lowtide.sources.files.load import with_total_traffic
from lowtide.sources.files.merge import merge_histories
from lowtide.sources.files.options import NO_OPTIONS, FileOptions
from lowtide.sources.files.overlap import are_other_environments, disagree, scoped, spare_scopes
from lowtide.sources.files.parsed_file import Draft, ParsedFile
from lowtide.sources.files.runtimes import join_runtimes
from lowtide.types import MEASURES, History, Span, WorkloadKey
from lowtide.units import InputError


def read_files(paths: Iterable[Path | str], options: FileOptions = NO_OPTIONS) -> list[History]:
    return merge([read_file(path, options) for path in paths])


def merge(readings: Sequence[ParsedFile]) -> list[History]:
    """The files' workloads together. One file may hold the limits or the heap for another.

    What is said of runtime metrics is added to the notes of the first file that has any.
    """
    proper = [one for one in readings if not one.stands_in]
    exported = [series for one in readings for series in one.exported]
    has_memory = any(history.has_any(MEASURES) for one in proper for history in one.histories)
    if not has_memory and len({series.name for series in exported}) <= 1:
        proper = list(readings)
    histories = merge_histories(_kept_apart(proper))
    measured = [with_total_traffic(one) for one in histories if one.has_any(MEASURES)]
    if (histories or exported) and not measured:
        raise InputError("The files hold no memory samples. Add an export of the memory in use.")
    if has_memory and exported:
        measured, notes = join_runtimes(measured, exported)
        next(one for one in readings if one.exported).notes.extend(notes)
    return measured


def _kept_apart(readings: Sequence[ParsedFile]) -> list[History]:
    """A file that contradicts an earlier one is of other workloads, and gets a scope of its own."""
    earlier: defaultdict[WorkloadKey, list[tuple[str, History]]] = defaultdict(list)
    for reading in readings:
        for scope in chain([""], spare_scopes(reading.name)):
            placed = scoped(reading.histories, scope)
            if not any(
                disagree(old, new) or are_other_environments(name, reading.name)
                for own, new in zip(reading.histories, placed, strict=True)
                if not own.key.scope
                for name, old in earlier.get(new.key, ())
            ):
                break
        if scope:
            reading.notes.append(
                "An earlier file has a workload of the same name that does not fit this one, so"
                f" this goes under the scope “{scope}”."
            )
        for history in placed:
            earlier[history.key].append((reading.name, history))
    return [history for own in earlier.values() for _, history in own]


def read_file(
    path: Path | str, options: FileOptions = NO_OPTIONS, *, name: str | None = None
) -> ParsedFile:
    """Read all of a file, or raise InputError. `name` is the file's name in messages."""
    path = Path(path)
    name = shown_name(name or path.name)
    try:
        if path.is_fifo():  # Tables are read more than once.
            with path.open("rb") as pipe, NamedTemporaryFile() as copy:
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                reading = _read(Path(copy.name), Draft(name, options))
        else:
            reading = _read(path, Draft(name, options))
        if not (reading.histories or reading.exported):
            raise InputError(
                " ".join(
                    [
                        "it holds no memory samples. Check the export's query and time range.",
                        *reading.notes,
                    ]
                )
            )
    except UnclearError as error:
        raise UnclearError(f"{name}: {error}", error.option, error.choices) from None
    except InputError as error:
        raise InputError(
            f"{name}{',' if isinstance(error, PlacedError) else ':'} {error}"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name}: the gzip data is damaged or cut short. Copy it again.") from None
    except OSError as error:
        raise InputError(f"{name}: it cannot be read ({error.strerror}).") from None
    if options.limit_bytes is not None:
        _fill_limits(reading, options.limit_bytes)
    return reading


def shown_name(name: str) -> str:
    return "".join(filter(str.isprintable, name))


def _read(path: Path, draft: Draft) -> ParsedFile:
    with path.open("rb") as file:
        return replace(read_by_format(path, draft), digest=file_digest(file, "sha256").hexdigest())


def _fill_limits(reading: ParsedFile, limit: int) -> None:
    """Give the limit to every replica, for the times when the file gives none."""
    kept = False
    for history in reading.histories:
        kept |= any(span.limit_bytes not in (None, 0, limit) for span in history.spans)
        known = [span._replace(limit_bytes=span.limit_bytes or limit) for span in history.spans]
        firsts = {span.replica: span.start for span in reversed(known)}
        for one in (one for one in history.series if one.metric in MEASURES):
            start, end = int(one.times[0]), int(one.times[-1])
            if start < firsts.get(one.replica, end + 1):
                known.append(Span(one.replica, start, firsts.get(one.replica, end + 1) - 1, limit))
        history.spans = merge_histories([replace(history, spans=known)])[0].spans
    if kept:
        reading.notes.append("The file's own limits were kept; --limit only fills in for none.")
