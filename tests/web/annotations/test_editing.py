import pytest

from lowtide.fleet.annotations import annotations_on
from lowtide.types import Release
from lowtide.units import HOUR
from tests.support.stored import MONDAY, analyzed, flat

NEW = "/o/acme/annotations/new"


@pytest.fixture
def workload(organization):
    return analyzed(organization, flat())


def fields(workload, **changes):
    return {"kind": "incident", "start": "2026-04-06T12:00", "covers": workload.pk, **changes}


def test_a_time_is_typed_in_the_viewers_zone_and_can_be_edited_and_deleted(workload, editor):
    editor.cookies["zone"] = "Europe%2FBerlin"
    editor.post(NEW, fields(workload))
    annotation = annotations_on(workload).get()
    assert (annotation.start, annotation.author) == (MONDAY + 10 * HOUR, editor.user.email)
    url = f"/o/acme/annotations/{annotation.pk}/"
    assert 'value="2026-04-06T12:00:00"' in editor.get(url).text
    editor.post(url, fields(workload, title="Outage", end="2026-04-06T13:00"))
    assert [(one.title, one.end) for one in annotations_on(workload)] == [
        ("Outage", MONDAY + 11 * HOUR)
    ]
    editor.post(f"{url}delete")
    assert not annotations_on(workload).exists()


def test_a_fleet_wide_annotation_is_on_every_workload_of_that_organization_only(
    workload, organization, other_organization, editor
):
    editor.post(NEW, fields(workload, covers=[], fleet_wide="on"))
    assert annotations_on(analyzed(organization, flat("later"))).count() == 1
    assert annotations_on(analyzed(other_organization, flat())).count() == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"end": "2026-04-06T11:00"},
        {"start": "0001-01-01T00:00"},
        {"covers": []},
        {"link": "javascript:alert(1)"},
        {"kind": "other"},
    ],
)
def test_a_bad_annotation_is_sent_back_with_what_was_typed(workload, editor, changes):
    response = editor.post(NEW, fields(workload, text="My long story", **changes))
    assert response.context["form"].errors.keys() == changes.keys()
    assert "My long story" in response.text
    assert not annotations_on(workload).exists()


def test_another_organizations_workload_cannot_be_annotated(workload, outsider):
    response = outsider.post("/o/other/annotations/new", fields(workload))
    assert "covers" in response.context["form"].errors


def test_deploys_are_relabelled_in_bulk(organization, editor):
    releases = [Release(key, MONDAY + n * HOUR) for n, key in enumerate("abcd")]
    annotations = annotations_on(analyzed(organization, flat(releases=releases)))
    chosen = {"annotation": [one.pk for one in annotations][:2], "kind": "allocator"}
    response = editor.post("/o/acme/annotations/relabel", chosen | {"next": "//elsewhere.example"})
    assert [one.kind for one in annotations.all()] == ["allocator", "allocator", "deploy"]
    assert response.url == "/o/acme/changes/"
