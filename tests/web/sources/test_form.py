import pytest

from lowtide.fleet.models import Source
from lowtide.web.sources.form import SourceForm

STORED = {"url": "https://cluster.invalid", "token": "the-secret", "kubelet_port": 10250}


def edited(organization, **changes):
    source = Source(organization=organization, kind="kubernetes", name="prod")
    source.options = STORED
    return SourceForm(source, STORED | {"name": "prod", "token": ""} | changes)


def test_an_ordinary_edit_keeps_the_credentials(organization):
    form = edited(organization, namespaces="shop")
    assert form.errors == {}
    assert form.filled_source().options["token"] == "the-secret"


@pytest.mark.parametrize(
    "change",
    [
        {"url": "elsewhere.invalid"},
        {"kubelet_port": 8080},
        {"kubelet_insecure_tls": True},
        {"ca_certificate": "another"},
    ],
)
def test_an_edit_cannot_send_stored_credentials_elsewhere(organization, change):
    assert "enter this again" in edited(organization, **change).errors["token"][0]


def test_a_password_in_the_address_is_refused_since_the_form_would_show_it(organization):
    form = edited(organization, url="https://me:hunter2@cluster.invalid", token="new")
    assert "its own field" in form.errors["url"][0]
