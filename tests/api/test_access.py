import gzip
import logging
from base64 import b64encode

import pytest
from django.test import Client

from lowtide.api import workloads
from lowtide.api.access import BAD_TOKENS_PER_MINUTE
from lowtide.api.bodies import MAX_BODY_BYTES
from lowtide.api.models import Token, create_token
from lowtide.api.scopes import Scope
from lowtide.api.urls import api as ninja_api
from lowtide.fleet.models import Annotation, Source, Workload
from lowtide.units import DAY
from tests.support.advised import Clock
from tests.support.api import Script, checked
from tests.support.stored import MONDAY


def asked_with(header):
    return Client().get("/api/v1/workloads", headers={"Authorization": header})


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer lowtide_0", "Basic !", "Bearer é"])
def test_a_request_without_a_good_token_is_refused(db, header):
    reply = asked_with(header)
    assert checked(reply, 401).startswith("unauthorized")
    assert reply["WWW-Authenticate"] == "Bearer"


def test_a_signed_in_browser_is_not_a_token(owner):
    checked(owner.get("/api/v1/workloads"), 401)


def test_a_token_may_be_a_basic_password(api):
    checked(asked_with("Basic " + b64encode(f"api_key:{api.token}".encode()).decode()), 200)


def test_a_token_is_not_stored(api):
    assert api.token[8:-4] not in str(list(Token.unscoped.values()))


def test_a_token_stops_when_it_expires(organization, monkeypatch):
    clock = Clock(monkeypatch, MONDAY)
    header = f"Bearer {create_token(organization, 'short', days=1)}"
    checked(asked_with(header), 200)
    clock.now += DAY
    assert "has expired" in checked(asked_with(header), 401)


@pytest.mark.parametrize("scope", Scope)
def test_a_token_reaches_only_the_routes_of_its_scope(organization, scope):
    script = Script(organization, scope)
    for path, operations in ninja_api.get_openapi_schema()["paths"].items():
        for method, operation in operations.items():
            reply = script.client.generic(method, path.format(id=1, workload=1, entry_id=1))
            assert (reply.status_code != 403) == operation["description"].endswith(f"`{scope}`.")
            if scope is Scope.READ and path != "/api/v1/comparisons":
                assert (reply.status_code != 403) == (method == "get")


def test_a_token_over_its_rate_waits_for_the_next_minute(api, organization, settings, monkeypatch):
    clock, settings.API_REQUESTS_PER_MINUTE = Clock(monkeypatch, MONDAY + 45), 2
    replies = [api.client.get("/api/v1/workloads") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert checked(replies[2], 429).startswith("rate_limited")
    assert replies[2]["Retry-After"] == "15"
    Script(organization).get("workloads")
    clock.now += 15
    api.get("workloads")


def test_guessing_is_limited_without_locking_out_good_tokens(api, monkeypatch):
    Clock(monkeypatch, MONDAY)
    for guess in range(BAD_TOKENS_PER_MINUTE):
        checked(asked_with(f"Bearer {guess}"), 401)
    checked(asked_with("Bearer more"), 429)
    checked(asked_with(""), 401)
    api.get("workloads")


@pytest.mark.parametrize(
    ("method", "route", "body", "status", "says"),
    [
        ("GET", "nothing", b"", 404, "openapi.json"),
        ("POST", "/api/v2/samples", b"", 404, "not_found"),
        ("DELETE", "workloads", b"", 405, "method_not_allowed"),
        ("GET", "workloads?name=%00", b"", 400, "NUL"),
        ("GET", "workloads?limit=0", b"", 422, "invalid: limit: "),
        ("GET", f"findings/{2**70}", b"", 422, "invalid: id: "),
        ("POST", "samples", b"", 422, "The body"),
        ("POST", "samples", b"{'a': 1}", 400, "not valid JSON"),
        ("POST", "samples", b'{"source": "\xff"}', 400, "not valid JSON"),
        ("POST", "samples", b'{"source": "\\ud800"}', 400, "not valid JSON"),
        ("POST", "samples", b"[]", 422, "The body"),
        pytest.param("POST", "samples", b"[" * 100_000, 400, "not valid JSON", id="deep"),
        pytest.param("POST", "samples", b"{}," * 400_000, 413, "objects", id="many"),
        pytest.param("POST", "samples", b" " * (MAX_BODY_BYTES + 1), 413, "8 MiB", id="large"),
    ],
)
def test_every_refusal_has_one_shape(api, method, route, body, status, says):
    assert says in api.send(route, body, status, method)


def test_a_body_over_the_limit_for_uploads_has_that_shape_too(api):
    assert "8 MiB" in api.send("samples", b"{}", 413, CONTENT_LENGTH=str(2**32))


def test_a_crash_has_that_shape_and_tells_nothing(api, monkeypatch, caplog):
    monkeypatch.setattr(workloads, "_items", None)
    api.client.raise_request_exception = False
    with caplog.at_level(logging.ERROR):
        assert "NoneType" not in api.get("workloads", 500)
    assert "NoneType" in caplog.text


def test_a_gzipped_body_is_limited_once_unzipped(api):
    zipped = {"headers": {"Content-Encoding": "gzip"}}
    api.send("samples", gzip.compress(b'{"workloads": []}'), **zipped)
    api.send("samples", gzip.compress(b" " * (MAX_BODY_BYTES + 1)), 413, **zipped)
    api.send("samples", gzip.compress(b'{"workloads": []}')[:-9], 400, **zipped)
    api.send("samples", b"{}", 415, headers={"Content-Encoding": "br"})


def test_a_trailing_slash_is_forgiven(api):
    api.send("annotations/", {"kind": "note"}, 201)
    assert api.get("annotations/")["total"] == 1


def test_the_description_needs_no_token_and_its_examples_are_current(
    api, organization, monkeypatch
):
    Client().get("/api/v1/openapi.json")
    clock = Clock(monkeypatch, MONDAY + 100 * DAY)
    schemas = Client().get("/api/v1/openapi.json").json()["components"]["schemas"]
    for name, route, status in [
        ("Batch", "samples", 200),
        ("NewAnnotation", "annotations", 201),
        ("Question", "comparisons", 200),
        ("GrafanaAnnotation", "grafana/api/annotations", 200),
        ("GraphiteEvent", "grafana/api/annotations/graphite", 200),
        ("AlertmanagerGroup", "webhooks/alertmanager", 200),
        ("AzureAlert", "webhooks/azure-monitor", 200),
    ]:
        api.send(route, schemas[name]["examples"][0], status)
    assert Workload.of(organization).get().name == "api-example"
    assert Source.of(organization).get().newest_sample == clock.now
    marks = Annotation.of(organization).filter(automatic=False)
    assert list(marks.values_list("start", "fleet_wide")) == [(clock.now, False)] * 5


def test_a_misspelt_or_repeated_filter_is_refused(api):
    assert "no parameter 'teem'. This route takes workload, team," in api.get(
        "findings", 422, teem="a"
    )
    assert api.get("workloads/1/advice", 422, team="a").endswith("takes none.")
    assert api.get("comparisons/1", 422, export="csv").endswith("takes format.")
    assert "kind takes one value" in api.get("findings", 422, kind=["leak", "kills"])
    api.send("/api/annotations?orgId=1", {"text": "v2"})


def test_the_description_keeps_its_released_names_for_the_same_types(db):
    schemas = ninja_api.get_openapi_schema()["components"]["schemas"]
    assert "verdict" in schemas["Comparison"]["properties"]
    # Two enums of one name would silently share one schema.
    assert schemas["Action"]["enum"] == ["cut", "keep", "raise", "fix_first", "wait"]
    assert "snoozed" in schemas["ThreadItem"]["properties"]["action"]["enum"]
