"""Celery's broker where there is no Redis: a folder for each queue, and a file for each message.

kombu's own filesystem transport lets a worker read a message that is half written, which stops
the worker. The underscored methods are those that kombu asks every transport to supply.
"""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from django.conf import settings
from kombu.transport import virtual


class Channel(virtual.Channel):
    def _put(self, queue: str, message: dict[str, Any], **_: Any) -> None:
        draft = _folder(queue) / f"{time.time_ns()}-{os.getpid()}.draft"
        try:
            draft.write_text(json.dumps(message))
            draft.rename(draft.with_suffix(".json"))
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> Any:
        for path in sorted(_folder(queue).glob("*.json")):
            # The worker that deletes the file owns it. A damaged message is dropped, and resent.
            with suppress(FileNotFoundError, ValueError):
                message = path.read_bytes()
                path.unlink()
                return json.loads(message)
        raise Empty


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "folder"


def _folder(queue: str) -> Path:
    folder = settings.DATA_DIR / "broker" / queue
    folder.mkdir(parents=True, exist_ok=True)
    return folder
