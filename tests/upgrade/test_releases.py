"""The database of every release migrates and reads whole, in place and moved between engines."""

import gzip
import json
import subprocess
import sys
from hashlib import sha256
from importlib.metadata import version

import pytest

from tests.support.installation import Installation
from tests.support.services import postgresql
from tests.upgrade.release import RELEASES, SECRET_KEY

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda r: r.name)


def installed(folder, release=None, **environment):
    (folder / "data").mkdir(parents=True)
    if release:
        database = gzip.decompress((release / "lowtide.sqlite3.gz").read_bytes())
        (folder / "data/lowtide.sqlite3").write_bytes(database)
        (folder / "data/secret-key").write_text(SECRET_KEY)
    return Installation(folder, **environment)


def ask(installation, what):
    command = [sys.executable, "-m", "tests.upgrade.release", what]
    top = RELEASES.parents[2]
    return json.loads(subprocess.check_output(command, env=installation.environment, cwd=top))


def read_whole(installation, release, *, has_sessions=True):
    seen = ask(installation, "read")
    facts = json.loads((release / "facts.json").read_text())
    rows, rows_now = facts.pop("rows"), seen["facts"].pop("rows")
    assert seen["facts"] == facts
    if not has_sessions:
        assert (rows.pop("sessions.session"), rows_now["sessions.session"]) == (1, 0)
    assert [label for label, count in rows.items() if not 0 < count <= rows_now[label]] == []
    assert len(seen["pages"]) > 15
    assert {path: status for path, status in seen["pages"].items() if status != 200} == {}


@each_release
def test_its_database_upgrades(release, tmp_path):
    read_whole(installed(tmp_path, release), release)


def test_an_embedded_install_moves_to_postgresql_and_back_with_every_value(tmp_path):
    embedded = installed(tmp_path / "embedded", RELEASES / version("lowtide"))
    saved = embedded.run("backup", tmp_path / "out.gz")
    assert str(tmp_path / "embedded/data/secret-key") in saved.stderr
    assert (tmp_path / "out.gz").stat().st_mode & 0o077 == 0
    contents = ask(embedded, "digests") | {"sessions.session": [0, sha256().hexdigest()]}

    keys = {"LOWTIDE_SECRET_KEY": "a-new-key-" * 6, "LOWTIDE_OLD_SECRET_KEYS": SECRET_KEY}
    with postgresql() as database:
        hosted = installed(tmp_path / "hosted", DATABASE_URL=database.url, **keys)
        hosted.run("restore", tmp_path / "out.gz")
        assert "--replace" in hosted.run("restore", tmp_path / "out.gz", code=2).stderr
        piped = subprocess.check_output([*hosted.command, "backup", "-"], env=hosted.environment)
        assert ask(hosted, "digests") == contents

    again = installed(tmp_path / "again", **keys)
    subprocess.run([*again.command, "restore", "-"], input=piped, env=again.environment, check=True)
    assert ask(again, "digests") == contents


@each_release
def test_its_backup_restores_on_postgresql(release, tmp_path):
    with postgresql() as database:
        hosted = installed(tmp_path, DATABASE_URL=database.url, LOWTIDE_SECRET_KEY=SECRET_KEY)
        hosted.run("restore", release / "backup.gz")
        read_whole(hosted, release, has_sessions=False)
