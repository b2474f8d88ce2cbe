import hashlib
import io
import re
from datetime import date, time

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from lowtide.changes.rollouts import rollout_name
from lowtide.fleet.annotations import annotations_of, save_annotation
from lowtide.fleet.models import Annotation
from lowtide.jobs.models import Job
from lowtide.units import HOUR, MINUTE
from tests.support.changes import day, deployed
from tests.support.stored import write

HEADER = "start,workload,kind,title,link\n"
GOOD = "2026-04-21 17:00,api,config,One worker,\n"
AT = day(15) + 17 * HOUR


@pytest.fixture(autouse=True)
def fleet(organization):
    places = [("api", "prod"), ("cart", "prod"), ("cart", "staging")]
    workloads = [write(organization, deployed([300], name, scope=scope)) for name, scope in places]
    Job.of(organization).delete()
    return workloads


@pytest.fixture(autouse=True)
def _read_in_this_process(monkeypatch):
    """tests/isolation has the reader's own process, which takes a second to start."""
    monkeypatch.setattr("lowtide.web.common.uploads.read_confined", lambda read, path: read(path))


def marked(workload, **fields):
    fields = {"kind": "config", "start": AT, "title": "One worker"} | fields
    annotation = Annotation(organization=workload.organization, **fields)
    save_annotation(annotation, [workload])
    return annotation


def stored(organization, *fields):
    return sorted(annotations_of(organization).values_list(*fields, flat=len(fields) == 1))


def upload(client, text, encoding="utf-8", **fields):
    file = SimpleUploadedFile("changes.csv", text.encode(encoding) if encoding else text)
    form = {"file": file, "kind": "deploy"} | fields
    return client.post("/o/acme/changes/import", form, follow=True).text


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (HEADER + GOOD, {}),
        (f"```csv\n{HEADER}{GOOD}```".replace("One ", "One\xa0"), {}),
        ("date,time,app,kind,title\n46133,17:00,api,config,One worker", {}),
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


def test_a_title_may_begin_with_a_hash_and_comments_are_still_skipped(organization, editor):
    upload(
        editor,
        "# Our changes, date, service\ntitle,start,workload\n# April, from the wiki, by Ana\n"
        "#4512 switch to jemalloc,2026-04-21,api\n#later\n# of workers halved,2026-04-22,api\n",
    )
    upload(editor, f"{HEADER}#{GOOD}2026-04-23,api,note,Kept")
    assert stored(organization, "title") == [
        "# of workers halved",
        "#4512 switch to jemalloc",
        "Kept",
    ]


def test_a_title_that_excel_saved_as_windows_1252_is_stored_right(organization, editor):
    title = "Größerer Cache für Zoë – “Übergang”"
    upload(editor, f"{HEADER}2026-04-21,api,note,{title},\r\n", "cp1252")
    assert stored(organization, "title") == [title]


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(organization, editor):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Log")
    for row in (["Changes"], [], ["Title", "Date", "Time", "Service"]):
        sheet.append(row)
    sheet.append(["#1 jemalloc", date(2026, 4, 21), time(19), "api"])
    book.save(file)
    upload(editor, file.getvalue(), None, timezone="Europe/Berlin")
    assert stored(organization, "title", "start") == [("#1 jemalloc", AT)]


def test_rows_that_differ_only_in_their_description_are_both_kept_once(organization, editor):
    text = "start,workload,description\n2026-04-21,api,Pool\n2026-04-21,api,Cache\n"
    upload(editor, text)
    assert "skipped 2 already there" in upload(editor, text + "2026-04-21,api,Heap\n")
    assert stored(organization, "text") == ["Cache", "Heap", "Pool"]


@pytest.mark.parametrize(
    ("mark", "count"),
    [
        ({}, 1),
        ({"title": "one worker", "start": AT + 20 * MINUTE, "kind": "deploy"}, 1),
        ({"title": "Down to one worker", "start": AT + 40}, 1),
        ({"title": "api:v2", "start": AT + 3 * MINUTE, "kind": "deploy", "automatic": True}, 1),
        ({"title": "Larger cache"}, 2),
        ({"start": AT + HOUR}, 2),
        ({"title": "OOMKilled", "kind": "incident", "automatic": True}, 2),
    ],
)
def test_a_change_that_is_marked_already_is_not_doubled(organization, fleet, editor, mark, count):
    title = marked(fleet[0], **mark).title
    for _ in range(2):
        upload(editor, HEADER + GOOD)
    assert annotations_of(organization).count() == count
    assert title in stored(organization, "title")


def test_a_row_adds_to_an_automatic_mark_and_covers_the_unmarked(organization, fleet, editor):
    mark = marked(fleet[0], title="api:v2", text="Image", kind="deploy", automatic=True)
    for _ in range(2):
        upload(editor, "start,workload,title,rollout\n2026-04-21 17:00,api;prod/cart,jemalloc,J")
    mark.refresh_from_db()
    assert (mark.text, mark.edited, rollout_name(mark)) == ("Image\njemalloc", True, "J")
    assert stored(organization, "title", "workloads") == [
        ("api:v2", fleet[0].pk),
        ("jemalloc", fleet[1].pk),
    ]


def test_columns_added_later_fill_in_and_undo_no_edit(organization, editor):
    upload(editor, "start,workload,title\n2026-04-21,api,A\n2026-04-22,api,B\n")
    plain, edited = annotations_of(organization).order_by("start")
    edited.title, edited.text, edited.start = "Mine", "My words", edited.start + 2 * HOUR
    save_annotation(edited)
    wider = "start,workload,title,kind,text,link,rollout\n" + "".join(
        f"2026-04-{start},config,Why,https://example.com/,R\n" for start in ("21,api,A", "22,api,B")
    )
    assert "Filled in 2 annotations" in upload(editor, wider)
    assert stored(organization, "title", "kind", "text", "link") == [
        ("A", "config", "Why", "https://example.com/"),
        ("Mine", "deploy", "My words", "https://example.com/"),
    ]
    plain.refresh_from_db()
    assert rollout_name(plain) == "R"
    plain.link = ""
    save_annotation(plain)
    assert "Filled in" not in upload(editor, wider)
    assert stored(organization, "link") == ["", "https://example.com/"]


def test_what_an_earlier_release_imported_is_known_after_an_edit(organization, fleet, editor):
    key = hashlib.sha256(repr(("config", AT, "One worker", [fleet[0].pk])).encode()).hexdigest()
    marked(fleet[0], title="Mine", text="B", key=f"csv:{key}", edited=True)
    rows = "".join(f"2026-04-21 17:00,api,config,One worker,{text}\n" for text in "AB")
    upload(editor, f"start,workload,kind,title,text\n{rows}")
    assert stored(organization, "title", "text") == [("Mine", "B"), ("One worker", "A")]


def test_an_import_in_the_wrong_zone_is_deleted_and_made_again(organization, editor, outsider):
    upload(editor, HEADER + "2026-04-20,api,note,Kept")
    upload(editor, HEADER + GOOD, timezone="Asia/Tokyo")
    newest = re.search(r'name="delete" value="(\d+)"', editor.get("/o/acme/changes/import").text)[1]
    outsider.post("/o/other/changes/import", {"delete": newest})
    assert annotations_of(organization).count() == 2
    editor.post("/o/acme/changes/import", {"delete": newest})
    assert stored(organization, "title") == ["Kept"]
    upload(editor, HEADER + GOOD)
    assert stored(organization, "start")[1:] == [AT]


def test_the_form_offers_the_browsers_time_zone(editor):
    editor.cookies["zone"] = "Asia%2FTokyo"
    assert 'name="timezone" value="Asia/Tokyo"' in editor.get("/o/acme/changes/import").text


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
