"""The port that the web server last used, so that other commands can link to its pages."""

from contextlib import suppress
from pathlib import Path

DEFAULT_PORT = 8000
_FILE = "serve-port"


def save_port(data_folder: Path, port: int) -> None:
    with suppress(OSError):  # Only links depend on it, so a full disk must not stop the server.
        (data_folder / _FILE).write_text(str(port))


def last_port(data_folder: Path) -> int:
    try:
        return int((data_folder / _FILE).read_text())
    except (OSError, ValueError):
        return DEFAULT_PORT
