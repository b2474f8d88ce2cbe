"""The liveness, readiness and metrics endpoints."""

import logging
from collections.abc import Callable

from django.conf import settings
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lowtide.accounts.models import Organization
from lowtide.config.outages import AWAY, outage
from lowtide.web.health.disk_space import check_disk_space
from lowtide.web.health.metrics import StoredMetrics
from lowtide.web.middleware.outages import RETRY_HEADERS

logger = logging.getLogger(__name__)

View = Callable[[HttpRequest], HttpResponse]


def healthz(request: HttpRequest) -> HttpResponse:
    """Skip the database: restarting this process would not fix a database outage."""
    return _text("ok")


def readyz(request: HttpRequest) -> HttpResponse:
    """Skip the broker: pages request jobs through the database."""
    try:
        Organization.objects.exists()
        check_disk_space()
    except (DatabaseError, OSError) as error:
        logger.warning("Not ready: %s", error)
        return HttpResponse(f"{outage(error) or AWAY}\n", "text/plain", 503, headers=RETRY_HEADERS)
    return _text("ok")


def metrics(request: HttpRequest) -> HttpResponse:
    if not settings.METRICS_TOKEN:
        return _text("Metrics are off. Set LOWTIDE_METRICS_TOKEN to turn them on.", 404)
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not constant_time_compare(token, settings.METRICS_TOKEN):
        refusal = _text("Send LOWTIDE_METRICS_TOKEN as a bearer token.", 401)
        refusal["WWW-Authenticate"] = "Bearer"
        return refusal
    return HttpResponse(generate_latest(StoredMetrics()), CONTENT_TYPE_LATEST)


urlpatterns = [path(view.__name__, view, name=view.__name__) for view in (healthz, readyz, metrics)]


def answer_probes(get_response: View) -> View:
    """Answer probes first, since later middleware refuses plain HTTP to a pod's IP."""
    views = {f"/{route.pattern}": route.callback for route in urlpatterns}
    return lambda request: views.get(request.path_info, get_response)(request)


def _text(line: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{line}\n", "text/plain", status)
