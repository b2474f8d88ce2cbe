import pytest
from django.test import Client

from lowtide.accounts.models import Invitation, Membership, User
from tests.support.accounts import PASSWORD, link_in, roles, sign_in, who
from tests.support.fixtures import signed_in

MEMBERS = "/o/acme/settings/members/"
NEW = "new@example.com"


def invite(client, email=NEW, role="editor"):
    return client.post(MEMBERS, {"email": email, "role": role})


def join(link, password=PASSWORD):
    (client := Client()).post(link, {"password": password})
    return client


def test_an_emailed_invitation_makes_an_account_once(owner, organization, mail):
    assert invite(owner, "New@Example.com").status_code == 302
    link = link_in(mail[0].body)
    assert mail[0].to == [NEW]
    assert Client().get(link).status_code == 200
    assert who(join(link, "short")) is None
    assert who(join(link)) == who(sign_in(NEW)) == NEW
    assert roles(organization)[NEW] == "editor"
    assert Client().get(link).status_code == 404


def test_with_no_mail_server_the_link_is_shown_once_and_not_stored(owner, organization):
    link = link_in(invite(owner).text)
    token = link.rpartition("/")[2]
    assert token not in owner.get(MEMBERS).text + str(Invitation.of(organization).values()[0])
    assert who(join(link)) == NEW


def test_a_mail_server_that_is_down_leaves_a_link_to_copy(owner, broken_mail):
    page = invite(owner).text
    assert "did not take the invitation" in page
    assert who(join(link_in(page))) == NEW


def test_a_link_is_no_way_into_an_account_that_exists(owner, outsider, organization):
    link = link_in(invite(owner, outsider.user.email).text)
    assert who(join(link)) is None
    assert who(sign_in(outsider.user.email)) is None
    assert outsider.post(link).url == "/o/acme/"
    assert roles(organization)[outsider.user.email] == "editor"


def test_an_invitation_is_bound_to_its_address(owner, outsider, organization):
    link = link_in(invite(owner).text)
    assert "You are signed in as" in outsider.post(link, {"password": PASSWORD}).text
    assert list(roles(organization)) == [owner.user.email]


@pytest.mark.parametrize("end", ["expired", "revoked", "replaced", "its sender left"])
def test_an_invitation_ends(owner, organization, end):
    link = link_in(invite(owner).text)
    if end == "expired":
        invitation = Invitation.of(organization).get()
        Invitation.of(organization).update(expires_at=invitation.expires_at - 7 * 86400)
    elif end == "revoked":
        owner.post(f"/o/acme/settings/invitations/{Invitation.of(organization).get().pk}/revoke")
    elif end == "replaced":
        invite(owner)
    else:
        heir = signed_in(organization, "editor")
        Membership.of(organization).filter(user=heir.user).update(role="owner")
        owner.post(f"{MEMBERS}leave")
    assert who(join(link)) is None
    assert not User.objects.filter(email=NEW).exists()


def test_an_editor_cannot_invite(editor):
    assert invite(editor).status_code == 403
