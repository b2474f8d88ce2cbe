import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from lowtide.accounts.models import Organization
from lowtide.backups.dump import write_backup
from lowtide.backups.restore import restore_backup
from lowtide.fleet.models import Source, Workload
from lowtide.reports.models import Subscription
from lowtide.units import InputError
from tests.support.populated import SOURCE_OPTIONS, contents
from tests.support.stored import analyzed, flat

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def backup(organization):
    analyzed(organization, flat(mib=1000))
    source = Source.of(organization).get()
    source.options = SOURCE_OPTIONS
    source.save()
    write_backup(file := io.BytesIO())
    return file.getvalue()


def restore(backup, **options):
    return restore_backup(io.BytesIO(backup), **options)


def lines_of(backup):
    return [json.loads(line) for line in gzip.decompress(backup).splitlines()]


def backup_of(lines):
    return gzip.compress("".join(f"{json.dumps(line)}\n" for line in lines).encode())


def with_a_table_misspelt(backup):
    uncompressed = gzip.compress(gzip.decompress(backup), 0)
    return uncompressed.replace(b'"fleet.alias"', b'"fleet.aliaz"')


def test_a_restore_undoes_what_came_after_and_new_rows_get_new_ids(organization, backup):
    before = contents()
    analyzed(organization, flat("later"))
    restore(backup)
    assert contents() == before
    assert analyzed(organization, flat("later")).pk != Workload.of(organization).get(name="api").pk


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda _: b"", id="empty"),
        pytest.param(lambda _: b"timestamp,workload\n", id="another file"),
        pytest.param(lambda _: backup_of([{"workloads": []}]), id="other JSON"),
        pytest.param(lambda whole: whole[:-100], id="cut short"),
        pytest.param(lambda whole: backup_of(lines_of(whole)[:-1]), id="no last line"),
        pytest.param(with_a_table_misspelt, id="a changed letter"),
        pytest.param(lambda whole: whole[:-900] + b"\xff" * 4 + whole[-896:], id="changed bytes"),
    ],
)
def test_a_damaged_backup_changes_nothing(organization, backup, damage):
    Organization.objects.create(slug="later")
    before = contents()
    with pytest.raises(InputError, match="not a whole Lowtide backup"):
        restore(damage(backup))
    assert contents() == before


def test_it_needs_the_secret_key_and_does_not_hold_it(organization, backup, settings):
    old_key, settings.SECRET_KEY = settings.SECRET_KEY, "another"
    for secret in (old_key, SOURCE_OPTIONS["token"]):
        assert secret.encode() not in gzip.decompress(backup)
    with pytest.raises(InputError, match="LOWTIDE_OLD_SECRET_KEYS"):
        restore(backup)
    assert restore(backup, check_key=False)
    settings.SECRET_KEY_FALLBACKS = [old_key]
    restore(backup)
    assert Source.of(organization).get().options == SOURCE_OPTIONS


def test_a_newer_releases_backup_is_refused(backup):
    header, *rest = lines_of(backup)
    header["migrations"].append(["store", "9999_future"])
    with pytest.raises(InputError, match="newer Lowtide"):
        restore(backup_of([header, *rest]))


def test_a_database_that_a_newer_release_upgraded_is_not_backed_up_in_part(organization):
    recorder = MigrationRecorder(connection)
    recorder.record_applied("store", "9999_future")
    try:
        with pytest.raises(InputError, match="newer Lowtide"):
            write_backup(io.BytesIO())
    finally:
        recorder.record_unapplied("store", "9999_future")


def test_a_backup_from_before_an_app_existed_is_upgraded(organization, backup):
    header, *rest = lines_of(backup)
    header["migrations"] = [one for one in header["migrations"] if one[0] != "reports"]
    restore(backup_of([header, *rest]))
    assert Workload.of(organization).count() == 1
    assert not Subscription.of(organization).exists()


def test_a_backup_is_of_one_moment_and_holds_no_writer_up(organization, backup, monkeypatch):
    def write_meanwhile():
        analyzed(organization, flat("meanwhile"))
        connection.close()

    def dumps_and_write(line, dumps=json.dumps, **options):
        if isinstance(line, dict) and line.get("table") == "fleet.alias":
            with ThreadPoolExecutor() as thread:
                thread.submit(write_meanwhile).result()
        return dumps(line, **options)

    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr(json, "dumps", dumps_and_write)
        write_backup(file := io.BytesIO())
    assert Workload.of(organization).count() == 2
    restore(file.getvalue())
    assert contents() == before
