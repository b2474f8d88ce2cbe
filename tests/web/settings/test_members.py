from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from django.db import connection

from lowtide.accounts.members import remove_member, set_role
from lowtide.accounts.models import Organization
from lowtide.units import InputError
from tests.support.accounts import roles

MEMBERS = "/o/acme/settings/members/"


def row(client):
    return f"{MEMBERS}{client.user.memberships.get().pk}"


def test_the_last_owner_can_neither_leave_nor_step_down(owner, organization):
    for path in (f"{MEMBERS}leave", f"{row(owner)}/remove", f"{row(owner)}/role"):
        assert "is the last owner" in owner.post(path, {"role": "viewer"}, follow=True).text
    assert roles(organization) == {owner.user.email: "owner"}


def test_an_owner_can_hand_over_and_leave(owner, viewer, organization):
    owner.post(f"{row(viewer)}/role", {"role": "owner"})
    owner.post(f"{MEMBERS}leave")
    assert roles(organization) == {viewer.user.email: "owner"}
    assert owner.get("/o/acme/").status_code == 404


def test_two_owners_who_leave_at_once_leave_one(transactional_db, owner, viewer, organization):
    def leave(user):
        with suppress(InputError):
            remove_member(organization, user)
        connection.close()

    for _ in range(10):
        for client in (owner, viewer):
            set_role(organization, client.user, "owner")
        with ThreadPoolExecutor() as pool:
            list(pool.map(leave, [owner.user, viewer.user]))
        assert len(roles(organization)) == 1


def test_an_editor_cannot_promote_themselves(owner, editor):
    assert editor.post(f"{row(editor)}/role", {"role": "owner"}).status_code == 403


def test_a_new_organization_joins_the_switcher_and_leads_to_its_first_source(viewer):
    page = viewer.post("/organizations/new", {"name": "Acme"}, follow=True)
    made = Organization.objects.exclude(slug="acme").get()
    assert roles(made) == {viewer.user.email: "owner"}
    assert f"/o/{made.slug}/sources/new/prometheus" in page.text
    assert 'href="/o/acme/"' in page.text


def test_renaming_keeps_the_address(owner):
    owner.post("/o/acme/settings/organization", {"name": "Acme\nPlatform"})
    assert Organization.objects.get(slug="acme").name == "Acme Platform"


def test_deleting_needs_the_slug_typed(owner, other_organization):
    for typed, left in (("yes", 2), ("acme", 1)):
        page = owner.post("/o/acme/settings/organization/delete", {"confirm": typed}, follow=True)
        assert (page.status_code, Organization.objects.count()) == (200, left)
