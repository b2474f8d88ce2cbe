import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from lowtide.alerts import transports
from lowtide.alerts.models import Channel
from lowtide.sources.base import Access, SourceError
from lowtide.sources.http import guarded_client
from lowtide.sources.proxy import route_to
from tests.support.kubernetes import serving
from tests.support.outbound import PUBLIC

TENANT, INSIDER = Access(), Access(private_addresses=True)
OPERATOR = Access(operator=True, private_addresses=True)


def echo(request):
    request.rfile.read(int(request.headers.get("Content-Length", 0)))
    return 200, dict(request.headers)


def get(access, url, **more):
    with guarded_client(access, **more) as client:
        return client.get(url, headers={"Authorization": "t"}).json()


@pytest.fixture
def secure(proxy, authority):
    with serving(echo, authority, "a.test") as port:
        proxy.ports = dict.fromkeys(("a.test", "b.test", PUBLIC), port)
        yield port


@pytest.mark.parametrize(
    ("access", "target"), [(TENANT, PUBLIC), (INSIDER, "a.test"), (OPERATOR, "a.test")]
)
def test_https_is_tunnelled_and_a_tenants_goes_to_the_checked_address(
    proxy, secure, access, target
):
    proxy.names["a.test"] = PUBLIC
    sent = get(access, "https://a.test/")
    assert proxy.asked == [f"CONNECT {target}:443"]
    assert (sent["Host"], sent["Authorization"]) == ("a.test", "t")
    assert "Proxy-Authorization" not in sent


def test_the_certificate_is_still_checked_against_the_name(proxy, secure):
    proxy.names["b.test"] = PUBLIC
    with pytest.raises(SourceError, match="not trusted"):
        get(TENANT, "https://b.test/")


@pytest.mark.parametrize(("access", "target"), [(INSIDER, PUBLIC), (OPERATOR, "a.test")])
def test_plain_http_is_forwarded(proxy, access, target):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f'HTTP/1.0 200 OK\r\n\r\n"{self.headers["Host"]}{self.path}"'.encode())

    proxy.names["a.test"] = PUBLIC
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        proxy.ports[target] = server.server_port
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert get(access, "http://a.test:9090/up?x=1") == "a.test:9090/up?x=1"
    assert proxy.asked == [f"GET http://{target}:9090/up?x=1"]


@pytest.mark.parametrize(
    ("access", "address", "words"),
    [(TENANT, "10.0.0.8", "private address"), (OPERATOR, "169.254.0.9", "never contacts")],
)
def test_the_guard_holds_behind_a_proxy(proxy, access, address, words):
    proxy.names["a.test"] = address
    with pytest.raises(SourceError, match=words):
        route_to(httpx.URL("https://a.test/"), access)


def test_a_name_that_only_the_proxy_knows_is_for_those_who_may_go_anywhere(proxy, secure):
    assert get(OPERATOR, "https://a.test/") == get(INSIDER, "https://a.test/")
    for access, url in ((TENANT, "https://a.test/"), (INSIDER, "http://a.test/")):
        with pytest.raises(SourceError, match="without the outbound proxy"):
            get(access, url)
    assert len(proxy.asked) == 2


def test_an_alert_takes_the_proxy_and_its_address_is_checked_alike(
    proxy, secure, settings, monkeypatch
):
    monkeypatch.setitem(transports._PAYLOADS, "slack", str)
    settings.ALLOW_PRIVATE_ADDRESSES = True
    transports.check_address("https://a.test/1")
    transports.transmit(Channel(kind="slack", url="https://a.test/1"), "text")
    assert proxy.asked == ["CONNECT a.test:443"]
    settings.ALLOW_PRIVATE_ADDRESSES = False
    with pytest.raises(SourceError, match="was not found"):
        transports.check_address("https://a.test/1")


def test_loopback_and_the_own_cluster_are_reached_directly(proxy, secure, monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "10.96.0.1")
    assert get(INSIDER, f"https://localhost:{secure}/")
    with pytest.raises(SourceError, match="private address"):
        get(TENANT, f"https://localhost:{secure}/")
    with pytest.raises(SourceError, match="was not found"):
        get(OPERATOR, "https://a.test/", direct=True)
    for host in (
        "10.96.0.1",
        "[::1]",
        "prometheus.ops.svc",
        "kubernetes.default.svc.cluster.local",
    ):
        assert route_to(httpx.URL(f"https://{host}"), OPERATOR) is None
    assert not proxy.asked


@pytest.mark.parametrize(
    ("listed", "is_direct"),
    [
        ("*", True),
        ("other.test, .Corp.test", True),
        ("*.corp.test", True),
        ("a.corp.test:443", True),
        ("10.0.0.0/8", True),
        ("a.corp.test:9090,orp.test,10.1.0.0/16,fd00::/8", False),
    ],
)
def test_no_proxy_takes_domains_ports_and_networks(proxy, monkeypatch, listed, is_direct):
    monkeypatch.setenv("no_proxy", listed)
    proxy.names["a.corp.test"] = "10.0.0.8"
    assert (route_to(httpx.URL("https://a.corp.test"), OPERATOR) is None) is is_direct


@pytest.mark.parametrize(
    ("scheme", "setting", "words"),
    [
        ("https", "ops:hunter2@{}", "user name and password in HTTPS_PROXY"),
        ("http", "http://{}", "user name and password in HTTP_PROXY"),
        ("https", "socks5://ops:hunter2@{}", "must look like"),
        ("https", "http://ops:hunter2@proxy.test", "Could not connect to the outbound proxy"),
        ("https", "http://ops:p%40ss%3Ahunter2@{}", "HTTP 403 for a.test"),
    ],
)
def test_a_proxys_fault_is_named_but_not_its_address(proxy, monkeypatch, scheme, setting, words):
    monkeypatch.setenv(f"{scheme}_proxy", setting.format(proxy.address))
    with pytest.raises(SourceError, match=words) as failure:
        get(OPERATOR, f"{scheme}://a.test/")
    assert not any(secret in str(failure.value) for secret in ("hunter2", "127.0", "proxy.test"))
