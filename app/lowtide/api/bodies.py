"""Reads a request's JSON within fixed limits, plain, gzipped or chunked."""

import gzip
import io
import zlib
from codecs import BOM_UTF8
from typing import Any

import msgspec
from django.http import HttpRequest
from ninja.parser import Parser

from lowtide.api.replies import ApiError
from lowtide.units import MIB, format_bytes

MAX_BODY_BYTES = 8 * MIB  # Holds the largest batch of samples, or a minute of 10,000 replicas.
MAX_BRACKETS = 300_000  # Two bytes of `{}` take 64 once parsed.
MAX_VALUES = 1_200_000  # Over what the largest batch of samples can hold.
MAX_FIELDS = 10_000  # In one object. Reporting each invalid field takes over a kilobyte.


class JsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        content = msgspec.json.decode(request.body.removeprefix(BOM_UTF8))
        if request.body.count(b":") > MAX_FIELDS:
            _check_fields(content)
        return content


def load_body(request: HttpRequest) -> None:
    """Make `request.body` the decoded body. Django's own takes a chunked one to be empty."""
    if request.method not in ("POST", "PUT", "PATCH"):
        return
    length = request.headers.get("Content-Length", "")
    _check_size(int(length) if length.isdecimal() else 0)
    chunked = not length and request.META.get("wsgi.input_terminated")
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding not in ("", "identity", "gzip"):
        raise ApiError(415, "Send the body plain, or with `Content-Encoding: gzip`.")
    try:
        body = (request.META["wsgi.input"] if chunked else request).read(MAX_BODY_BYTES + 1)
        _check_size(len(body))
        if encoding == "gzip":
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
            _check_size(len(body))
    except (OSError, EOFError, zlib.error):
        raise ApiError(400, "The body is cut short, or not encoded as its headers say.") from None
    if body.count(b"{") + body.count(b"[") > MAX_BRACKETS:
        raise ApiError(
            413, f"A body can hold {MAX_BRACKETS:,} objects and lists. Send it in parts."
        )
    if body.count(b",") > MAX_VALUES:
        raise ApiError(413, f"A body can hold {MAX_VALUES:,} values. Send it in parts.")
    request._body = body  # Django has no public way to replace a body, and Ninja reads it.


def _check_fields(content: object) -> None:
    waiting: list[Any] = [[content]]
    while waiting:
        items = waiting.pop()
        if type(items) is dict:
            if len(items) > MAX_FIELDS:
                raise ApiError(413, f"An object can hold {MAX_FIELDS:,} fields.")
            items = items.values()
        waiting += [one for one in items if type(one) is dict or type(one) is list]


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        limit = format_bytes(MAX_BODY_BYTES)
        raise ApiError(413, f"A body can be {limit}, also once unzipped. Send it in parts.")
