import environ
import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from lowtide.accounts.models import User
from lowtide.config.single_sign_on import providers
from tests.support.accounts import PASSWORD, audit_log, link_in, roles, sign_in, who
from tests.support.browser import serious_accessibility_faults, watched_page
from tests.support.identity_provider import CLIENT_ID, CLIENT_SECRET, identity_provider
from tests.support.installation import Installation
from tests.support.programs import free_port

TENANT = "0badc0de-0000-4000-8000-000000000001"
MEMBER = "owner@acme.example"
VERIFIED = {"email": MEMBER, "email_verified": True}


def variables(issuer, *names):
    found = {"LOWTIDE_OIDC_ISSUER": issuer, "LOWTIDE_ENTRA_TENANT_ID": TENANT}
    for name in names:
        found[f"LOWTIDE_{name}_CLIENT_ID"] = CLIENT_ID
        found[f"LOWTIDE_{name}_CLIENT_SECRET"] = CLIENT_SECRET
    return found


def configured(given):
    env = environ.Env()
    env.ENVIRON = given
    return providers(env)


@pytest.fixture
def provider(settings, owner):
    with identity_provider() as server:
        server.apps = configured(variables(server.url, "ENTRA", "GOOGLE", "OIDC"))
        for app in server.apps:
            app["settings"]["server_url"] = server.url
        settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": server.apps}}
        yield server


def through(provider, claims, name="oidc", client=None, query=""):
    client, provider.claims = client or Client(), {"sub": "someone", **claims}
    there = client.post(f"/accounts/oidc/{name}/login/{query}")
    client.callback = httpx.get(there.url, trust_env=False).headers["Location"]
    client.reply = client.get(client.callback, follow=True)
    return client


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("oidc", VERIFIED),
        ("google", VERIFIED | {"hd": "acme.example"}),
        ("entra", {"email": MEMBER.title(), "xms_edov": True}),
    ],
)
def test_a_vouched_address_signs_its_member_in(provider, organization, name, claims):
    assert who(through(provider, claims, name)) == MEMBER
    assert audit_log(organization)[-1][1].startswith("Signed in with ")


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("oidc", {"email": MEMBER}),
        ("oidc", {"email": MEMBER, "email_verified": "false"}),
        ("oidc", {"email_verified": True}),
        ("oidc", VERIFIED | {"aud": "another-app"}),
        ("oidc", VERIFIED | {"exp": 1}),
        ("google", VERIFIED),
        ("entra", VERIFIED | {"preferred_username": MEMBER}),
        ("entra", {"email": MEMBER, "xms_edov": True, "iss": "https://another-tenant.invalid"}),
    ],
)
def test_nothing_less_takes_over_an_account(provider, name, claims):
    client = through(provider, claims, name)
    assert who(client) is None
    assert "notice error" in client.reply.text


def test_userinfo_about_someone_else_is_refused(provider):
    provider.userinfo = {"sub": "another"}
    assert who(through(provider, VERIFIED)) is None


def test_a_callback_works_only_in_the_browser_that_began_it(provider):
    (other := Client()).get(through(provider, VERIFIED).callback)
    assert who(other) is None


def test_an_identity_cannot_be_tied_to_whoever_is_signed_in(provider, owner):
    through(provider, VERIFIED, client=owner, query="?process=connect")
    assert not owner.user.socialaccount_set.exists()


def test_a_new_address_keeps_its_account_but_a_new_issuer_does_not_inherit_it(provider):
    through(provider, VERIFIED)
    renamed = {"email": "renamed@acme.example", "email_verified": True}
    assert who(through(provider, renamed)) == MEMBER
    with identity_provider() as second:
        provider.apps[-1]["settings"]["server_url"] = second.url
        assert who(through(second, renamed)) is None


def test_a_newcomer_needs_an_invitation_or_a_listed_domain(provider, owner, organization, settings):
    first, second = ({"sub": n, "email": f"{n}@b.example", "email_verified": True} for n in "xy")
    assert "has no account here" in through(provider, first).reply.text
    invited = owner.post("/o/acme/settings/members/", {"email": "x@b.example", "role": "viewer"})
    through(provider, first).post(link_in(invited.text))
    assert roles(organization)["x@b.example"] == "viewer"
    settings.SSO_DOMAINS = ["b.example"]
    assert "No organization yet" in through(provider, second).reply.text


def test_whoever_took_an_address_by_a_copied_link_loses_it_to_its_holder(provider, owner):
    email = "chief@acme.example"
    invited = owner.post("/o/acme/settings/members/", {"email": email, "role": "viewer"})
    (squatter := Client()).post(link_in(invited.text), {"password": PASSWORD})
    assert who(squatter) == who(through(provider, VERIFIED | {"email": email})) == email
    assert who(squatter) is None
    assert who(sign_in(email)) is None


def test_a_disabled_account_stays_out(provider):
    User.objects.update(is_active=False)
    assert "disabled" in through(provider, VERIFIED).reply.text


def test_a_provider_that_is_down_gives_a_message(provider):
    provider.apps[-1]["settings"]["server_url"] = f"http://127.0.0.1:{free_port()}"
    assert "did not work" in Client().post("/accounts/oidc/oidc/login/", follow=True).text


@pytest.mark.parametrize("tenant", ["common", "9188040d-6c67-4c5b-b112-36a304b66dad"])
def test_a_tenant_that_anyone_can_join_is_refused(tenant):
    with pytest.raises(ImproperlyConfigured, match="your own directory"):
        configured(variables("", "ENTRA") | {"LOWTIDE_ENTRA_TENANT_ID": tenant})


def test_a_browser_gets_to_the_provider_and_back_under_the_policy(browser, tmp_path):
    with identity_provider() as server, watched_page(browser) as page:
        server.claims = {"sub": "someone", **VERIFIED}
        lowtide = Installation(tmp_path, **variables(server.url, "OIDC"))
        lowtide.run("user", "add", MEMBER, "--org", "acme")
        with lowtide.web_server():
            page.goto(f"{lowtide.url}/o/acme/settings/members/", wait_until="networkidle")
            assert serious_accessibility_faults(page) == []
            page.get_by_role("button", name="Continue with single sign-on").click()
            page.get_by_role("heading", name="Invite someone").wait_for()
            assert serious_accessibility_faults(page) == []
