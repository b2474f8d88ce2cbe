from dataclasses import replace

import pytest

from lowtide.changes.models import Share
from lowtide.changes.rollouts import rollout_name, set_rollout
from lowtide.fleet.annotations import annotations_on, save_annotation, workloads_under
from lowtide.units import HOUR
from tests.support.changes import annotated, comparison_at, day, deployed
from tests.support.stored import analyzed, refreshed

BUTTON = "Move the mark"


@pytest.fixture
def api(organization):
    return analyzed(organization, deployed([400] * 4 + [480] * 4))


def url(mark, workload):
    return f"/o/acme/changes/{mark.pk}/{workload.pk}/"


@pytest.mark.parametrize("kind", ["deploy", "config"])
@pytest.mark.parametrize("off", [-HOUR, HOUR])
def test_an_editor_moves_a_mark_to_the_rollout_nearby(api, editor, viewer, kind, off):
    mark = annotated(api, kind, day(4) + off)
    assert BUTTON in editor.get(url(mark, api)).text
    assert BUTTON not in viewer.get(url(mark, api)).text
    page = editor.post(url(mark, api) + "move", follow=True)
    assert BUTTON not in page.text
    both = refreshed(api).comparisons.filter(at=day(4))
    assert [one.verdict for one in both] == ["regressed"] * 2


@pytest.mark.parametrize("kind", ["deploy", "config"])
@pytest.mark.parametrize("off", [-HOUR, HOUR])
def test_a_misplaced_mark_does_not_hide_the_rollouts_own_verdict(api, kind, off):
    annotated(api, kind, day(4) + off)
    assert comparison_at(refreshed(api), day(4) + off).verdict == "too_early"
    assert comparison_at(api, day(4)).verdict == "regressed"
    assert api.findings.filter(kind="step", withdrawn=False).count() == 1


def test_other_workloads_keep_their_mark(api, editor):
    cart = analyzed(api.organization, deployed([300] * 2, "cart"))
    mark = annotated(api, "deploy", day(4) + HOUR, "jemalloc", key="run-7")
    save_annotation(mark, [api, cart])
    set_rollout([mark], "Allocators")
    editor.post(url(mark, api) + "share")
    editor.post(url(mark, api) + "move")
    mark.refresh_from_db()
    assert (mark.start, list(workloads_under(mark))) == (day(4) + HOUR, [cart])
    moved = annotations_on(api).get(title="jemalloc")
    assert (moved.start, rollout_name(moved)) == (day(4), "Allocators")
    assert "Regressed" in editor.get(Share.of(api.organization).get().url).text


def test_a_mark_on_the_fleet_is_copied_once(api, editor):
    mark = annotated(api, "deploy", day(4) + HOUR, "Base image", fleet_wide=True)
    for _ in range(2):
        assert "Regressed" in editor.post(url(mark, api) + "move", follow=True).text
    marks = annotations_on(api).filter(title="Base image").values_list("start", "fleet_wide")
    assert list(marks) == [(day(4), False), (day(4) + HOUR, True)]


def test_collecting_does_not_move_an_automatic_mark_back(organization, editor):
    history = deployed([400] * 4 + [480] * 4)
    history.releases[4] = replace(history.releases[4], at=day(4) - HOUR)
    api = analyzed(organization, history)
    mark = annotations_on(api).get(start=day(4) - HOUR)
    editor.post(url(mark, api) + "move")
    assert comparison_at(analyzed(organization, history), day(4)).annotation == mark


def test_a_mark_at_its_rollout_stays(api, editor):
    mark = comparison_at(api, day(4)).annotation
    assert "no rollout nearby" in editor.post(url(mark, api) + "move", follow=True).text
