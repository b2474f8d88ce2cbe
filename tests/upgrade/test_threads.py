import sqlite3
from contextlib import closing

from tests.upgrade.release import RELEASES
from tests.upgrade.test_releases import installed


def test_notes_become_threads_and_summaries_gain_their_columns(tmp_path):
    lowtide = installed(tmp_path, RELEASES / "0.1.0")

    def run(statement):
        with closing(sqlite3.connect(tmp_path / "data/lowtide.sqlite3")) as database, database:
            return database.execute(statement).fetchall()

    ((user, email),) = run("SELECT id, email FROM accounts_user ORDER BY id LIMIT 1")
    run(f"UPDATE findings_finding SET responder = '{email}' WHERE note != ''")
    notes = run("SELECT id, response, note, responder FROM findings_finding WHERE note != ''")
    lowtide.run("findings")
    entries = run("SELECT finding_id, action, text, author, author_key FROM findings_threadentry")
    assert entries == [(*note, f"user {user}") for note in notes] != []
    assert run("SELECT DISTINCT request_bytes, sampled_at > 0 FROM findings_summary") == [
        (2**30, 1)
    ]
