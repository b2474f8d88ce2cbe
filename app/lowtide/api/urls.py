"""The API: its routes, its errors and its description."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.urls import path
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from lowtide.api import (
    annotations,
    canaries,
    comparisons,
    deletion,
    findings,
    fleet,
    grafana,
    metrics,
    reclaim,
    relay,
    rollouts,
    samples,
    series,
    webhooks,
    workloads,
)
from lowtide.api.access import BearerToken
from lowtide.api.bodies import JsonParser
from lowtide.api.queries import with_strict_query
from lowtide.api.replies import CODES, ApiError
from lowtide.api.scopes import Scope
from lowtide.units import InputError

DESCRIPTION = """\
Container memory: findings, verdicts on changes, and what can be reclaimed.

- Send `Authorization: Bearer TOKEN`. A token belongs to one organization.
- Sizes are bytes, and what is unknown is null.
- Times are returned as ISO 8601 in UTC, and taken as ISO 8601 or epoch seconds.
- A workload is named by its id or its name, such as `api` or `shop/api`.
- A list is `{"items", "total", "next"}`, and takes `limit` and `offset`.
- An error is `{"error": {"code", "message"}}`.
- An unknown field or filter is refused.
- A body is JSON of up to 8 MiB, and may be gzipped.
"""
MAX_FAULTS = 3  # Named in one message.
_PLAINER = {  # By the type of pydantic's fault.
    "extra_forbidden": "There is no such field",
    "model_type": "It must be a JSON object",
}
_CODES = [
    *CODES.values(),
    "unknown_workload",
    "ambiguous_workload",
    "range_too_large",
    "unknown_host",
]
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {
                "code": {"type": "string", "examples": _CODES},
                "message": {"type": "string"},
            },
        }
    },
}
_REFUSALS = {
    "401": "The token is missing, unknown or expired.",
    "403": "The token lacks the scope.",
    "422": "A value cannot be used.",
    "429": "Too many requests. Retry-After says how long to wait.",
    "4XX": "Any other refusal.",
    "503": "The database is locked, full or away. Retry-After says how long to wait.",
}


class _Description(OpenAPISchema):
    def operation_details(self, operation: Operation) -> dict[str, Any]:
        details = super().operation_details(operation)
        (gate,) = operation.auth_callbacks
        assert isinstance(gate, BearerToken)
        details["description"] += f"\n\nNeeds the scope `{gate.scope}`."
        self.schemas["Error"] = _ERROR
        content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
        for status, meaning in _REFUSALS.items():
            details["responses"][status] = {"description": meaning, "content": content}
        details["responses"]["414"] = {"description": "The web server's own, so it is not JSON."}
        return details


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **_: Any) -> OpenAPISchema:
        return _Description(self, self.get_root_path({}))


api = _Api(
    title="Lowtide",
    version="1",
    description=DESCRIPTION,
    urls_namespace="api",
    docs_url=None,  # Its page would load scripts from another host.
    auth=BearerToken(Scope.READ),
    parser=JsonParser(),
)
api.add_decorator(with_strict_query)
# A workload's name may hold slashes, so the routes below a workload come before its own.
RESOURCES = series, reclaim, workloads, findings, annotations, comparisons, canaries, samples
for module in (*RESOURCES, fleet, metrics, rollouts, deletion, relay, grafana, webhooks):
    api.add_router("", module.router)


def _refuse(request: HttpRequest, error: Any) -> HttpResponse:
    match error:
        case ValidationError():
            faults = dict.fromkeys(map(_fault, error.errors[:MAX_FAULTS]))
            error = ApiError(422, " ".join(faults))
        case InputError():
            error = ApiError(422, str(error))
        case Http404():
            error = ApiError(404, "There is nothing with that id.")
        case HttpError(__cause__=ApiError() as cause):
            error = cause
        case HttpError():  # Ninja's, when the parser fails.
            error = ApiError(400, f"The body is not valid JSON: {error.__cause__}.")
    response: HttpResponse = error.response()
    return response


def _fault(fault: dict[str, Any]) -> str:
    """Such as "workloads.0.name: Field required." Ninja leads with the argument's name."""
    source, *place = fault["loc"]
    if place[0] in ("body", "filters", "query"):
        place = place[1:]
    where = ".".join(str(part)[:60] for part in place) or f"The {source}"
    what = _PLAINER.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    return f"{where}: {what.rstrip('.')}."


for kind in (ApiError, ValidationError, InputError, Http404, HttpError):
    api.add_exception_handler(kind, _refuse)

urlpatterns = [path("api/v1/", api.urls)]
