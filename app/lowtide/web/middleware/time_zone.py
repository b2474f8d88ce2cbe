"""Shows times in the viewer's zone, which the browser reports in a cookie."""

from collections.abc import Callable
from functools import cache
from importlib.resources import files
from urllib.parse import unquote

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

Handler = Callable[[HttpRequest], HttpResponse]


def viewer_time_zone(get_response: Handler) -> Handler:
    def respond(request: HttpRequest) -> HttpResponse:
        zone = unquote(request.COOKIES.get("zone", ""))
        with timezone.override(zone if zone in _known_zones() else None):
            return get_response(request)

    return respond


@cache
def offered_zones() -> list[str]:
    """Every place's zone under today's name, and UTC."""
    lines = files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines()
    return ["UTC", *sorted(line.split("\t")[2] for line in lines if not line.startswith("#"))]


@cache
def _known_zones() -> frozenset[str]:
    """Old names too: browsers still report Asia/Calcutta."""
    return frozenset(files("tzdata").joinpath("zones").read_text("utf-8").split()) - {"Factory"}
