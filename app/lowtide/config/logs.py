"""Log lines, plain or as JSON, with secrets taken out."""

import json
import logging
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from lowtide.config.outages import outage

REDACTED = "[redacted]"
SHORTEST_SECRET = 8  # Redacting a shorter secret, such as "lowtide", would hide ordinary words.
_SECRET_SHAPES = re.compile(
    r"""
      (?<=://)[^/\s]+(?=@)                  # A URL's user and password.
    | (?<=\S\?)[\w.%\[\]-]+=[^\s'"]*        # Its query.
    | (?<=/)(?![\w.-]*\.py\b)[\w:.=%-]{24,} # The token in a link that signs in, invites or shares.
    | (?<=Bearer\ )[^\s'"]+
    """,
    re.VERBOSE,
)


class PlainFormatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")
        self._secrets = [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]

    def format(self, record: logging.LogRecord) -> str:
        return self.redact(super().format(_brief_if_outage(record)))

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, REDACTED)
        return _SECRET_SHAPES.sub(REDACTED, text)


class JsonFormatter(PlainFormatter):
    def format(self, record: logging.LogRecord) -> str:
        record = _brief_if_outage(record)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": self.redact(record.getMessage()),
            "pid": record.process,
        }
        if status := getattr(record, "status_code", None):  # Django's, for a failed request.
            line["status"] = status
        if record.exc_info:
            line["exception"] = self.redact(self.formatException(record.exc_info))
        return json.dumps(line)


def _brief_if_outage(record: logging.LogRecord) -> logging.LogRecord:
    """Drop an outage's traceback: it adds nothing, and the log may be on the full disk."""
    if not (record.exc_info and (reason := outage(record.exc_info[1]))):
        return record
    first_line = record.getMessage().partition("\n")[0]
    brief = {"msg": f"{first_line}. {reason}", "args": None, "exc_info": None, "exc_text": None}
    return logging.makeLogRecord(vars(record) | brief)
