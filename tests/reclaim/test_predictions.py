"""The predicted saving is kept, and stands beside the verdict's own figure."""

import numpy as np
import pytest

from lowtide.api.models import create_token
from lowtide.changes.models import Comparison, Rollout
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation
from lowtide.reclaim.models import Prediction
from lowtide.reclaim.predictions import Score, store_predictions
from lowtide.reports.past import report_until
from lowtide.reports.week import Week
from lowtide.store.reading import Window
from lowtide.types import History, Metric, Span, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, WEEK, format_bytes
from tests.support.advised import Clock
from tests.support.stored import MONDAY, analyzed, refreshed, series

CHANGE = MONDAY + 8 * DAY


def switching(until):
    """Two replicas, restarted every two days. Until CHANGE, malloc keeps up to 600 MiB of each."""
    history = History(WorkloadKey("prod", "shop", "Deployment", "parser", "parser"))
    for start in range(MONDAY, until, 2 * DAY):
        times = np.arange(start, min(start + 2 * DAY, until), 900)
        kept = 600 * (1 - np.exp((start - times) / (5 * HOUR))) if start < CHANGE else 20
        sizes = {Metric.RSS: 400, Metric.ALLOCATOR_HELD: 350}
        for replica in (f"parser-{start}-{n}" for n in range(2)):
            history.series += [
                series(replica, times, (x + kept) * MIB, m) for m, x in sizes.items()
            ]
            history.series.append(series(replica, times, 340 * MIB, Metric.ALLOCATOR_USED))
            history.spans.append(
                Span(replica, start, int(times[-1]), 2 * GIB, 2 * GIB, None, start)
            )
    return history


def marked(workload, at, annotation=None):
    """The prediction, once the mark is at that time and the workload has been refreshed."""
    annotation = annotation or Annotation(organization=workload.organization, kind="allocator")
    annotation.start = at
    save_annotation(annotation, [workload])
    store_predictions(refreshed(workload), Window(workload).history(), [CHANGE])
    return Prediction.of(workload.organization).get(comparison__annotation=annotation)


def test_a_change_marked_days_later_has_the_gap_that_was_listed(organization, editor, monkeypatch):
    clock = Clock(monkeypatch, CHANGE)
    listed = analyzed(organization, switching(CHANGE)).advice.advice.allocator_gap
    assert listed.total_bytes == pytest.approx(2 * 610 * MIB, rel=0.15)
    clock.now += WEEK
    workload = analyzed(organization, switching(clock.now))
    assert workload.advice.allocator_gap_bytes == 0
    prediction = marked(workload, CHANGE + 1200)
    assert (prediction.total_bytes, prediction.measured) == (listed.total_bytes, True)

    verdict, annotation = prediction.comparison, prediction.comparison.annotation
    assert verdict.verdict == "improved"
    rollout = Rollout.of(organization).create(organization=organization, name="jemalloc")
    assert "Add it to this rollout" in editor.get(rollout.get_absolute_url()).text
    body = {"kind": "keep", "annotation": annotation.pk, "rollout": "jemalloc"}
    editor.post("/o/acme/annotations/relabel", body)
    report = report_until(Week(organization, CHANGE, clock.now))
    pages = [editor.get(url).text for url in ("/o/acme/reclaim/", rollout.get_absolute_url())]
    predicted, saved = map(format_bytes, (listed.total_bytes, verdict.worth_bytes))
    for text in (*pages, report.html, report.text):
        assert f"{predicted} for 1 workload, and changing the allocator there saved {saved}" in text
    headers = {"Authorization": f"Bearer {create_token(organization, 'test')}"}
    (item,) = editor.get("/api/v1/reclaim/allocator-changes", headers=headers).json()["items"]
    assert (item["predicted_bytes"], item["worth_bytes"]) == (
        listed.total_bytes,
        verdict.worth_bytes,
    )

    store_predictions(workload, Window(workload).history().between(CHANGE, clock.now), [])
    assert Prediction.of(organization).get().total_bytes == listed.total_bytes  # Samples expired.
    assert marked(workload, CHANGE + 6 * DAY, annotation).total_bytes == 0
    assert "predicted and measured" not in editor.get("/o/acme/reclaim/").text


def test_a_change_with_no_verdict_yet_claims_no_saving(organization, viewer, monkeypatch):
    clock = Clock(monkeypatch, CHANGE + HOUR)
    marked(analyzed(organization, switching(clock.now)), CHANGE)
    text = viewer.get("/o/acme/reclaim/").text.split('id="results"')[1].split("</section>")[0]
    assert ("Too early" in text, "No verdict is in yet" in text) == (True, True)
    assert "Saves" not in text
    assert "verdict: too early" in report_until(Week(organization, MONDAY, clock.now)).text
    Comparison.of(organization).update(final=True)
    assert "Undecided" in viewer.get("/o/acme/reclaim/").text


@pytest.mark.parametrize(
    ("saved", "words"), [(0, "saved nothing"), (-GIB, "cost 1 GiB"), (GIB, "saved 1 GiB")]
)
def test_a_prediction_that_failed_is_said_as_plainly(saved, words):
    assert Score(2, 1, 3 * GIB, saved).sentence == (
        f"Lowtide predicted 3 GiB for 2 workloads, and changing the allocator there {words}. "
        "No verdict yet for 1 more."
    )
