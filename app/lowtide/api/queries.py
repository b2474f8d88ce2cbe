"""Refuses a misspelt or repeated filter. Ninja would drop it, and answer another question."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from pydantic import BaseModel

from lowtide.units import InputError

View = Callable[..., HttpResponse]


def with_strict_query(view: View) -> View:
    @wraps(view)
    def respond(request: HttpRequest, **arguments: Any) -> HttpResponse:
        # Webhooks and Grafana's clients add parameters of their own.
        if request.method == "GET" and not request.path_info.startswith("/api/v1/grafana/"):
            _check(request, arguments)
        return view(request, **arguments)

    return respond


def _check(request: HttpRequest, arguments: dict[str, Any]) -> None:
    assert request.resolver_match
    known: list[str] = []
    for name, value in arguments.items():
        if name not in request.resolver_match.kwargs:
            known += type(value).model_fields if isinstance(value, BaseModel) else [name]
    for name, values in request.GET.lists():
        if name not in known:
            takes = ", ".join(known) or "none"
            raise InputError(f"There is no parameter {name[:60]!r}. This route takes {takes}.")
        if len(set(values)) > 1:
            raise InputError(f"{name} takes one value. Make a request for each.")
