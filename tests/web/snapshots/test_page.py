import csv
import gzip
from dataclasses import replace

import pytest

from lowtide.findings.models import Finding
from lowtide.snapshots import uploads
from lowtide.snapshots.models import Snapshot, SnapshotFile
from lowtide.types import Platform, Profile, Release, WorkloadKey
from lowtide.units import HOUR, MIB, iso
from tests.support.data import public_data
from tests.support.snapshots import upload
from tests.support.stored import MONDAY, analyzed, flat, write

WARNING = "The preload did not take effect"
PRELOAD = {"LD_PRELOAD": "/opt/missing/libjemalloc.so.2"}


def diagnose_page(client, workload, **query):
    return client.get(f"/o/acme/workloads/{workload.pk}/diagnose", query)


def malloc_stats(held_mib, used_mib):
    sizes = f"system bytes     = {held_mib * MIB}\nin use bytes     = {used_mib * MIB}\n"
    ending = "max mmap regions = 0\nmax mmap bytes   = 0\n"
    return f"Arena 0:\n{sizes}Total (incl. mmap):\n{sizes}{ending}"


def test_the_line_is_for_the_largest_live_replica_unless_the_finding_names_one(
    organization, viewer
):
    write(organization, flat(mib=900, hours=12, replica="dead"))
    write(organization, flat(mib=200, replica="small"))
    workload = analyzed(organization, flat(mib=400, replica="large"))
    line = diagnose_page(viewer, workload).context["capture"].command
    assert line.startswith("kubectl exec --namespace=shop --container=api pod/large -- sh -c")
    for named, captured in (("small", "small"), ("dead", "large")):
        finding = Finding.of(organization).create(
            kind="outlier",
            organization=organization,
            workload=workload,
            replica=named,
            start=0,
            end=0,
            open=True,
        )
        page = diagnose_page(viewer, workload, finding=finding.pk)
        assert f"pod/{captured} " in page.context["capture"].command
        assert ("no longer running" in page.text) == (named == "dead")


@pytest.mark.parametrize(
    ("kind", "platform", "words", "way"),
    [
        ("ContainerApp", Platform.DEDICATED, "exec --resource-group=rg --name=", "container-apps"),
        ("Dyno", None, "heroku ps:exec --dyno=web.1", "heroku"),
        ("Host", Platform.HOST, "sudo sh -c", "systemd"),
        ("", None, "sudo sh -c", "dockerfile"),
    ],
)
def test_the_line_and_remedies_fit_the_platform(organization, viewer, kind, platform, words, way):
    history = flat(mib=1000, replica="web.1", profile=Profile(platform))
    workload = analyzed(organization, replace(history, key=WorkloadKey("rg", "", kind, "api")))
    context = diagnose_page(viewer, workload).context
    assert words in context["capture"].command
    ids = [remedy.id for remedy, _ in context["panel"]["remedies"]]
    assert [one for one in ids if "jemalloc" in one] == [f"jemalloc-{way}"]


def test_a_container_apps_lines_name_it_and_the_replicas_own_revision(organization, viewer):
    replica = "api--v2-5d4f8c7x7k2p"  # No rule leads from this name to its revision.
    history = flat(mib=1000, replica=replica, profile=Profile(Platform.CONSUMPTION))
    history.key = WorkloadKey("rg (eu)", "", "ContainerApp", "api")
    history.spans = [span._replace(release="api--v2") for span in history.spans]
    context = diagnose_page(viewer, analyzed(organization, history)).context
    assert f"--revision=api--v2 --replica={replica} " in context["capture"].command
    jemalloc, _ = context["panel"]["remedies"][0]
    assert "update --name=api '--resource-group=rg (eu)' --set-env-vars" in jemalloc.snippet


def test_an_upload_is_drawn_marked_downloaded_and_deleted(editor, workload, fragmented):
    files = {"capture.gz": gzip.compress(fragmented["capture.txt"]), "s": fragmented["stats.txt"]}
    page = upload(editor, workload, files, replica="<b>api-0", at=iso(MONDAY + HOUR))
    (bar,) = page.context["map"].bars
    assert max(bar.pieces, key=lambda piece: piece.width).label == "glibc arenas"
    assert bar.pieces[-1].left + bar.pieces[-1].width == pytest.approx(100)
    assert "<b>api-0" not in page.text
    (mark,) = editor.get(f"/o/acme/workloads/{workload.pk}/chart").json()["annotations"]
    assert (mark["start"], mark["title"]) == (MONDAY + HOUR, "Snapshot of <b>api-0")
    for file in SnapshotFile.unscoped.all():
        download = editor.get(f"/o/acme/snapshots/files/{file.pk}")
        assert download.getvalue() == files[file.name]
        assert download["Content-Disposition"].startswith("attachment")
    editor.post(f"{mark['url']}delete")
    assert not Snapshot.unscoped.exists()
    assert not SnapshotFile.unscoped.exists()


@pytest.mark.parametrize("files", [{}, {"a.txt": b""}, {"a.png": b"\x89PNG\0\xff"}])
def test_what_cannot_be_read_names_the_formats_and_keeps_what_was_typed(editor, workload, files):
    page = upload(editor, workload, files, replica="api-7")
    assert "Lowtide reads smaps" in page.text
    assert ('value="api-7"' in page.text, Snapshot.unscoped.exists()) == (True, False)


@pytest.mark.parametrize(
    "limit",
    [
        "MAX_FILES",
        "MAX_UNPACKED_BYTES",
        "MAX_STORED_BYTES",
        "MAX_SNAPSHOTS",
        "MAX_ORGANIZATION_BYTES",
    ],
)
def test_past_a_limit_nothing_more_is_kept(editor, workload, fragmented, monkeypatch, limit):
    upload(editor, workload, fragmented)
    monkeypatch.setattr(uploads, limit, 1)
    assert upload(editor, workload, fragmented).context["form"].non_field_errors()
    assert (Snapshot.unscoped.count(), SnapshotFile.unscoped.count()) == (1, 2)


@pytest.mark.parametrize(("replica", "causes"), [("api-0", ["live_growth"]), ("api-1", [])])
def test_two_pastes_side_by_side_show_growth_only_in_one_replica(editor, workload, replica, causes):
    upload(editor, workload, {}, text=malloc_stats(300, 290), replica=replica)
    upload(editor, workload, {}, text=malloc_stats(100, 90), replica="api-0", at=iso(MONDAY))
    later, earlier = Snapshot.unscoped.order_by("pk")
    page = editor.get(later.get_absolute_url(), {"beside": earlier.pk})
    changes = {row.label: change for row, change in page.context["rows"]}
    assert changes["In use by the program"] == "+200 MiB"
    assert [cause.kind for cause in page.context["causes"]] == causes
    assert page.context["sides"][1][0] == ("Later" if causes else "api-1")
    widths = [picture.bars[0].pieces[0].width for *_, picture in page.context["sides"]]
    assert widths == pytest.approx([100 / 3, 100])


def test_a_preload_that_a_snapshot_belies_is_warned_of_until_the_next_release(
    organization, editor, fragmented
):
    releases = [Release("v1", MONDAY), Release("v2", MONDAY + 2 * HOUR, settings=PRELOAD)]
    workload = analyzed(organization, flat(releases=releases))
    assert WARNING not in upload(editor, workload, fragmented, at=iso(MONDAY + HOUR)).text
    assert WARNING not in editor.get(workload.get_absolute_url()).text
    page = upload(editor, workload, fragmented, at=iso(MONDAY + 3 * HOUR))
    assert page.context["panel"]["remedies"][0][0].id == "fix-preload"
    assert WARNING in page.text
    assert WARNING in editor.get(workload.get_absolute_url()).text
    analyzed(organization, flat(releases=[Release("v3", MONDAY + 4 * HOUR, settings=PRELOAD)]))
    assert WARNING not in editor.get(workload.get_absolute_url()).text


@pytest.mark.parametrize(("allocator", "warned"), [("glibc", True), ("jemalloc", False)])
def test_the_agent_can_belie_a_preload_too(organization, viewer, allocator, warned):
    releases = [Release("v1", MONDAY, settings=PRELOAD)]
    workload = analyzed(organization, flat(releases=releases, profile=Profile(allocator=allocator)))
    assert (WARNING in viewer.get(workload.get_absolute_url()).text) == warned


def test_viewers_only_look_and_outsiders_see_nothing(
    editor, viewer, outsider, other_organization, workload, fragmented
):
    pk = upload(editor, workload, fragmented).context["snapshot"].pk
    assert viewer.get(f"/o/acme/snapshots/{pk}/").status_code == 200
    assert upload(viewer, workload, fragmented).status_code == 403
    assert viewer.post(f"/o/acme/snapshots/{pk}/delete").status_code == 403
    own = upload(outsider, write(other_organization, flat()), fragmented).context["snapshot"].pk
    for path in (
        f"snapshots/{pk}/",
        f"snapshots/{own}/?beside={pk}",
        f"snapshots/files/{SnapshotFile.unscoped.filter(snapshot=pk)[0].pk}",
        f"workloads/{workload.pk}/diagnose",
        f"workloads/{workload.pk}/remedies/arena-max/applied",
    ):
        assert outsider.get(f"/o/other/{path}").status_code == 404
    assert outsider.post(f"/o/other/snapshots/{pk}/delete").status_code == 404


def test_each_format_of_the_lab_has_a_page_and_an_smaps_bar_adds_up_to_its_rss(editor, workload):
    folder = public_data("lab/snapshots")
    truths = csv.DictReader((folder / "truth.csv").read_text().splitlines())
    for truth in {row["file"].partition(".")[2]: row for row in truths}.values():
        page = upload(editor, workload, {truth["file"]: (folder / truth["file"]).read_bytes()})
        total = sum(bar.total for bar in page.context["map"].bars)
        assert truth["format"] != "smaps" or total == int(truth["rss_bytes"]), truth["file"]
