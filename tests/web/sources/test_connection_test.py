"""Testing a connection, and what editing a source does to its stored keys."""

import json
import re
import socket
import sys
import threading

import pytest

from lowtide.fleet.models import Source
from lowtide.ingest import preview
from lowtide.sources.base import CollectedBatch
from lowtide.sources.prometheus.collector import PrometheusCollector
from tests.sources.azure.polling import Poll, running
from tests.support.azure import Azure

NEW = "/o/acme/sources/new"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(preview, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(preview, "GRACE_SECONDS", 60)  # For a busy machine.


@pytest.fixture
def hang():
    """Blocks until the test is over."""
    over = threading.Event()
    yield over.wait
    over.set()


@pytest.fixture(scope="module")
def seen():
    with Azure() as azure:
        running(azure)
        return Poll(azure).only


def page_after_test(owner, kind="prometheus", **fields):
    fields = {"name": "main", "url": "http://127.0.0.1:9", "preview": "", **fields}
    return owner.post(f"{NEW}/{kind}", fields).text


def test_a_server_that_never_answers_is_given_up_on_but_may_be_added(owner, impatient):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        text = page_after_test(owner, url=url)
    assert f"The test gave up after 0.2 seconds. {url} did not answer in time." in text
    assert "Add source anyway" in text


def test_a_lookup_that_hangs_is_given_up_on(owner, impatient, hang, monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: hang() and [])
    text = page_after_test(owner, url="http://prometheus.test")
    assert re.search(r"gave up after 0.2 seconds. [^<]*prometheus.test", text)


def test_a_plugin_that_hangs_is_ended(organization, impatient):
    command = {"apiVersion": "v1", "command": sys.executable}
    user = {"exec": command | {"args": ["-c", "import signal; signal.pause()"]}}
    config = {
        "contexts": [{"name": "main", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:9"}}],
        "users": [{"name": "u", "user": user}],
    }
    source = Source(organization=organization, kind="kubernetes", name="main", operator=True)
    source.options = {"kubeconfig": json.dumps(config)}
    assert "gave up after 0.2 seconds. The plugin" in preview.preview(source).error


def test_a_wait_that_azure_asks_for_is_not_begun_if_it_would_outlast_the_test(owner, monkeypatch):
    monkeypatch.setattr(preview, "PATIENCE_SECONDS", 8)
    with Azure() as azure:
        azure.faults["subscriptions"] = [(429, {}, {"Retry-After": "9"})]
        assert "Azure is throttling" in page_after_test(owner, "azure", **azure.options())


@pytest.mark.parametrize(
    ("has_begun", "words"), [(False, "The test gave up"), (True, "may be more workloads")]
)
def test_whatever_else_hangs_is_left_behind(
    owner, impatient, hang, seen, monkeypatch, has_begun, words
):
    def collect(*_):
        yield CollectedBatch([seen] * has_begun)
        hang()

    monkeypatch.setattr(preview, "GRACE_SECONDS", 0)
    monkeypatch.setattr(PrometheusCollector, "collect", collect)
    text = page_after_test(owner)
    assert words in text
    assert ("Found 1 workload" in text) is has_begun


@pytest.mark.parametrize(
    ("exclude", "words"), [("", "has no workloads in the last 10"), ("*", "the rules leave none")]
)
def test_finding_nothing_is_not_a_success(owner, seen, monkeypatch, exclude, words):
    batches = [CollectedBatch([seen])] if exclude else []
    monkeypatch.setattr(PrometheusCollector, "collect", lambda *_: iter(batches))
    text = page_after_test(owner, exclude=exclude)
    assert words in text
    assert "success" not in text


AWS = {"url": "https://a.test", "aws_access_key_id": "AKIA1"}
ENTRA = {"tenant_id": "t", "client_id": "c"}


@pytest.mark.parametrize(
    ("kind", "fields", "secret", "change"),
    [
        ("prometheus", AWS, "aws_secret_access_key", {"aws_role_arn": "arn:aws:iam::1:role/a"}),
        ("kubernetes", AWS, "aws_secret_access_key", {"eks_cluster": "other"}),
        ("prometheus", ENTRA | {"url": "https://a.test"}, "client_secret", {"authority_url": "x"}),
        ("azure", ENTRA, "client_secret", {"cloud": "china"}),
    ],
)
def test_a_stored_key_does_not_follow_a_new_cloud_or_role(
    organization, owner, kind, fields, secret, change
):
    fields = fields | {"name": "main"}
    owner.post(f"{NEW}/{kind}", fields | {secret: "hunter2"})
    edit = f"/o/acme/sources/{Source.of(organization).get().pk}/edit"
    assert "enter this again" in owner.post(edit, fields | change).text
    assert owner.post(edit, fields | {"cloud": "public"}).status_code == 302  # The default.
    assert Source.of(organization).get().options[secret] == "hunter2"
