import runpy
from importlib.util import find_spec

import pytest
from django.test import Client

from tests.support.api import checked

ROUTE = "/api/v1/workloads"  # With no token, 401 shows that the request got through.
INTERNAL = [
    *("lowtide", "lowtide.tools", "lowtide.tools.svc", "lowtide.tools.svc.cluster.local."),
    *("Lowtide.tools.svc.k8s.corp:80", "10.42.0.7:8000", "[fd00::7]:8000", "web:8000", "my_web_1"),
]


@pytest.fixture(autouse=True)
def installed(db, settings):
    settings.SITE_URL, settings.ALLOWED_HOSTS = "https://lowtide.example", ["lowtide.example"]
    settings.HTTPS = settings.SECURE_SSL_REDIRECT = settings.PROXY_COUNT = 1
    settings.SERVICE_NAME = "lowtide.tools"


def test_the_api_answers_inside_the_cluster_over_plain_http_but_pages_do_not(client):
    for host in INTERNAL:
        assert client.get(ROUTE, HTTP_HOST=host).status_code == 401, host
        assert client.get(ROUTE, HTTP_HOST=host, HTTP_X_FORWARDED_PROTO="http").status_code == 401
        assert client.get("/accounts/password/reset/", HTTP_HOST=host).status_code == 400, host


@pytest.mark.parametrize("host", ["lowtide.example", "lowtide.tools.svc", "192.0.2.7"])
def test_plain_http_through_the_ingress_is_sent_to_the_sites_address(host):
    outside = Client(headers={"X-Forwarded-For": "192.0.2.1", "X-Forwarded-Proto": "http"})
    reply = outside.get(ROUTE, HTTP_HOST=host)
    assert (reply.status_code, reply["Location"]) == (301, f"https://lowtide.example{ROUTE}")


@pytest.mark.parametrize("host", ["other.example", "lowtide.tools.svcx", "other.tools.svc", "[<b>"])
def test_a_refused_host_is_named_with_the_fix(client, host):
    said = checked(client.get(ROUTE, HTTP_HOST=host), 400)
    assert said.startswith("unknown_host")
    page = client.get("/", HTTP_HOST=host)
    assert (page.status_code, page["Content-Type"]) == (400, "text/plain; charset=utf-8")
    for text in (said, page.text):
        assert host in text
        assert "LOWTIDE_ALLOWED_HOSTS" in text


def test_further_names_may_be_written_with_a_scheme_a_port_or_a_wildcard(monkeypatch):
    monkeypatch.setenv("LOWTIDE_ALLOWED_HOSTS", "A.example, https://b.example:8443/,*.c.example,")
    hosts = runpy.run_path(find_spec("lowtide.config.settings").origin)["ALLOWED_HOSTS"]
    assert hosts[3:] == ["a.example", "b.example", ".c.example"]
