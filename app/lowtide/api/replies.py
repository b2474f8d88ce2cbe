"""The shapes that every route shares: a reply, a page of a list, and an error."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

import msgspec
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel, Field

DEFAULT_PAGE, LARGEST_PAGE = 1000, 10_000
CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    415: "unsupported_encoding",
    422: "invalid",
    429: "rate_limited",
    500: "server_error",
    503: "unavailable",
}
Item = TypeVar("Item")


def reply(content: object, status: int = 200) -> HttpResponse:
    """Dataclasses go straight to JSON: Ninja would first validate every row again."""
    return HttpResponse(msgspec.json.encode(content), "application/json", status)


@dataclass(slots=True)
class Page(Generic[Item]):
    items: Sequence[Item]
    total: Annotated[int, Field(description="On all pages together.")]
    next: Annotated[str | None, Field(description="The next page's URL; null on the last.")]


class Paging(BaseModel):
    limit: int = Field(DEFAULT_PAGE, ge=1, le=LARGEST_PAGE, description="Items on a page.")
    offset: int = Field(0, ge=0, le=2**31, description="Items to skip.")

    @property
    def rows(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def page(self, request: HttpRequest, items: Sequence[object], total: int) -> HttpResponse:
        query = request.GET.copy()
        query["offset"] = str(self.rows.stop)
        following = f"{settings.SITE_URL}{request.path}?{query.urlencode()}"
        return reply(Page(items, total, following if self.rows.stop < total else None))


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str = "", headers: dict[str, str] | None = None
    ) -> None:
        self.status, self.message, self.headers = status, message, headers or {}
        self.code = code or CODES.get(status, "error")

    def response(self) -> HttpResponse:
        response = reply({"error": {"code": self.code, "message": self.message}}, self.status)
        for name, value in self.headers.items():
            response[name] = value
        return response
