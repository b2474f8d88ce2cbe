import pytest
from django.test import Client

from lowtide.accounts.audit import record
from lowtide.accounts.models import AuditEntry
from lowtide.api.models import create_token
from tests.support.accounts import PASSWORD, audit_log, link_in, sign_in, with_password

pytestmark = pytest.mark.django_db

OWNER = "owner@acme.example"
SOURCE = {"name": "metrics", "url": "https://prometheus.invalid", "token": "the-secret-token"}


def changes(organization):
    return [text for _, text in audit_log(organization) if text != "Signed in"]


def test_sign_ins_reach_only_the_persons_own_organizations(owner, organization, other_organization):
    AuditEntry.of(organization).delete()
    email = with_password(owner.user)
    sign_in(email, "a mistyped password")
    sign_in(email, REMOTE_ADDR="192.0.2.7").post("/accounts/logout/")
    texts = ["Failed to sign in", "Signed in", "Signed out"]
    assert audit_log(organization) == [(OWNER, text) for text in texts]
    assert AuditEntry.of(organization).get(text="Signed in").address == "192.0.2.7"
    assert audit_log(other_organization) == []


def test_a_change_is_put_in_words_and_with_no_secret(owner, organization):
    owner.post("/o/acme/sources/new/prometheus?token=in-the-query", SOURCE)
    invited = owner.post("/o/acme/settings/members/", {"email": "a@b.example", "role": "viewer"})
    link = link_in(invited.text)
    Client().post(link, {"password": PASSWORD})
    assert changes(organization) == [
        "Added the source “metrics”",
        "Invited a@b.example as viewer",
        f"Joined as viewer, invited by {OWNER}",
    ]
    page = owner.get("/o/acme/settings/audit").text
    assert "Added the source" in page
    assert not any(secret in page for secret in ("the-secret", "in-the-query", link, PASSWORD))


def test_what_changed_nothing_is_not_logged(owner, viewer, organization):
    owner.post("/o/acme/sources/new/prometheus", {"name": "no address"})
    owner.post("/o/acme/settings/members/leave")
    viewer.post("/o/acme/sources/new/prometheus", SOURCE)
    assert changes(organization) == []


def test_an_import_that_was_rolled_back_is_not_logged(owner, organization, settings, tmp_path):
    (file := tmp_path / "a.csv").write_text("timestamp,workload,memory_bytes\n1775433600,api,9\n")
    for settings.MAX_WORKLOADS, logged in ((0, []), (1, ["Imported “a.csv”"])):
        with file.open("rb") as content:
            owner.post("/o/acme/sources/upload", {"file": content})
        assert changes(organization) == logged


def test_the_log_is_for_owners_and_can_be_searched(owner, editor):
    assert editor.get("/o/acme/settings/audit").status_code == 403
    page = owner.get("/o/acme/settings/audit?q=EDITOR@").text
    assert page.count("Signed in") == 1


def test_a_tokens_changes_are_logged_and_its_repeats_counted(organization, client):
    secret = create_token(organization, "CI")
    api = {"content_type": "application/json", "headers": {"Authorization": f"Bearer {secret}"}}
    series = [{"times": [1775433600], "values": [1]}]
    batch = {"workloads": [{"name": "api", "replicas": [{"name": "api-0", "series": series}]}]}
    for _ in range(3):
        client.post("/api/v1/samples", batch, **api)
    made = client.post("/api/v1/annotations", {"title": "v2"}, **api).json()
    client.get("/api/v1/annotations", **api)
    client.delete(f"/api/v1/annotations/{made['id']}", **api)
    assert list(
        AuditEntry.of(organization).order_by("pk").values_list("actor", "text", "times")
    ) == [
        ("The token “CI”", "Pushed samples", 3),
        ("The token “CI”", "Added the annotation “v2”", 1),
        ("The token “CI”", "Deleted the annotation “v2”", 1),
    ]


def test_a_fleet_of_agents_does_not_bury_the_log(organization, rf):
    for number in (*range(30), 0):
        request = rf.post("/", REMOTE_ADDR=f"192.0.2.{number}")
        record(organization, "The token “agents”", "Pushed samples", request, fold=True)
    counts = dict(AuditEntry.of(organization).values_list("address", "times"))
    assert (len(counts), counts["192.0.2.0"], counts["other addresses"]) == (11, 2, 20)


def test_a_complaint_that_is_yet_to_be_shown_hides_no_later_change(owner, organization):
    owner.post("/o/acme/settings/members/leave")
    owner.post("/o/acme/sources/new/prometheus", SOURCE)
    assert changes(organization) == ["Added the source “metrics”"]
    assert "is the last owner" in owner.get("/o/acme/").text
