from django.test import Client

from lowtide.api.models import Token

PAGE = "/o/acme/settings/tokens"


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
