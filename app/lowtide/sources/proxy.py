"""The operator's outbound proxy: which requests use it, and which host it is asked for."""

import os
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from urllib.request import getproxies_environment

import httpx

from lowtide.sources.base import Access, SourceError, split_list
from lowtide.sources.guard import (
    NameNotFoundError,
    Resolver,
    check_host,
    check_url,
    parse_url,
    resolve,
)

_ALWAYS_DIRECT = ("localhost", "127.0.0.0/8", "::1", "svc", "cluster.local")


@dataclass(frozen=True)
class Route:
    proxy: httpx.URL = field(repr=False)  # It may hold a password.
    hosts: list[str]  # What to ask it for: the name, or the addresses that the guard checked.

    @property
    def headers(self) -> dict[str, str]:
        if not self.proxy.userinfo:
            return {}
        pair = f"{self.proxy.username}:{self.proxy.password}"
        return {"Proxy-Authorization": f"Basic {b64encode(pair.encode()).decode()}"}


def route_to(url: httpx.URL, access: Access, resolver: Resolver = resolve) -> Route | None:
    """None for a direct connection. Raises SourceError if the guard refuses the host.

    A proxy looks a name up again, and may get an address that the guard would refuse. So it is
    given the name only where that is harmless: for the operator, or where only metadata services
    are out of bounds and the request is HTTPS, which they do not speak.
    """
    variables = getproxies_environment()
    host, port = url.raw_host.decode(), port_of(url)
    direct = [*_ALWAYS_DIRECT, *split_list(variables.get("no", "").lower())]
    direct += split_list(os.environ.get("KUBERNETES_SERVICE_HOST", ""))
    if url.scheme not in variables or _is_listed([host], port, direct):
        return None
    by_name = access.operator or (access.private_addresses and url.scheme == "https")
    try:
        addresses = check_host(host, access, resolver)
    except NameNotFoundError as error:
        if not by_name:
            why = "Lowtide must find it without the outbound proxy, to check where it leads."
            raise SourceError(f"{error} {why}", retry=True) from None
        addresses = []
    if _is_listed(addresses, port, direct):
        return None
    return Route(_proxy_url(variables[url.scheme], url.scheme), [host] if by_name else addresses)


def check_destination(url: httpx.URL, access: Access) -> None:
    """Raise now if the address guard would refuse a request to this URL."""
    if not route_to(url, access):
        check_url(url, access)


def port_of(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def refusal(status: int, route: Route, url: httpx.URL) -> SourceError:
    """The error for a proxy's refusal. It omits the proxy's address, since tenants read it."""
    host = url.raw_host.decode()
    if status == httpx.codes.PROXY_AUTHENTICATION_REQUIRED:
        fix = f"check the user name and password in {url.scheme.upper()}_PROXY"
    elif host in route.hosts:
        fix = "allow it there, or add it to NO_PROXY"
    else:
        fix = "allow its address there, or add it to NO_PROXY"
    return SourceError(
        f"The outbound proxy answered HTTP {status} for {host}. Whoever runs Lowtide can {fix}.",
        retry=True,
    )


def _proxy_url(text: str, scheme: str) -> httpx.URL:
    try:
        return parse_url(text.strip() if "://" in text else f"http://{text.strip()}")
    except SourceError:
        message = f"The server's {scheme.upper()}_PROXY must look like http://host:port."
        raise SourceError(f"{message} Percent-encode any password.", retry=True) from None


def _is_listed(hosts: Sequence[str], port: int, entries: list[str]) -> bool:
    return any(
        _matches(host, entry.removesuffix(f":{port}")) for host in hosts for entry in entries
    )


def _matches(host: str, entry: str) -> bool:
    """An entry is *, a domain with its subdomains, an address or a network."""
    if entry == "*":
        return True
    try:
        address = ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(f".{entry.strip('*.')}")
    try:
        return address in ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        return False
