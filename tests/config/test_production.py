import secrets
import sys

import pytest
from django.http import HttpResponse

from lowtide.web.middleware.edge import behind_proxies
from tests.support.installation import Installation

SITE = {"LOWTIDE_SITE_URL": "https://lowtide.example"}


def test_the_deployment_check_is_clean(tmp_path):
    key = secrets.token_hex(32)
    django = Installation(
        tmp_path, [sys.executable, "-m", "django"], LOWTIDE_SECRET_KEY=key, **SITE
    )
    assert "no issues (0 silenced)" in django.run("check", "--deploy").stdout


@pytest.mark.parametrize("key", ["", "changeme", "a" * 64])
def test_production_does_not_start_without_a_strong_secret(tmp_path, key):
    lowtide = Installation(tmp_path, LOWTIDE_SECRET_KEY=key, **SITE)
    assert "openssl rand" in lowtide.run("serve", "--only", "web", code=2).stderr


@pytest.mark.parametrize(
    ("proxies", "header", "address"),
    [
        (0, "192.0.2.1", "127.0.0.1"),
        (1, "203.0.113.9, 192.0.2.1", "192.0.2.1"),
        (2, "203.0.113.9, 192.0.2.1:5000, 10.0.0.1", "192.0.2.1"),
        (1, "[2001:db8::1]:443", "2001:db8::1"),
        (1, "2001:db8::1", "2001:db8::1"),
        (1, "unknown", "127.0.0.1"),
        (1, "", "127.0.0.1"),
    ],
)
def test_only_our_own_proxies_are_believed(rf, settings, proxies, header, address):
    settings.PROXY_COUNT = proxies
    request = rf.get("/", HTTP_X_FORWARDED_FOR=header, HTTP_X_FORWARDED_PROTO="https")
    behind_proxies(lambda _: HttpResponse())(request)
    assert (request.META["REMOTE_ADDR"], request.is_secure()) == (address, proxies > 0)


@pytest.mark.parametrize(("scheme", "code"), [("https", 200), ("http", 301), ("", 200)])
def test_plain_http_is_redirected_and_never_in_a_loop(db, client, settings, scheme, code):
    settings.HTTPS = settings.SECURE_SSL_REDIRECT = settings.PROXY_COUNT = 1
    assert client.get("/accounts/login/", HTTP_X_FORWARDED_PROTO=scheme).status_code == code


def test_the_content_security_policy_allows_nothing_inline_or_from_elsewhere(owner):
    assert set(owner.get("/o/acme/")["Content-Security-Policy"].split("; ")) == {
        "default-src 'self'",
        "img-src 'self' data:",
        "form-action 'self'",
        "base-uri 'none'",
        "object-src 'none'",
        "frame-ancestors 'none'",
    }
