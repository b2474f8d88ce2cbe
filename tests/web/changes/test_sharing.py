import re

import pytest
from django.utils.html import strip_tags

from lowtide.changes.models import Share
from lowtide.fleet.annotations import save_annotation
from tests.support.changes import FIXED_ON_DAY_4, annotated, comparison_at, day, deployed
from tests.support.stored import analyzed


@pytest.fixture
def fix(organization):
    return comparison_at(analyzed(organization, deployed(FIXED_ON_DAY_4)), day(4))


@pytest.fixture
def share(fix, editor):
    editor.post(f"{fix.get_absolute_url()}share")
    return Share.of(fix.organization).get()


def test_a_link_shows_the_comparison_and_nothing_else(fix, share, client):
    annotated(fix.workload, "incident", day(2), "A private title")
    annotated(fix.workload, "note", day(3), "A private note")
    page = client.get(share.url)
    assert fix.sentence in strip_tags(page.text)
    assert "noindex" in page["X-Robots-Tag"]
    assert re.findall(r'<a [^>]*href="([^"]*)', page.text) == [
        "#content",
        "?export=md",
        "?export=csv",
    ]
    assert not re.search("private|acme|<form", page.text, re.IGNORECASE)
    assert client.post(share.url).status_code == 405


def test_a_revoked_link_is_dead_and_sharing_again_makes_another(fix, share, editor, client):
    assert "api: " in editor.get("/o/acme/changes/shared/").text
    editor.post(f"/o/acme/changes/shared/{share.pk}/revoke")
    editor.post(f"{fix.get_absolute_url()}share")
    assert client.get(share.url).status_code == 404
    assert client.get(Share.of(fix.organization).get().url).status_code == 200


def test_a_link_dies_with_its_annotation(fix, share, client):
    fix.annotation.deleted = True
    save_annotation(fix.annotation)
    assert client.get(share.url).status_code == 404


def test_only_editors_share_see_or_revoke_links(fix, share, viewer, outsider):
    assert viewer.post(f"{fix.get_absolute_url()}share").status_code == 403
    assert share.token not in viewer.get(fix.get_absolute_url()).text
    assert viewer.get("/o/acme/changes/shared/").status_code == 403
    assert outsider.post(f"/o/other/changes/shared/{share.pk}/revoke").status_code == 404
