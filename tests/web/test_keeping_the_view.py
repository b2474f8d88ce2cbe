import pytest

from lowtide.fleet.annotations import annotations_on
from tests.support.changes import annotated
from tests.support.stored import MONDAY, analyzed, flat

VIEW = "range=6h&replica=api-0&team=a"


@pytest.fixture
def workload(organization):
    return analyzed(organization, flat(mib=990))


def test_a_form_with_no_next_goes_back_to_the_view_that_sent_it(workload, editor):
    here = f"{workload.get_absolute_url()}?{VIEW}"
    delete = f"/o/acme/annotations/{annotated(workload, 'note', MONDAY).pk}/delete"
    assert editor.post(delete, HTTP_REFERER=f"http://testserver{here}").url == here


@pytest.mark.parametrize(
    ("referrer", "query"),
    [
        (f"http://testserver/o/acme/changes/?{VIEW}", "?team=a"),
        (f"http://testserver/o/other/?{VIEW}", ""),
        (f"http://elsewhere.example/o/acme/?{VIEW}", ""),
        ("http://[", ""),
    ],
)
def test_from_another_page_only_its_filters_are_kept(workload, editor, referrer, query):
    delete = f"/o/acme/annotations/{annotated(workload, 'note', MONDAY).pk}/delete"
    assert editor.post(delete, HTTP_REFERER=referrer).url == workload.get_absolute_url() + query


def test_a_redirect_keeps_the_filters(workload, editor):
    delete = f"/o/acme/annotations/{annotated(workload, 'note', MONDAY).pk}/delete"
    assert editor.post(f"{delete}?team=a&environment=b").url.endswith("/?team=a&environment=b")


def test_the_way_back_survives_a_mistake_in_the_form_and_is_never_to_another_site(workload, editor):
    here = f"{workload.get_absolute_url()}?{VIEW}"
    fields = {"kind": "note", "covers": workload.pk}
    assert editor.post("/o/acme/annotations/new", fields | {"next": here}).context["next"] == here
    assert "elsewhere" not in editor.get("/o/acme/annotations/new?next=//elsewhere.example").text
    assert not annotations_on(workload).exists()
