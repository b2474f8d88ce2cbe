"""Checks made before a request's body is read: client address, scheme, host and size."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from lowtide.api.replies import ApiError
from lowtide.units import format_bytes

Handler = Callable[[HttpRequest], HttpResponse]


def behind_proxies(get_response: Handler) -> Handler:
    """Makes REMOTE_ADDR and the scheme the client's own, for all that follows."""

    def respond(request: HttpRequest) -> HttpResponse:
        # Lowtide speaks no TLS itself, so an https address means that something in front does.
        scheme = "https" if settings.HTTPS else "http"
        if count := settings.PROXY_COUNT:
            # Each proxy appends its peer. All further left is the client's own claim.
            hop = request.headers.get("X-Forwarded-For", "").split(",")[-count:][0].strip()
            with suppress(ValueError):
                if hop.startswith("[") or hop.count(":") == 1:  # Some gateways add the port.
                    hop = urlsplit(f"//{hop}").hostname or ""
                request.META["REMOTE_ADDR"] = str(ip_address(hop.partition("%")[0]))
            told = request.headers.get("X-Forwarded-Proto", "").split(",")[0].strip().lower()
            scheme = told if told in ("http", "https") else scheme
        request.META["wsgi.url_scheme"] = scheme
        return get_response(request)

    return respond


def known_hosts(get_response: Handler) -> Handler:
    """Admits internal names to the API, and says why any other Host is refused.

    Pages do not answer on them: `lowtide.tools.svc.evil.example` may be anybody's, and a page can
    put its Host in a password reset link.
    """

    def respond(request: HttpRequest) -> HttpResponse:
        host, is_api = request.META.get("HTTP_HOST", ""), request.path_info.startswith("/api/")
        is_internal = is_api and _is_internal(host)
        try:
            request.get_host()
        except DisallowedHost:
            if not is_internal:
                return _unknown_host(host, as_json=is_api)
            request.META["HTTP_HOST"] = urlsplit(settings.SITE_URL).netloc
        # A mesh's sidecar reports plain HTTP. An ingress does too, but also names its client.
        if is_internal and settings.HTTPS and "HTTP_X_FORWARDED_FOR" not in request.META:
            request.META["wsgi.url_scheme"] = "https"
        return get_response(request)

    return respond


def _is_internal(host: str) -> bool:
    """A name with no dot, as in Compose; the Service's, in any cluster domain; or an address."""
    try:
        name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
        service = settings.SERVICE_NAME
        if service and (name == service or f"{name}.".startswith(f"{service}.svc.")):
            return True
        return bool(name) and ("." not in name or bool(ip_address(name)))
    except ValueError:
        return False


def _unknown_host(host: str, *, as_json: bool) -> HttpResponse:
    message = (
        f"Lowtide does not answer to the host name {host[:100]!r} here. Use the address in "
        "LOWTIDE_SITE_URL, or add the name to LOWTIDE_ALLOWED_HOSTS (in the Helm chart, siteUrl "
        "and allowedHosts)."
    )
    if as_json:
        response = ApiError(400, message, "unknown_host").response()
    else:
        response = HttpResponse(f"{message}\n", "text/plain; charset=utf-8", 400)
    response["X-Content-Type-Options"] = "nosniff"
    return response


def limit_bodies(get_response: Handler) -> Handler:
    """The CSRF check would otherwise spool a stranger's upload to disk, whatever its size."""

    def respond(request: HttpRequest) -> HttpResponse:
        length = 0
        with suppress(ValueError):  # Django reads no body without a length.
            length = int(request.META.get("CONTENT_LENGTH", ""))
        # The API has lower limits, and checks its token before it reads.
        if length <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE or request.path_info.startswith("/api/"):
            return get_response(request)
        if length > settings.MAX_UPLOAD_BYTES:
            most = format_bytes(settings.MAX_UPLOAD_BYTES)
            reason = f"An upload can hold {most}. Gzip the file, or split it."
        elif request.user.is_authenticated:
            return get_response(request)
        else:
            reason = "Sign in before you send this much."
        return render(request, "413.html", {"reason": reason}, status=413)

    return respond
