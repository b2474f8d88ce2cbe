from datetime import datetime, timedelta

import pytest
from django.test import Client

from lowtide.accounts.links import SignInTokens, local_owner, password_link, sign_in_link
from lowtide.accounts.models import User
from tests.support.accounts import PASSWORD, link_in, set_password, sign_in, who, with_password
from tests.support.programs import wait_for
from tests.support.services import redis

RESET = "/accounts/password/reset/"


def test_a_password_signs_in_whatever_the_case_of_the_address(owner):
    email = with_password(owner.user)
    assert who(sign_in(email.upper())) == email
    assert who(sign_in(email, "something else")) is None


def test_five_wrong_passwords_lock_an_account_from_any_address_or_port(owner, viewer):
    email = with_password(owner.user)
    for n in range(5):
        sign_in(email, "wrong", REMOTE_ADDR=f"192.0.2.{n}", HTTP_HOST=f"localhost:{n + 1}")
    assert "Too many failed" in sign_in(email).reply.text
    assert who(sign_in(with_password(viewer.user)))


def test_ten_failures_lock_a_client_who_cannot_hide_behind_a_forged_header(owner, settings):
    settings.PROXY_COUNT = 1
    for n in range(10):
        sign_in(f"{n}@example.com", HTTP_X_FORWARDED_FOR=f"192.0.2.{n}, 198.51.100.1")
    email = with_password(owner.user)
    assert who(sign_in(email, HTTP_X_FORWARDED_FOR="198.51.100.1")) is None
    assert who(sign_in(email, HTTP_X_FORWARDED_FOR="198.51.100.2")) == email


def test_sign_in_and_its_limit_outlive_redis(owner, settings):
    from django.core.cache import cache
    from redis import Redis

    email = with_password(owner.user)
    with redis() as server:
        shared = {"BACKEND": "lowtide.config.cache.SharedCache", "LOCATION": server.url}
        settings.CACHES = settings.CACHES | {"default": shared}
        cache.set("shared", 1)
        assert who(sign_in(email))
        assert len(Redis.from_url(server.url).keys()) > 1
    assert sign_in(email).get("/o/acme/").status_code == 200
    for _ in range(5):
        sign_in(email, "wrong")
    assert who(sign_in(email)) is None


def test_a_reset_link_works_once_names_the_real_site_and_ends_old_sessions(owner, mail, settings):
    Client().post(RESET, {"email": owner.user.email}, HTTP_HOST="localhost:666")
    (message,) = wait_for(lambda: mail, 10)
    assert f"{settings.SITE_URL}/accounts/" in message.body
    link = link_in(message.body)
    assert who(set_password(link)) == owner.user.email
    assert who(owner) is None
    assert who(set_password(link, "another long password")) is None
    assert who(sign_in(owner.user.email))


def test_a_reset_tells_nobody_who_has_an_account_even_when_mail_is_down(owner, broken_mail, caplog):
    known, unknown = (Client().post(RESET, {"email": e}) for e in (owner.user.email, "a@b.example"))
    assert known.url == unknown.url == f"{RESET}done/"
    assert wait_for(lambda: "Could not send" in caplog.text, 10)


def test_resets_are_limited(owner):
    codes = [Client().post(RESET, {"email": owner.user.email}).status_code for _ in range(4)]
    assert codes == [302, 302, 302, 429]


@pytest.mark.parametrize("weak", ["short", "password1234", "8361047295017", "owner@acme.example"])
def test_a_weak_password_is_refused(owner, weak):
    assert who(set_password(link_in(password_link(owner.user)), weak)) is None


def test_changing_a_password_needs_the_old_one(owner):
    email, new = with_password(owner.user), "a different long password"
    client = sign_in(email)
    for old, works in (("guess", False), (PASSWORD, True)):
        change = {"oldpassword": old, "password1": new, "password2": new}
        client.post("/accounts/password/change/", change)
        assert bool(who(sign_in(email, new))) is works


def test_sign_up_is_off_by_default(db, mail):
    assert Client().post("/accounts/signup/", {"email": "new@example.com"}).status_code == 403
    assert not User.objects.exists()


def test_signing_up_proves_the_address_and_grants_no_membership(organization, mail, settings):
    settings.SIGN_UP = True
    Client().post("/accounts/signup/", {"email": "New@example.com", "password1": PASSWORD})
    assert who(sign_in("new@example.com")) is None
    client = set_password(link_in(wait_for(lambda: mail, 10)[0].body))
    assert "No organization yet" in client.get("/").text


def test_passwords_can_be_turned_off(owner, settings):
    email, link = with_password(owner.user), link_in(password_link(owner.user))
    settings.PASSWORDS = False
    assert who(sign_in(email)) is None
    assert Client().get(link).status_code == Client().get(RESET).status_code == 404


def test_the_printed_link_works_once_and_for_a_day(organization, monkeypatch):
    def opened(link):
        (client := Client()).get(link)
        return who(client)

    link = sign_in_link(local_owner(organization), organization)
    with monkeypatch.context() as patch:
        later = datetime.now() + timedelta(hours=25)  # noqa: DTZ005  As Django's own.
        patch.setattr(SignInTokens, "_now", lambda _: later)
        assert not opened(link)
    assert opened(link)
    assert not opened(link)


def test_the_local_owner_has_no_way_into_production(organization, settings):
    user = local_owner(organization)
    earlier = sign_in(email := with_password(user))
    assert who(earlier)
    user.refresh_from_db()
    settings.PRODUCTION = True
    assert who(earlier) is None
    assert Client().get(sign_in_link(user, organization)).status_code == 404
    assert who(sign_in(email)) is None
    assert who(set_password(link_in(password_link(user)))) is None
