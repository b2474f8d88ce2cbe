"""Answers 503 while the database is locked, full or unreachable."""

import logging
import sys
from collections.abc import Callable

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults

from lowtide.api.replies import ApiError
from lowtide.config.outages import limit_lock_waits, outage

logger = logging.getLogger(__name__)

LOCK_WAIT_SECONDS = 20  # Then the 503 comes before a client or a proxy gives up.
RETRY_HEADERS = {"Retry-After": "15"}


class ExplainOutages:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response
        limit_lock_waits(LOCK_WAIT_SECONDS)

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self.get_response(request)

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _unavailable(request, error)


def server_error(request: HttpRequest) -> HttpResponse:
    """Handle errors raised in middleware, since `process_exception` sees only those of views."""
    return _unavailable(request, sys.exception()) or defaults.server_error(request)


def _unavailable(request: HttpRequest, error: BaseException | None) -> HttpResponse | None:
    if not (reason := outage(error)):
        return None
    logger.warning("%s (%s)", reason, error)
    if request.path_info.startswith("/api/"):
        return ApiError(503, reason, headers=RETRY_HEADERS).response()
    page = render_to_string("503.html", {"reason": reason})  # With no request, it reads no session.
    return HttpResponse(page, status=503, headers=RETRY_HEADERS)
