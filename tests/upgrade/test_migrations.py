"""What the data migrations make of rows that release 0.1.0 could have stored."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.upgrade.release import RELEASES
from tests.upgrade.test_releases import installed

YEARS_LATER = """
import time
from lowtide.config.startup import start_django
start_django()
from lowtide.accounts.models import Organization
from lowtide.pipeline.retention.apply import apply_retention
from lowtide.pipeline.retention.empty_workloads import delete_empty_workloads
organization, now = Organization.objects.get(slug="acme"), int(time.time()) + 10**8
apply_retention(organization, now)
delete_empty_workloads(organization, now)
"""


def test_patterns_decisions_emails_and_jobs_keep_their_meaning(tmp_path):
    lowtide = installed(tmp_path, RELEASES / "0.1.0")

    def run(*statements):
        with closing(sqlite3.connect(tmp_path / "data/lowtide.sqlite3")) as database, database:
            return [database.execute(statement).fetchall() for statement in statements]

    exclusions = json.dumps({"exclusions": "a b, c\r\nprod / shop"})
    run(
        f"UPDATE reclaim_storedpreferences SET \"values\" = '{exclusions}'",
        "UPDATE fleet_source SET exclude = 'kube-system  */istio-proxy', watermark = 2000000",
        "UPDATE fleet_alias SET kind = 'CronJob' WHERE name = 'full'",
        "UPDATE fleet_workload SET team = 'shop' WHERE name = 'roomy'",
        "UPDATE reports_subscription SET team = 'search'",
        "UPDATE reports_report SET subject = 'Acme / shop: 1 GiB reclaimable'",
    )
    run("UPDATE reclaim_storedadvice SET document = json_set(document, '$.changes', json('[]'))")
    run(
        "INSERT INTO api_token (organization_id, name, digest, hint, scopes, author, created_at)"
        " SELECT 1, column1, column1, '', '[]', column1, '2026-01-01' FROM (VALUES"
        " ('owner@lowtide.localhost'), ('left@example.com'), ('The server''s command line'))"
    )
    lowtide.run("findings")
    assert run("SELECT personal, holder_id FROM api_token ORDER BY id") == [
        [(False, None), (True, 1), (True, None), (False, None)]
    ]
    assert run("SELECT 1 FROM reclaim_storedadvice WHERE document LIKE '%\"changes\"%'") == [[]]
    stored, sources, blind, reports, advice, due = run(
        'SELECT "values" FROM reclaim_storedpreferences',
        "SELECT exclude, backlog FROM fleet_source WHERE kind = 'prometheus'",
        "SELECT name, blind_spots FROM fleet_alias WHERE blind_spots IS NOT NULL",
        "SELECT team FROM reports_report",
        "SELECT workload_id FROM reclaim_storedadvice WHERE samples_end > 0"
        " AND decided_sizes = advised_sizes AND advised_sizes != '' ORDER BY 1",
        "SELECT subject_id FROM jobs_job WHERE kind = 'detect' AND due_at > 0 ORDER BY 1",
    )
    assert json.loads(stored[0][0]) == {"exclusions": "a\nb, c\r\nprod / shop"}
    assert sources == [("kube-system\n*/istio-proxy", "[[790400, 2000000]]")]
    assert (blind, reports) == ([("full", '["kills"]')], [("shop",)])
    assert advice == due != []

    lowtide.run("advice")  # With no worker, it is this that advises them again.
    assert lowtide.findings()["roomy"]["advice"]["summary"].endswith("from 1 GiB to 128 MiB.")

    # Years later, its results are all there, even with nothing open or touched by a person.
    run(
        "UPDATE fleet_workload SET retired = 1",
        "UPDATE fleet_annotation SET automatic = 1, edited = 0, key = id",
        "UPDATE findings_finding SET open = 0, withdrawn = 0",
    )
    tables = ("fleet_annotation", "findings_finding", "changes_comparison", "changes_rollout")
    queries = [f"SELECT id FROM {table} ORDER BY id" for table in tables]
    results = run(*queries)
    subprocess.run([sys.executable, "-c", YEARS_LATER], env=lowtide.environment, check=True)
    assert all(results)
    assert run(*queries, "SELECT 1 FROM store_chunk") == [*results, []]
