"""Diagnoses an upload, and keeps it."""

import gzip
import threading
from dataclasses import asdict, replace

from django.db import transaction
from django.db.models import Sum

from lowtide.diagnosis.diagnose import diagnose
from lowtide.fleet.models import Workload
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.snapshots.models import Snapshot, SnapshotFile
from lowtide.units import GIB, MIB, InputError, format_bytes

MAX_FILES = 50
MAX_UNPACKED_BYTES = 64 * MIB  # Holds the largest smaps. Reading takes several times as much.
MAX_STORED_BYTES = 16 * MIB  # Of one upload, compressed. An smaps shrinks to under a tenth.
MAX_ORGANIZATION_BYTES = GIB
MAX_SNAPSHOTS = 100  # Of one workload.
COMPRESSION_LEVEL = 3  # Someone is waiting, and higher levels gain little on these files.

_one_at_a_time = threading.Lock()  # Bounds a web process's memory.


def store_snapshot(
    workload: Workload, files: list[tuple[str, bytes]], *, replica: str, at: int, author: str
) -> Snapshot:
    """Takes (name, content) pairs. Raises InputError, and keeps nothing, if any is unreadable."""
    if len(files) > MAX_FILES:
        raise InputError(f"Give up to {MAX_FILES} files at a time.")
    with _one_at_a_time:
        diagnosis = diagnose(files, MAX_UNPACKED_BYTES)
    packed = [gzip.compress(content, COMPRESSION_LEVEL) for _, content in files]
    # The pages read processes, and a log's last record. The files have the rest.
    processes = [replace(one, node_records=one.node_records[-1:]) for one in diagnosis.processes]
    snapshot = Snapshot(
        organization_id=workload.organization_id,
        workload=workload,
        replica=replica,
        at=at,
        author=author,
        stored_bytes=sum(map(len, packed)),
        document=asdict(replace(diagnosis, snapshots=[], processes=processes)),
        summary=diagnosis.summary,
        allocator=diagnosis.allocator or "",
    )
    with transaction.atomic():
        workload.lock()
        _check_room(snapshot)
        snapshot.save()
        for (name, content), small in zip(files, packed, strict=True):
            SnapshotFile(
                organization_id=workload.organization_id,
                snapshot=snapshot,
                name=name,
                size_bytes=len(content),
                packed=small,
            ).save()
        advise_again(workload)
    return snapshot


def advise_again(workload: Workload) -> None:
    """A snapshot may be all that shows a JVM, whose heap a cut must allow for."""
    queue.request(workload.organization_id, JobKind.DETECT, {workload.pk: queue.now()})


def _check_room(snapshot: Snapshot) -> None:
    kept = Snapshot.of(snapshot.organization_id)
    if snapshot.stored_bytes > MAX_STORED_BYTES:
        limit = format_bytes(MAX_STORED_BYTES)
        raise InputError(f"Compressed, the files come to over {limit}. Give fewer processes.")
    if kept.filter(workload=snapshot.workload).count() >= MAX_SNAPSHOTS:
        raise InputError(f"A workload keeps {MAX_SNAPSHOTS} snapshots. Delete an old one first.")
    used = kept.aggregate(total=Sum("stored_bytes", default=0))["total"]
    if used + snapshot.stored_bytes > MAX_ORGANIZATION_BYTES:
        limit = format_bytes(MAX_ORGANIZATION_BYTES)
        raise InputError(f"An organization keeps {limit} of snapshots. Delete old ones first.")
