"""Template tags and filters that every page has."""

import re
import time
from functools import cache
from itertools import groupby
from typing import Any
from urllib.parse import urlencode

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString

from lowtide import charts, units
from lowtide.fleet.models import Source, Workload
from lowtide.web.common.access import FILTERS, PageRequest, memberships_of
from lowtide.web.common.suggestions import suggestions_url
from lowtide.web.middleware.time_zone import offered_zones

register = template.Library()
register.filter("iso", units.iso)
register.filter("duration", units.format_duration)
register.filter("set_size", units.format_size)
register.filter("plural", units.plural)
register.filter("how_often", units.how_often)

SPARKLINE_WIDTH, SPARKLINE_HEIGHT = 160, 32
SPARKLINE_POINTS = 50  # More do not show at that width, and are halved.


@register.simple_tag(takes_context=True)
def link(context: template.RequestContext, name: str, *args: object, **query: object) -> str:
    """A page of this organization, keeping the chosen team and environment."""
    request: PageRequest = context["request"]
    parameters = urlencode(request.filters | query)
    path = reverse(name, args=[request.organization.slug, *args])
    return f"{path}?{parameters}" if parameters else path


@register.inclusion_tag("common/account_menu.html", takes_context=True)
def account_menu(context: template.RequestContext) -> dict[str, Any]:
    request: PageRequest = context["request"]
    return {
        "request": request,
        "memberships": getattr(request, "memberships", None) or memberships_of(request.user),
        "passwords": settings.PASSWORDS,
    }


@register.simple_tag
@cache
def zone_options() -> SafeString:
    return format_html_join("", "<option>{}</option>", zip(offered_zones()))


@register.filter
def size(value: float | None) -> str:
    return "–" if value is None else units.format_bytes(value)


@register.filter
def when(moment: int | None) -> SafeString | str:
    if moment is None:
        return "–"
    local = timezone.localtime(units.to_datetime(moment))
    year = "" if local.year == timezone.localtime().year else f" {local.year}"
    text = f"{local.day} {local:%b}{year}, {local:%H:%M}"
    return format_html('<time datetime="{}">{}</time>', units.iso(moment), text)


@register.filter
def code(text: str) -> SafeString:
    """Sets what is between backticks as code."""
    return SafeString(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


@register.filter
def ago(moment: int | None) -> str:
    return f"{units.format_duration(max(0, time.time() - moment))} ago" if moment else "never"


@register.inclusion_tag("common/sparkline.html")
def sparkline(peaks: list[int | None], limit: int | None = None) -> dict[str, Any]:
    """Lay out a sparkline from zero, with gaps left open, and the limit if it is close."""
    if len(peaks) > SPARKLINE_POINTS:
        pairs = (peaks[at : at + 2] for at in range(0, len(peaks), 2))
        peaks = [max(filter(None, pair), default=None) for pair in pairs]
    highest = max((peak for peak in peaks if peak is not None), default=0)
    shown_limit = limit if limit and limit <= 2 * highest else 0
    last, largest = max(len(peaks) - 1, 1), max(highest, shown_limit, 1)
    scale = charts.Scale(0, last, largest, SPARKLINE_WIDTH, SPARKLINE_HEIGHT - 3, top=2)
    line = area = ""
    for present, group in groupby(enumerate(peaks), key=lambda point: point[1] is not None):
        if present:
            run = [(scale.x(n), scale.y(peak)) for n, peak in group]
            line += (drawn := charts.path([run], 1))
            area += f"{drawn}V{SPARKLINE_HEIGHT}H{run[0][0]:.1f}Z"
    return {"line": line, "area": area, "limit_y": shown_limit and f"{scale.y(shown_limit):.1f}"}


@register.inclusion_tag("common/filters.html", takes_context=True)
def filters(context: template.RequestContext) -> dict[str, Any]:
    request: PageRequest = context["request"]
    pairs = list(Workload.of(request.organization).values_list(*FILTERS).distinct())
    choices = []
    for index, name in enumerate(FILTERS):
        if values := sorted({pair[index] for pair in pairs} - {""}):
            url = suggestions_url(request.organization, name, values)
            choices.append((name, values, request.filters.get(name), url))
    return {"choices": choices}


@register.inclusion_tag("common/stale_sources.html", takes_context=True)
def stale_sources(context: template.RequestContext) -> dict[str, Any]:
    request: PageRequest = context["request"]
    sources = Source.of(request.organization).filter(deleted=False, paused=False).order_by("name")
    return {"request": request, "sources": [one for one in sources if one.stale or one.error]}
