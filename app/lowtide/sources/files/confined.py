"""Reads an upload in a process of its own, so that no file can exhaust a web worker.

A small file can be costly: parsed, JSON takes up to thirty times its size.
"""

import gzip
import os
import pickle
import resource
import subprocess
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from lowtide.sources.files.content import open_bytes
from lowtide.sources.files.errors import PlacedError, UnclearError
from lowtide.units import MIB, InputError, format_bytes

MAX_UNPACKED_BYTES = 256 * MIB  # About four million rows of the plain CSV.
MAX_MEMORY_BYTES = 512 * MIB  # Two web processes, each with a reader, fit a 2 GiB container.
MAX_SECONDS = 120
# Thread pools and jemalloc reserve much that they never touch, which counts against the cap.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "LD_PRELOAD": ""}
_ADVICE = "Split it into several files."

Result = TypeVar("Result")
_one_at_a_time = threading.Lock()


def read_confined(read: Callable[[Path], Result], path: Path) -> Result:
    """Call `read(path)` in a subprocess. `read` is pickled, so it cannot be a closure."""
    with _one_at_a_time:
        _check_unpacked_size(path)
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__],
                input=pickle.dumps((read, path)),
                stdout=subprocess.PIPE,
                env=os.environ | _ENVIRONMENT,
                timeout=MAX_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"The file takes over {MAX_SECONDS} s to read. {_ADVICE}") from None
    result: Result | InputError = pickle.loads(done.stdout)
    if isinstance(result, InputError):
        raise result
    return result


def _check_unpacked_size(path: Path) -> None:
    # The reader reports a damaged file more clearly.
    with suppress(gzip.BadGzipFile, EOFError, zlib.error), open_bytes(path) as file:
        file.seek(MAX_UNPACKED_BYTES)
        if file.read(1):
            most = format_bytes(MAX_UNPACKED_BYTES)
            raise InputError(f"The file holds more than {most} unpacked. {_ADVICE}")


def _answer() -> bytes:
    read, path = pickle.load(sys.stdin.buffer)
    with suppress(ValueError):  # A lower cap is in force already.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with suppress(MemoryError):
        try:
            return pickle.dumps(read(path))
        except InputError as error:
            whole = isinstance(error, PlacedError | UnclearError)
            return pickle.dumps(error if whole else InputError(str(error)))
    most = format_bytes(MAX_MEMORY_BYTES)
    return pickle.dumps(InputError(f"The file needs over {most} of memory to read. {_ADVICE}"))


if __name__ == "__main__":
    sys.stdout.buffer.write(_answer())
