"""HTTP to places that users name: through the address guard, and bounded in size and time.

Every failure to get a reply is a SourceError. What a status code means is left to the caller.
"""

import ssl
import tempfile
import time
import zlib
from collections.abc import Iterable
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any

import httpcore
import httpx

from lowtide.decoding import is_json_filler
from lowtide.sources.base import Access, SourceError
from lowtide.sources.guard import Resolver, parse_url, resolve
from lowtide.sources.network import GuardedNetwork, ProxiedNetwork, deadline, seconds_left
from lowtide.sources.proxy import Route, refusal, route_to
from lowtide.units import HOUR, MIB, format_bytes

MAX_REPLY_BYTES = 64 * MIB  # Parsed, JSON takes several times its size.
MAX_SECONDS = 130  # A little over the two minutes that Prometheus gives a query.
MAX_REDIRECTS = 5


class ReplyTooLargeError(SourceError):
    """Asking for less at a time may help."""


class ReplyTooSlowError(SourceError):
    """The server took the connection, but did not finish its reply in time."""


def guarded_client(
    access: Access,
    *,
    ssl_context: ssl.SSLContext | None = None,
    max_bytes: int = MAX_REPLY_BYTES,
    max_seconds: float = MAX_SECONDS,
    direct: bool = False,
    **options: Any,
) -> httpx.Client:
    """`direct` passes over the outbound proxy. `options` are httpx's: base_url, headers, auth."""
    transport = GuardedTransport(
        access, ssl_context=ssl_context, max_bytes=max_bytes, max_seconds=max_seconds, direct=direct
    )
    return httpx.Client(transport=transport, trust_env=False, **options)


def tls_context(ca_certificate: str = "", client_certificate: str = "") -> ssl.SSLContext:
    """Trust only the given PEM certificates or, without any, the public authorities."""
    try:
        context = (
            ssl.create_default_context(cadata=ca_certificate)
            if ca_certificate
            else httpx.create_ssl_context()
        )
    except (ssl.SSLError, ValueError, TypeError):
        message = "The CA certificate must be PEM text, starting -----BEGIN CERTIFICATE-----."
        raise SourceError(message, retry=False) from None
    if client_certificate:
        load_client_certificate(context, client_certificate)
    return context


def load_client_certificate(context: ssl.SSLContext, pem: str) -> None:
    # The ssl module reads keys only from files. This one is private, and gone at once.
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            message = "The client certificate and key must be a matching PEM pair, not encrypted."
            raise SourceError(message, retry=False) from None


def retry_after(response: httpx.Response) -> int | None:
    """The seconds that a reply asks us to wait, up to an hour."""
    text = response.headers.get("Retry-After", "")
    try:
        wait = (
            int(text) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return None
    return round(min(max(wait, 0), HOUR))


class GuardedTransport(httpx.BaseTransport):
    """Reads each reply whole, and follows redirects only within one origin.

    So no header, body or client certificate reaches a server that the user did not name.
    `max_seconds` covers the whole exchange, and takes the place of httpx's timeouts.
    """

    def __init__(
        self,
        access: Access,
        *,
        ssl_context: ssl.SSLContext | None = None,
        max_bytes: int = MAX_REPLY_BYTES,
        max_seconds: float = MAX_SECONDS,
        direct: bool = False,
        resolver: Resolver = resolve,
        network: httpcore.NetworkBackend | None = None,
    ) -> None:
        self._max_bytes = max_bytes
        self._max_seconds = max_seconds
        self._access, self._direct, self._resolver = access, direct, resolver
        self._ssl_context = ssl_context or tls_context()
        self._network = network or httpcore.SyncBackend()
        self._pools: dict[str, tuple[httpcore.ConnectionPool, Route | None]] = {}  # By origin.

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        deadline.set(min(time.monotonic() + self._max_seconds, self._access.deadline))
        request.headers["Accept-Encoding"] = "gzip"
        url = parse_url(request.url)
        for _ in range(MAX_REDIRECTS + 1):
            try:
                response = self._exchange(request, url)
            except _FAILURES as error:
                raise self._explain(error, url) from None
            if not response.has_redirect_location:
                return response
            url = _redirected(url, response.headers["Location"])
        raise SourceError(f"{_origin(url)} redirects in a loop. Check the URL.", retry=False)

    def close(self) -> None:
        for pool, _ in self._pools.values():
            pool.close()

    def _pool_for(self, url: httpx.URL) -> tuple[httpcore.ConnectionPool, Route | None]:
        if known := self._pools.get(_origin(url)):
            return known
        route = None if self._direct else route_to(url, self._access, self._resolver)
        # The proxy is the operator's choice, so its own address may be private.
        access = replace(self._access, private_addresses=True) if route else self._access
        network = GuardedNetwork(access, self._resolver, self._network)
        pool = httpcore.ConnectionPool(
            ssl_context=self._ssl_context,
            max_connections=None,
            keepalive_expiry=5,
            network_backend=ProxiedNetwork(url, route, network) if route else network,
        )
        return self._pools.setdefault(_origin(url), (pool, route))

    def _exchange(self, request: httpx.Request, url: httpx.URL) -> httpx.Response:
        seconds_left()
        pool, route = self._pool_for(url)
        target, headers = url.raw_path, request.headers.copy()
        if route and url.scheme == "http":
            # The proxy tries no second address, and more proxies have IPv4 than IPv6.
            host = min(route.hosts, key=lambda one: ":" in one)
            target = b"http://" + url.copy_with(host=host).netloc + target
            headers.update(route.headers)
        with pool.stream(
            request.method,
            httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=target),
            headers=headers.raw,
            content=request.read(),
            extensions={"sni_hostname": request.extensions.get("sni_hostname")},
        ) as reply:
            if route and reply.status == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
                raise refusal(reply.status, route, url)
            headers = httpx.Headers(reply.headers)
            body = self._read(reply.iter_stream())
        # Dropping the header keeps httpx from unpacking, without a bound, what we did not ask for.
        if headers.pop("Content-Encoding", "").lower() == "gzip":
            body = self._read([zlib.decompressobj(wbits=31).decompress(body, self._max_bytes + 1)])
        if is_json_filler(body):
            message = f"The reply from {_origin(url)} is mostly brackets and commas. Check the URL."
            raise SourceError(message, retry=False)
        for framing in ("Content-Length", "Transfer-Encoding"):
            headers.pop(framing, None)
        return httpx.Response(reply.status, headers=headers, content=body)

    def _read(self, chunks: Iterable[bytes]) -> bytes:
        body = bytearray()
        for chunk in chunks:
            if len(body) + len(chunk) > self._max_bytes:
                limit = format_bytes(self._max_bytes)
                raise ReplyTooLargeError(f"The reply is over the limit of {limit}.", retry=False)
            body += chunk
        return bytes(body)

    def _explain(self, error: Exception, url: httpx.URL) -> SourceError:
        """Turn a network error into advice, without quoting it: it may contain headers."""
        origin = _origin(url)
        cause = error.args[0] if error.args else None
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = getattr(cause, "verify_message", "unknown issuer").rstrip(".")
            fix = "Give its CA certificate, and use the name that it was issued for."
            message = f"The certificate of {origin} is not trusted: {reason}. {fix}"
            return SourceError(message, retry=False)
        if isinstance(cause, ssl.SSLError):
            fix = "Check whether it speaks plain http://, or wants a client certificate."
            return SourceError(f"TLS with {origin} failed. {fix}", retry=True)
        if isinstance(error, httpcore.ConnectError | httpcore.ConnectTimeout):
            fix = "Check the host and port, and that no firewall is in the way."
            return SourceError(f"Could not connect to {origin}. {fix}", retry=True)
        if isinstance(error, httpcore.TimeoutException):
            limit = (
                f"within {self._max_seconds:g} seconds" if self._access.seconds(1) else "in time"
            )
            message = f"{origin} did not answer {limit}."
            return ReplyTooSlowError(f"{message} Check its load.", retry=True)
        if isinstance(error, httpcore.LocalProtocolError):
            message = "A token or header holds a line break or another character that HTTP forbids."
            return SourceError(f"{message} Enter it again.", retry=False)
        fix = "If this lasts, check the port, and http:// against https://."
        return SourceError(f"The reply from {origin} broke off or was not HTTP. {fix}", retry=True)


_FAILURES = (httpcore.NetworkError, httpcore.TimeoutException, httpcore.ProtocolError, zlib.error)


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _redirected(url: httpx.URL, location: str) -> httpx.URL:
    try:
        target = url.join(location)
    except (httpx.InvalidURL, ValueError):
        raise SourceError(f"{_origin(url)} redirects to a broken URL.", retry=False) from None
    if _origin(target) != _origin(url):
        raise SourceError(
            f"{_origin(url)} redirects to {_origin(target)}. If that is the service, use it as "
            "the URL. If it is a sign-in page, check the credentials.",
            retry=False,
        )
    return target
