"""Wherever advice is shown, its heap is shown with it."""

import csv
import io

import pytest

from lowtide.analysis.advice.model import HeapFlag, Setting, SettingChange
from lowtide.api.models import create_token
from lowtide.fleet.models import Workload
from lowtide.reclaim.totals import Ledger
from lowtide.units import GIB, MIB
from tests.support.advised import advised, decided


def with_heap(organization, mib=512):
    return advised(
        organization,
        changes=(
            SettingChange(Setting.LIMIT, 3 * GIB, GIB),
            SettingChange(Setting.HEAP, 2 * GIB, mib * MIB),
        ),
        current_heap_bytes=2 * GIB,
        recommended_heap_bytes=mib * MIB,
        heap_flags=(HeapFlag("JAVA_OPTS", "-Xmx2g", f"-Xmx{mib}m"),),
    )


def status(organization):
    return Ledger(organization, Workload.of(organization)).lines[0].status


def test_the_flag_is_on_every_page_and_export(organization, viewer):
    page, edit = with_heap(organization).get_absolute_url(), "-Xmx2g to -Xmx512m in JAVA_OPTS"
    for path in ("", "emails/preview", "export.yaml"):
        assert edit in viewer.get(f"/o/acme/reclaim/{path}").text
    panel = viewer.get(page).text
    assert (edit in panel, "kubectl patch" in panel) == (True, False)
    (row,) = csv.DictReader(io.StringIO(viewer.get("/o/acme/reclaim/export.csv").text))
    assert (row["recommended_heap_bytes"], row["heap_flags"]) == (f"{512 * MIB}", f"change {edit}")
    headers = {"Authorization": f"Bearer {create_token(organization, 'test')}"}
    (item,) = viewer.get("/api/v1/advice", headers=headers).json()["items"]
    assert item["heap_flags"][0]["after"] == "-Xmx512m"


@pytest.mark.parametrize(("decision", "drifted"), [("accepted", "open"), ("declined", "declined")])
def test_a_decision_notices_the_heap(organization, decision, drifted):
    decided(advised(organization), decision)
    workload = with_heap(organization)
    assert status(organization) == "open"
    decided(workload, decision)
    with_heap(organization)
    assert status(organization) == decision
    with_heap(organization, 640)
    assert status(organization) == drifted
