import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from lowtide.changes.rollouts import rollout_name
from lowtide.fleet.annotations import annotations_of
from lowtide.jobs.models import Job
from lowtide.units import HOUR
from tests.support.changes import day, deployed
from tests.support.stored import analyzed

HEADER = "start,workload,kind,title,link\n"
GOOD = "2026-04-21 17:00,api,config,One worker,\n"
AT = day(15) + 17 * HOUR


@pytest.fixture(autouse=True)
def fleet(organization):
    places = [("api", "prod"), ("cart", "prod"), ("cart", "staging")]
    return [analyzed(organization, deployed([300], name, scope=scope)) for name, scope in places]


def upload(client, text, encoding="utf-8", **fields):
    file = SimpleUploadedFile("changes.csv", text.encode(encoding))
    form = {"file": file, "kind": "deploy"} | fields
    return client.post("/o/acme/changes/import", form, follow=True).text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HEADER + GOOD, {}),
        (f"```csv\n{HEADER}{GOOD}```".replace("One ", "One\xa0"), {}),
        (HEADER + GOOD, {"encoding": "utf-16"}),
        (
            "Changes\r\n\r\nDate;Time;Service;Type;Summary\r\n"
            "21.04.2026;17:00;API;Config change;One worker",
            {},
        ),
        (
            "When\tApp\tTitle\n4/21/2026 7:00 PM\tshop/api\tOne worker",
            {"timezone": "Europe/Berlin", "kind": "config"},
        ),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_annotation(fleet, editor, text, options):
    assert "Imported 1 annotation" in upload(editor, text, **options)
    one = fleet[0].annotations.get()
    assert (one.start, one.kind, one.title) == (AT, "config", "One worker")
    assert Job.of(one.organization).filter(subject_id=fleet[0].pk).exists()


def test_a_line_covers_a_selection_or_the_fleet(organization, fleet, editor):
    upload(
        editor,
        "start,end,workloads,kind,author,rollout\n"
        '2026-04-21,,"api, staging/cart",allocator,ci,jemalloc\n2026-04-22,2026-04-23,*,note,,\n',
    )
    switch, note = annotations_of(organization).order_by("start")
    assert set(switch.workloads.all()) == {fleet[0], fleet[2]}
    assert (switch.author, rollout_name(switch)) == ("ci", "jemalloc")
    assert (note.fleet_wide, note.end, note.author) == (True, day(17), editor.user.email)


def test_importing_twice_makes_one(organization, editor):
    upload(editor, HEADER + GOOD)
    assert "skipped 1 already there" in upload(editor, HEADER + GOOD)
    assert annotations_of(organization).count() == 1


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("soon,api", "is not a time"),
        ("01/02/2026,api", "“Date order”"),
        ("2026-04-22,web", "there is no workload"),
        ("2026-04-22,cart", "Write prod/shop/cart or staging/shop/cart"),
        ("2026-04-22,", "Write * for the whole fleet"),
        ("2026-04-22,api,party", "is not a kind"),
        ("2026-04-22,api,note,Title,not a link", "the link cannot be used"),
        ("2026-04-22,api,note,One,two,three", "more fields than the header"),
        (f"2026-04-22,api,note,{'long' * 100}", "the title cannot be used"),
    ],
)
def test_one_bad_line_is_named_and_nothing_is_imported(organization, editor, line, reason):
    page = upload(editor, f"{HEADER}{GOOD}\n{line}\n")
    assert "changes.csv, line 4: " in page
    assert reason in page
    assert not annotations_of(organization).exists()


def test_a_viewer_cannot_import(viewer):
    assert viewer.get("/o/acme/changes/import").status_code == 403
