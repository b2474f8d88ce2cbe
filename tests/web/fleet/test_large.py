"""A large fleet: readers share the work of its page, and no list holds all of its labels."""

import pytest

from lowtide.findings.models import Finding
from lowtide.fleet.models import Workload
from lowtide.web.common import reuse
from tests.support.fleet import container, many_workloads
from tests.support.stored import analyzed


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(reuse, "monotonic", lambda: now[0])
    yield now
    reuse._slot.cache_clear()


@pytest.fixture
def fleet(organization):
    return many_workloads(organization, 250)


def test_readers_share_a_page_for_a_second_but_not_their_menus(
    fleet, organization, viewer, editor, owner, clock, django_assert_num_queries
):
    assert "250 workloads" in editor.get("/o/acme/").text
    Workload.of(organization).filter(pk=fleet[0].pk).update(retired=True)
    assert "249 workloads" in owner.get("/o/acme/").text
    with django_assert_num_queries(4):
        assert "250 workloads" in editor.get("/o/acme/").text
    assert editor.user.email not in viewer.get("/o/acme/").text
    clock[0] += 1.1
    assert "249 workloads" in editor.get("/o/acme/").text


def test_an_edit_shows_at_once(transactional_db, fleet, organization, editor, viewer):
    analyzed(organization, container(mib=990))
    for reader in (editor, viewer):
        assert "1 with a warning" in reader.get("/o/acme/").text
    url = Finding.of(organization).get().get_absolute_url()
    editor.post(f"{url}respond", {"response": "expected"})
    for reader in (editor, viewer):
        assert "with a warning" not in reader.get("/o/acme/").text


def test_a_shared_page_is_for_its_own_organization_and_address(
    fleet, other_organization, owner, outsider
):
    many_workloads(other_organization, 120)
    assert "250 workloads" in owner.get("/o/acme/").text
    assert outsider.get("/o/acme/").status_code == 404
    assert "120 workloads" in outsider.get("/o/other/").text
    assert "1 workload:" in owner.get("/o/acme/?team=team-3").text


@pytest.mark.parametrize("path", ["", "findings/", "reclaim/", "settings/links/"])
def test_hundreds_of_teams_are_typed_and_not_listed(fleet, owner, path):
    text = owner.get(f"/o/acme/{path}").text
    assert 'data-suggestions="/o/acme/suggestions/team"' in text
    assert "team-99<" not in text
    assert "preview-99<" not in text


def test_names_are_suggested_as_they_are_typed(fleet, viewer, outsider):
    assert viewer.get("/o/acme/suggestions/namespace?q=W-249").json() == ["preview-249"]
    assert len(viewer.get("/o/acme/suggestions/team").json()) == 20
    assert viewer.get("/o/acme/workloads/names?q=service-249").json() == ["preview-249/service-249"]
    assert viewer.get("/o/acme/suggestions/profile").status_code == 404
    assert outsider.get("/o/other/suggestions/team").json() == []
