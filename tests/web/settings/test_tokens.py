import pytest
from click.testing import CliRunner
from django.test import Client

from lowtide.accounts.models import Membership
from lowtide.accounts.people import hand_to_holder
from lowtide.api.models import Token, create_token
from lowtide.cli.main import main
from tests.support.accounts import audit_log, with_password
from tests.support.fixtures import signed_in

PAGE = "/o/acme/settings/tokens"
MEMBERS = "/o/acme/settings/members"


def status_with(secret):
    headers = {"Authorization": f"Bearer {secret}"}
    return Client().get("/api/v1/workloads", headers=headers).status_code


def test_a_token_is_shown_once_and_works_until_it_is_revoked(owner, organization):
    made = owner.post(PAGE, {"name": "<b>ci</b>", "scopes": ["read"], "days": 30})
    secret, token = made.context["secret"], Token.of(organization).get()
    assert secret in made.text
    assert "no-store" in made["Cache-Control"]
    assert (status_with(secret), token.scopes) == (200, ["read"])
    later = owner.get(PAGE).text
    assert secret not in later
    assert "&lt;b&gt;ci" in later
    owner.post(f"{PAGE}/{token.pk}/revoke")
    assert status_with(secret) == 401


def test_only_an_owner_makes_tokens(editor, outsider):
    form = {"name": "ci", "scopes": ["read"]}
    assert [one.post(PAGE, form).status_code for one in (editor, outsider)] == [403, 404]


@pytest.fixture
def maker(owner, organization):
    """A second owner, who has made a token."""
    client = signed_in(organization, "maker")
    client.user.memberships.update(role="owner")
    client.page = f"{MEMBERS}/{client.user.memberships.get().pk}"
    client.secret = client.post(PAGE, {"name": "ci", "scopes": ["read"]}).context["secret"]
    return client


def user(*arguments):
    assert CliRunner().invoke(main, ["user", *arguments]).exit_code == 0


WAYS_OUT = {
    "removed": lambda owner, maker: owner.post(f"{maker.page}/remove"),
    "left": lambda owner, maker: maker.post(f"{MEMBERS}/leave", {"keep_tokens": "yes"}),
    "demoted": lambda owner, maker: owner.post(f"{maker.page}/role", {"role": "editor"}),
    "demoted by command": lambda owner, maker: user("add", maker.user.email, "--role=viewer"),
    "disabled": lambda owner, maker: user("disable", maker.user.email),
    "account deleted": lambda owner, maker: maker.user.delete(),
    "lost to the address's holder": lambda owner, maker: (
        with_password(maker.user) and hand_to_holder(maker.user)
    ),
}


@pytest.mark.parametrize("way_out", WAYS_OUT)
def test_a_token_stops_with_its_maker_until_an_owner_keeps_it(owner, maker, organization, way_out):
    email, token = maker.user.email, Token.of(organization).get()
    others = [create_token(organization, "x", author=one) for one in ("", owner.user.email)]
    assert status_with(maker.secret) == 200
    WAYS_OUT[way_out](owner, maker)
    assert [status_with(one) for one in (maker.secret, *others)] == [401, 200, 200]
    user("add", email, "--role=owner")
    assert status_with(maker.secret) == 401
    assert owner.get(PAGE).text.count(">Stopped<") == 1
    owner.post(f"{PAGE}/{token.pk}/keep")
    assert status_with(maker.secret) == 200
    assert audit_log(organization)[-1] == (owner.user.email, "Kept the API token “ci”")


def test_an_owner_who_keeps_a_leavers_tokens_holds_them_from_then_on(owner, maker, organization):
    owner.post(f"{maker.page}/remove", {"keep_tokens": "yes"})
    assert status_with(maker.secret) == 200
    assert Token.of(organization).get().holder == Membership.of(organization).get()


def test_the_last_owners_tokens_stay_as_they_do(owner, organization):
    secret = create_token(organization, "ci", author=owner.user.email)
    owner.post(f"{MEMBERS}/leave")
    assert status_with(secret) == 200
