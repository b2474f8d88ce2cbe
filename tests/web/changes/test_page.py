import pytest

from lowtide.changes.models import Rollout
from lowtide.changes.rollouts import rollout_name, set_rollout
from lowtide.units import MIB, iso
from tests.support.changes import FIXED_ON_DAY_4, annotated, comparison_at, day, deployed
from tests.support.stored import analyzed, flat, refreshed


@pytest.fixture
def api(organization):
    return analyzed(organization, deployed(FIXED_ON_DAY_4))


@pytest.fixture
def fixes(api):
    cart = analyzed(api.organization, deployed([800] * 3 + [500] * 3, "cart"))
    return [comparison_at(api, day(4)).annotation, comparison_at(cart, day(3)).annotation]


def listed(client, **query):
    return [one.at for one in client.get("/o/acme/changes/", query).context["page"]]


def test_uneventful_deploys_are_folded_away(api, viewer, outsider):
    assert listed(viewer) == listed(viewer, verdict="improved") == [day(4)]
    assert "Show 6 uneventful deploys" in viewer.get("/o/acme/changes/").text
    assert listed(viewer, all=1) == [day(n) for n in range(7, 0, -1)]
    assert listed(viewer, q="cart") == listed(viewer, team="none") == []
    assert "No changes yet" in outsider.get("/o/other/changes/").text


def test_a_config_change_is_listed_whatever_its_verdict(api, viewer):
    annotated(api, "config", day(6))
    refreshed(api)
    assert listed(viewer) == [day(6), day(4)]


def test_more_rows_take_no_more_queries(fixes, viewer, django_assert_max_num_queries):
    set_rollout(fixes, "jemalloc")
    with django_assert_max_num_queries(10):
        assert len(listed(viewer, all=1)) == 12


def test_a_rollout_adds_up_its_switches_and_names_who_is_left(fixes, organization, editor):
    for name in ("search", "postgres"):
        analyzed(organization, flat(name, start=day(7)))
    ticked = {"annotation": [one.pk for one in fixes], "kind": "keep", "rollout": "jemalloc"}
    editor.post("/o/acme/annotations/relabel", ticked)
    url = Rollout.of(organization).get().get_absolute_url()
    page = editor.post(url, {"name": "jemalloc", "targets": "api\ncart\nsea*"}, follow=True)
    assert "2 of 3" in page.text
    assert [one.name for one, _ in page.context["waiting"]] == ["search"]
    assert page.context["progress"].worth_bytes == pytest.approx(1000 * MIB, rel=0.05)
    assert "2 improved" in editor.get("/o/acme/changes/rollouts/").text


def test_the_annotation_form_joins_and_leaves_a_rollout(api, fixes, editor):
    set_rollout(fixes[1:], "jemalloc")
    form = {"kind": "allocator", "start": iso(day(4)), "covers": api.pk}
    editor.post(f"/o/acme/annotations/{fixes[0].pk}/", form | {"rollout": " JEMALLOC "})
    assert rollout_name(fixes[0]) == "jemalloc"
    editor.post(f"/o/acme/annotations/{fixes[0].pk}/", form)
    assert rollout_name(fixes[0]) == ""


def test_deleting_a_rollout_keeps_its_verdicts(fixes, organization, editor, outsider):
    set_rollout(fixes, "jemalloc")
    url = Rollout.of(organization).get().get_absolute_url()
    assert outsider.get(url.replace("acme", "other")).status_code == 404
    editor.post(f"{url}delete")
    assert not Rollout.of(organization).exists()
    assert listed(editor) == [day(4), day(3)]
