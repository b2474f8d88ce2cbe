"""The address guard: where a URL that a user typed may lead."""

import socket
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx

from lowtide.sources.base import Access, SourceError
from lowtide.sources.timeout import call_with_timeout

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Sequence[str]]

LOOKUP_SECONDS = 12  # Time for two dead name servers, at the usual five seconds each.

_NEVER = tuple(
    ip_network(network)
    for network in (
        "169.254.0.0/16",  # Link-local, where most clouds keep their metadata.
        "fe80::/10",
        "168.63.129.16",  # Azure's host agent, at a public address.
        "100.100.100.200",  # Alibaba Cloud.
        "192.0.0.192",  # Oracle Cloud.
        "fd00:ec2::/32",  # AWS: metadata, pod identity, DNS and time.
        "fd20:ce::254",  # Google Cloud.
        "fd00:c1::a9fe:a9fe",  # Oracle Cloud.
        "fd00:42::42",  # Scaleway.
        "fd00:a9fe:a9fe::1",  # Akamai.
        "224.0.0.0/3",  # Multicast, reserved and broadcast.
        "ff00::/8",
        "64:ff9b:1::/48",  # Local NAT64, which may keep the IPv4 address in any of several places.
    )
)
# Older versions of Python take parts of these for public.
_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("fec0::/10"))
# These end in an IPv4 address: mapped, translated, NAT64, and the obsolete "compatible" form.
_ENDS_IN_IPV4 = tuple(
    map(ip_network, ("::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96", "::/96"))
)


class NameNotFoundError(SourceError):
    """The name did not resolve here, though an outbound proxy may resolve it."""


def resolve(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


def check_url(url: str | httpx.URL, access: Access, resolver: Resolver = resolve) -> list[str]:
    """The addresses behind a URL, or SourceError if any is refused.

    A name can change its address between this check and a request, so make the request with
    `http.guarded_client`, which checks as it connects.
    """
    return check_host(parse_url(url).raw_host.decode(), access, resolver)


def parse_url(url: str | httpx.URL) -> httpx.URL:
    """An HTTP or HTTPS URL. The error leaves it out, since it may hold a password."""
    try:
        parsed = httpx.URL(url)
        if parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 2**16:
            return parsed
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise SourceError("The URL must look like https://host:port/path.", retry=False)


def check_host(host: str, access: Access, resolver: Resolver = resolve) -> list[str]:
    """The addresses of a name or a number, or SourceError if any is refused."""
    if literal := _literal(host):
        addresses = [literal]
    else:
        try:
            found = call_with_timeout(access.seconds(LOOKUP_SECONDS), lambda: resolver(host))
            addresses = [ip_address(one) for one in found]
        except TimeoutError:
            message = f"Looking up the name {host} timed out. Check the server's DNS."
            raise NameNotFoundError(message, retry=True) from None
        except (OSError, UnicodeError):
            addresses = []
    if not addresses:
        raise NameNotFoundError(f"The name {host} was not found. Check its spelling.", retry=True)
    for address in addresses:
        for destination in _destinations(address):
            _check_address(host, destination, access)
    return [str(address) for address in addresses]


def _literal(host: str) -> Address | None:
    try:
        return ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host))  # Reads 0x7f.1, 0177.0.0.1 and 2130706433.
        except (OSError, ValueError):
            return None


def _destinations(address: Address) -> Sequence[Address]:
    """Where packets end up: an IPv6 address may only wrap an IPv4 one."""
    if isinstance(address, IPv4Address) or address.is_loopback:
        return [address]
    if any(address in network for network in _ENDS_IN_IPV4):
        return [IPv4Address(address.packed[-4:])]
    return [address.sixtofour] if address.sixtofour else [address, *(address.teredo or ())]


def _check_address(host: str, address: Address, access: Access) -> None:
    if any(address in network for network in _NEVER):
        raise SourceError(
            f"{host} is a link-local, cloud metadata or reserved address, which Lowtide never "
            "contacts. Use the service's own address.",
            retry=False,
        )
    private = not address.is_global or any(address in network for network in _PRIVATE)
    if private and not access.private_addresses:
        raise SourceError(
            f"{host} is a private address. Use a public one, or ask whoever runs Lowtide to "
            "allow private addresses.",
            retry=False,
        )
