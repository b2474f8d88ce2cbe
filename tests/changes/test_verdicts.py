import pytest

from lowtide.analysis.verdicts.change import ChangeJudge
from lowtide.changes.basis import needed_ranges
from lowtide.changes.models import Comparison, live_comparisons
from lowtide.changes.variants import Choice, compare_choices
from lowtide.changes.verdicts import comparison_for, judge_now
from lowtide.findings.thresholds import override_thresholds
from lowtide.fleet.annotations import annotations_on, save_annotation
from lowtide.fleet.models import Workload
from lowtide.pipeline.demo import _add_note
from lowtide.simulation.cases import CASES
from lowtide.store.models import Chunk
from lowtide.units import DAY, MIB, InputError, iso
from tests.support.changes import (
    FIXED_ON_DAY_4,
    annotated,
    as_released,
    comparison_at,
    day,
    deployed,
)
from tests.support.stored import analyzed, refreshed


@pytest.fixture
def api(organization):
    return analyzed(organization, deployed(FIXED_ON_DAY_4))


def expire(workload, before):
    Chunk.on(workload).filter(day__lt=before // DAY).delete()


def test_every_deploy_gets_a_verdict_unasked(api):
    verdicts = dict(live_comparisons(api.organization).values_list("at", "verdict"))
    assert sorted(verdicts) == [day(n) for n in range(1, 8)]
    assert [at for at in verdicts if verdicts[at] in ("improved", "regressed")] == [day(4)]
    fix = comparison_at(api, day(4))
    assert fix.change_percent == pytest.approx(-33.3, abs=1)
    assert fix.worth_bytes == pytest.approx(2 * 200 * MIB, rel=0.05)


def test_case_1_relapses_after_the_worker_change_and_improves_with_jemalloc(organization):
    case = CASES[0](day(60), 0)
    workload = analyzed(organization, case.history)
    for note in case.notes:
        _add_note(workload, note)
    verdicts = dict(refreshed(workload).comparisons.values_list("annotation__kind", "verdict"))
    assert (verdicts["config"], verdicts["allocator"]) == ("relapsed", "improved")


def test_a_verdict_follows_the_samples_and_notes_when_it_changed(organization):
    whole = deployed(FIXED_ON_DAY_4)
    api = analyzed(organization, whole.between(0, day(4) + 600))
    assert comparison_at(api, day(4)).verdict == "too_early"
    Comparison.of(organization).update(decided_at=1)
    fix = comparison_at(analyzed(organization, whole.between(0, day(7) - 1)), day(4))
    assert (fix.verdict, fix.decided_at > 1) == ("improved", True)
    Comparison.of(organization).update(decided_at=1)
    assert comparison_at(analyzed(organization, whole), day(4)).decided_at == 1


def test_settled_deploys_are_not_judged_again(api, monkeypatch):
    judged, compare = [], ChangeJudge.compare
    monkeypatch.setattr(
        ChangeJudge,
        "compare",
        lambda self, at, **rest: judged.append(at) or compare(self, at, **rest),
    )
    refreshed(api)
    assert judged == [day(4)]  # The improvement, which is watched for a relapse.


def test_relabelling_a_neighbour_ends_a_side_there(api):
    neighbour = annotations_on(api).get(start=day(2))
    assert comparison_at(api, day(1)).details.after.releases == 3
    neighbour.kind = "config"
    save_annotation(neighbour)
    assert comparison_at(refreshed(api), day(1)).details.after.releases == 1


def test_a_backfill_reopens_a_final_verdict(organization):
    whole = deployed([600, 600, 600, 600, 400, 200, 200, 200])
    recent = whole.between(day(4), day(8))
    api = analyzed(organization, recent)
    assert comparison_at(api, day(4)).change_percent is None
    assert comparison_at(analyzed(organization, whole), day(4)).verdict == "improved"


def test_expired_samples_do_not_undo_a_verdict(api):
    fix = comparison_at(api, day(4))
    expire(api, day(5))
    fix.annotation.kind = "allocator"
    save_annotation(fix.annotation)
    assert comparison_at(refreshed(api), day(4)).result == fix.result
    assert judge_now(fix.annotation, api).result == fix.result
    with pytest.raises(InputError, match="expired"):
        judge_now(fix.annotation, api, {"after": (day(6), day(7))})


def test_retention_is_told_what_open_verdicts_read(api):
    assert needed_ranges(api, day(8)) == [(day(0), day(8))]
    assert needed_ranges(api, day(90)) == []


def test_windows_set_by_hand_outlast_a_refresh(api):
    annotation = comparison_at(api, day(4)).annotation
    judge_now(annotation, api, {"before": (day(3), day(4) - 1)})
    assert comparison_at(refreshed(api), day(4)).details.before.start == iso(day(3))
    assert judge_now(annotation, api, {}).details.before.start == iso(day(0))


def test_a_moved_annotation_is_judged_at_its_new_time_on_sight(api):
    note = annotated(api, "note", day(2))
    assert comparison_for(note, api).verdict != "improved"
    note.start = day(4)
    save_annotation(note)
    assert comparison_for(note, api).verdict == "improved"


def test_only_standing_changes_are_live(api):
    other = analyzed(api.organization, deployed([300, 300], "cart"))
    deleted, moved, renamed = (annotations_on(api).get(start=day(n)) for n in (1, 2, 3))
    deleted.deleted, renamed.kind = True, "note"
    save_annotation(deleted)
    save_annotation(renamed)
    save_annotation(moved, [other])
    live = live_comparisons(api.organization).filter(workload=api)
    assert sorted(live.values_list("at", flat=True)) == [day(n) for n in range(4, 8)]


def test_a_change_to_the_fleet_is_judged_on_what_was_running(api):
    analyzed(api.organization, deployed([300], "gone"))
    upgrade = annotated(api, "config", day(4), fleet_wide=True)
    for workload in Workload.of(api.organization):
        refreshed(workload)
    assert [one.workload for one in upgrade.comparisons.all()] == [api]


def test_windows_are_dropped_when_the_mark_moves(api):
    mark = annotated(api, "config", day(4))
    judge_now(mark, api, {"before": (day(0), day(1))})
    mark.start = day(5)
    save_annotation(mark)
    moved = refreshed(api).comparisons.get(annotation=mark)
    assert (moved.windows, moved.details.set_by_hand) == ({}, [])


def test_a_stored_window_on_the_wrong_side_is_dropped_and_the_other_kept(api):
    after = {"after": [day(4), day(6)]}
    as_released(comparison_at(api, day(4)), windows={"before": [day(6), day(7)], **after})
    fix = comparison_at(refreshed(api), day(4))
    assert (fix.windows, fix.verdict) == (after, "improved")


def test_a_verdict_of_the_old_method_is_corrected_once_and_is_no_news(api):
    as_released(comparison_at(api, day(2)), verdict="regressed", final=True, decided_at=1)
    corrected = comparison_at(refreshed(api), day(2))
    assert (corrected.verdict, corrected.decided_at, corrected.final) == ("no_change", 1, True)
    Comparison.of(api.organization).update(sentence="As it was.")
    assert comparison_at(refreshed(api), day(2)).sentence == "As it was."


def test_a_verdict_of_the_old_method_stays_whole_once_its_samples_have_expired(api):
    windows = {"before": [day(6), day(7)]}
    old = as_released(comparison_at(api, day(2)), verdict="regressed", final=True, windows=windows)
    expire(api, day(1))
    kept = comparison_at(refreshed(api), day(2))
    assert (kept.details, kept.windows, kept.decided_at) == (old.details, windows, old.decided_at)
    assert (kept.document["container"], kept.document["set_by_hand"]) == ("api", ["before"])


def test_a_workloads_thresholds_apply_to_its_verdicts_and_variants(api):
    override_thresholds(api.organization, api, {"step_percent": 50})
    assert comparison_at(refreshed(api), day(4)).verdict == "no_change"
    (variant,) = compare_choices([Choice(key, api, release=key) for key in ("v3", "v4")])
    assert variant["verdict"] == "no_change"
    override_thresholds(api.organization, api, {})
    assert comparison_for(comparison_at(api, day(4)).annotation, api).verdict == "improved"


def test_a_step_and_its_verdict_read_one_estimate(organization):
    api = analyzed(organization, deployed([590, 590, 610, 610, 400, 400]))
    annotated(api, "config", day(2))
    fix = comparison_at(refreshed(api), day(4))
    assert fix.details.before.start == iso(day(2))
    assert api.findings.get(kind="step").evidence["equal_age_percent"] == fix.change_percent
