"""Shows times in the viewer's zone, which the browser reports in a cookie."""

from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote
from zoneinfo import ZoneInfo

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

Handler = Callable[[HttpRequest], HttpResponse]


def viewer_time_zone(get_response: Handler) -> Handler:
    def respond(request: HttpRequest) -> HttpResponse:
        zone = None
        with suppress(KeyError, ValueError, OSError):
            zone = ZoneInfo(unquote(request.COOKIES["zone"]))
        with timezone.override(zone):
            return get_response(request)

    return respond
