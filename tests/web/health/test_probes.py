import time

import pytest
from django.db import OperationalError, connection
from prometheus_client.parser import text_string_to_metric_families

from lowtide.fleet.models import Source, Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reclaim.totals import totals
from lowtide.units import DAY, GIB
from tests.support.stored import analyzed, flat

TOKEN = "a-token-for-tests"


@pytest.fixture
def scrape(client, settings, db):
    settings.METRICS_TOKEN = TOKEN

    def scrape(name, **labels):
        text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
        return [
            one.value
            for one in samples
            if one.name == f"lowtide_{name}" and labels.items() <= one.labels.items()
        ]

    return scrape


def test_probes_are_answered_at_a_pods_ip_and_pages_are_not(client, db, settings):
    settings.SECURE_SSL_REDIRECT = True
    pod = {"Host": "10.1.2.3:8000"}
    statuses = [client.get(path, headers=pod).status_code for path in ("/healthz", "/readyz", "/")]
    assert statuses == [200, 200, 400]


def test_without_its_database_it_is_alive_but_not_ready(client, db):
    def refuse(*_):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(refuse):
        assert [client.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]


@pytest.mark.parametrize("sent", ["", "Bearer ", "Bearer wrong", f"Basic {TOKEN}", "Bearer é"])
def test_metrics_need_the_token_even_from_an_owner(owner, settings, sent):
    assert owner.get("/metrics", headers={"Authorization": sent}).status_code == 404
    settings.METRICS_TOKEN = TOKEN
    assert owner.get("/metrics", headers={"Authorization": sent}).status_code == 401


def test_lag_is_given_for_sources_that_should_be_polling(organization, scrape):
    name, behind = 'a "quoted"\nname', int(time.time()) - 600
    Source(organization=organization, kind="prometheus", name=name, watermark=behind).save()
    Source(organization=organization, kind="azure", name="off", watermark=1, paused=True).save()
    assert scrape("collector_lag_seconds") == [pytest.approx(600, abs=60)]
    assert scrape("collector_failures", organization="acme", source=name) == [0]


def test_queue_depth_counts_only_what_is_due(organization, scrape):
    now = queue.now()
    queue.request(organization.pk, JobKind.DETECT, {1: now - 300, 2: now, 3: now + DAY})
    assert scrape("queue_depth", queue="detect") == [2]
    assert scrape("queue_depth", queue="collect") == [0]
    assert scrape("queue_overdue_seconds", queue="detect") == [pytest.approx(300, abs=60)]


def test_findings_and_reclaimable_bytes_are_those_of_the_pages(organization, scrape):
    recent = {"start": int(time.time()) - 15 * DAY, "hours": 15 * 24}
    analyzed(organization, flat("full", 1000, **recent))
    analyzed(organization, flat("roomy", 300, limit=4 * GIB, **recent))
    reclaimable = totals(organization, Workload.of(organization)).reclaimable.bytes
    assert reclaimable > 2 * GIB
    assert scrape("reclaimable_bytes", organization="acme") == [reclaimable]
    assert scrape("findings", organization="acme", kind="at_cap") == [1]
