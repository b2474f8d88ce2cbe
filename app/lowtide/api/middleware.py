"""Accepts variant spellings of API paths, and returns Django's own errors in the API's format."""

from collections.abc import Callable
from http import HTTPStatus

from django.http import HttpRequest, HttpResponse

from lowtide.api.replies import ApiError

ROOT = "/api/v1/"
GRAFANA_PATH = "/api/annotations"  # So that a script's Grafana URL can simply be Lowtide's.
_MESSAGES = {
    404: f"There is no such route. {ROOT}openapi.json lists them.",
    405: "This route does not take that method. The Allow header lists those that it does.",
    500: "Lowtide failed, and has logged why.",
}

View = Callable[[HttpRequest], HttpResponse]


def api_conventions(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/"):
            return get_response(request)
        if "%00" in request.get_full_path():
            return ApiError(400, "The address holds a NUL character.").response()
        if request.path_info.startswith(GRAFANA_PATH):
            request.path_info = f"{ROOT}grafana{request.path_info}"
        if request.path_info != ROOT:
            request.path_info = request.path_info.removesuffix("/")
        response = get_response(request)
        status = response.status_code
        if status >= 400 and response.get("Content-Type") != "application/json":
            message = _MESSAGES.get(status, f"{HTTPStatus(status).phrase}.")
            response.content = ApiError(status, message).response().content
            response["Content-Type"] = "application/json"
            response["Content-Length"] = len(response.content)
        response["Cache-Control"] = "no-store"
        return response

    return middleware
