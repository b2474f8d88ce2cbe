import gzip
import json
from contextlib import suppress
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowtide.diagnosis.model import AllocatorStatistics
from lowtide.diagnosis.reading import read_files
from lowtide.units import MIB, InputError
from tests.diagnosis.listings import (
    LIBC,
    PROGRAM,
    STACK,
    arenas,
    diagnose_texts,
    malloc_stats,
    smaps,
)
from tests.diagnosis.test_formats import NATIVE_MEMORY, POD

SMAPS = smaps(PROGRAM, arenas(3, 9000), LIBC, STACK)
PMAP = """ops@web-1:~$ sudo pmap -x 812
812:   /app/server --port 80
Address           Kbytes     RSS   Dirty Mode  Mapping
000055d000000000       4       4       0 r-x-- server
00007f0000000000    9000    9000    9000 rw---   [ anon ]
00007f00008ca000   56536       0       0 -----   [ anon ]
00007ff000000000    1400     900       0 r-x-- libc.so.6
00007ffc00000000     132      20      20 rw---   [ stack ]
---------------- ------- ------- -------
total kB           67072    9924    9020
ops@web-1:~$
"""
SAMPLES = [
    SMAPS,
    PMAP,
    "00400000-7ffd0000 ---p 00000000 00:00 0 [rollup]\nRss: 90 kB\nPss: 80 kB\nAnonymous: 70 kB\n",
    malloc_stats((40, 30), (60, 5), (60, 5)),
    '<malloc version="1"><heap nr="0"><system type="current" size="900"/></heap>\n'
    '<total type="rest" count="1" size="10"/>\n<system type="current" size="900"/></malloc>',
    "Allocated: 14201024, active: 16102400, mapped: 48201000, retained: 21010000\n",
    '{"jemalloc": {"stats": {"allocated": 100, "active": 200, "resident": 300}}}',
    "MALLOC:        9933864 (    9.5 MiB) Bytes in use by application\n"
    "MALLOC: +    183004120 (  174.5 MiB) Bytes in page heap freelist\n"
    "MALLOC: =    192937984 (  184.0 MiB) Actual memory used (physical + swap)\n",
    "{ rss: 42414080, heapTotal: 5775360, heapUsed: 4805512, external: 1193051 }\n",
    "anon 411045888\nfile 8192\nshmem 0\n",
    "cache 4096\nrss 8192\ntotal_rss 9000\nhierarchical_memory_limit 2147483648\n",
    NATIVE_MEMORY,
    POD.partition("  proxy:")[0],
    " garbage-first heap   total 716800K, used 512000K\n",
    "Name:\tapp\nPid:\t42\nVmRSS:\t819200 kB\nRssAnon:\t798720 kB\nThreads:\t9\n",
    "{Sys:9437184 HeapAlloc:3145728 HeapSys:8388608 HeapIdle:4194304 HeapReleased:2097152}\n",
    "Address Perm Offset Device Inode Size Rss Pss Mapping\n"
    "55aa01000000 rw-p 00000000 00:00 0 400 300 200 [heap]\n400 300 200 KB\n",
]


def only(text):
    (snapshot,) = diagnose_texts(text).snapshots
    return snapshot


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: "\x1b[1;32m$\x1b[0m cat it\n\n" + text.replace("\n", "  \n    "),
    ],
    ids=["gzipped", "by PowerShell", "with a byte-order mark", "pasted and indented"],
)
def test_a_file_reads_the_same_however_it_was_saved(save):
    for text in SAMPLES:
        assert only(save(text)) == only(text)


def test_a_sorted_pmap_reads_like_the_plain_one():
    assert only("\n".join(sorted(PMAP.splitlines(), reverse=True))) == only(PMAP)
    assert (only(PMAP).pid, only(PMAP).arenas, only(PMAP).rss_bytes) == (812, 1, 9924 * 1024)


def test_a_mapping_that_grew_while_it_was_read_counts_once():
    before_growing = [(0x7F0000000000, 8000, 8000, "rw-p", "")]
    assert only(smaps(PROGRAM, before_growing, arenas(3, 9000), LIBC, STACK)) == only(SMAPS)
    twice = PMAP.replace(
        "00007f00000", "00007f0000000000 8000 8000 8000 rw--- [ anon ]\n00007f00000"
    )
    assert only(twice.replace("67072    9924    9020", "75072 17924 17020")) == only(PMAP)


def test_a_pmap_cut_above_its_total_claims_no_total():
    snapshot = only("\n".join(PMAP.splitlines()[:6]))
    assert (snapshot.cut_short, snapshot.rss_bytes, snapshot.arenas) == (True, None, None)


def test_an_old_pmap_without_resident_sizes_still_names_the_allocator():
    snapshot = only(
        "Address   Kbytes     RSS    Anon  Locked Mode   Mapping\n"
        "08048000       4       -       -       - r-x--  httpd\n"
        "b7d00000    1200       -       -       - r-x--  libc-2.5.so\n"
        "bff00000      84       -       -       - rw---    [ stack ]\n"
        "total kB    1288       -       -       -\n"
    )
    assert (snapshot.allocator, snapshot.rss_bytes) == ("glibc", None)


def test_busybox_pmap_gives_pss_and_not_rss():
    snapshot = only(
        "1: /app/server\nAddress\t  Kbytes     PSS   Dirty    Swap  Mode  Mapping\n"
        "00007ff000000000     300     120       0       0  r-xp  /lib/ld-musl-x86_64.so.1\n"
        "total                300     120       0       0\n"
    )
    assert (snapshot.allocator, snapshot.rss_bytes, snapshot.pss_bytes) == ("musl", None, 122880)


@pytest.mark.parametrize("text", [SMAPS, PMAP, SAMPLES[2]])
def test_processes_run_together_in_one_file_stay_apart(text):
    sizes = [snapshot.rss_bytes for snapshot in diagnose_texts(text * 3).snapshots]
    assert sizes == [only(text).rss_bytes] * 3


def test_one_process_pasted_in_two_formats_is_one_snapshot():
    snapshot = only(PMAP + malloc_stats((1, 1), (8, 2)))
    assert (snapshot.rss_bytes, snapshot.statistics.in_use_bytes) == (9924 * 1024, 3 * MIB)


def test_node_figures_that_a_script_gave_units_are_read():
    text = json.dumps({"rss": "100.5 MB", "heapTotal": "20 MB", "heapUsed": "10 MB"})
    assert only(text).rss_bytes == 100.5 * MIB


def test_figures_typed_without_colons_are_read():
    assert only("rss 100.5 MB\nheapTotal 20 MB\nheapUsed 10 MB\n").rss_bytes == 100.5 * MIB
    typed = only("allocated 14201024, active 16102400, mapped 48201000, retained 21010000")
    assert typed.statistics == AllocatorStatistics(held_bytes=16102400, in_use_bytes=14201024)


def test_tcmallocs_statistics_show_what_it_keeps():
    diagnosis = diagnose_texts(SAMPLES[7])
    assert diagnosis.snapshots[0].statistics == AllocatorStatistics(192937984, 9933864)
    assert (diagnosis.allocator, diagnosis.causes[0].kind) == ("tcmalloc", "allocator_retention")


def test_glibcs_zeros_under_another_allocator_do_not_pass_for_glibc():
    zeros = malloc_stats((0, 0))
    assert only(zeros).allocator is None
    assert "all zero" in diagnose_texts(zeros).unknowns[0].cannot_tell
    mimalloc = [(0x7FE000000000, 100, 100, "r-xp", "/lib/libmimalloc.so.2")]
    (process,) = diagnose_texts(smaps(PROGRAM, mimalloc, LIBC, STACK), zeros).processes
    assert process.allocator == "mimalloc"


@pytest.mark.parametrize("content", [b"", b"hello", b"\x89PNG\x00\xff", b'<malloc version="1">'])
def test_an_unreadable_file_is_named_along_with_the_formats(content):
    with pytest.raises(InputError, match=r"file-1 .* smaps_rollup, pmap -x"):
        diagnose_texts(SMAPS, content)


def test_a_damaged_gzip_file_is_called_that():
    with pytest.raises(InputError, match="damaged"):
        diagnose_texts(gzip.compress(SMAPS.encode())[:-20])


def test_the_size_limit_counts_all_files_once_unpacked():
    packed = gzip.compress(SMAPS.encode() + b"\n" * 600_000)
    read_files([("a", packed)], MIB)
    with pytest.raises(InputError, match="unpacked"):
        read_files([("a", packed), ("b", packed)], MIB)


def test_too_many_processes_are_refused():
    with pytest.raises(InputError, match="over 1,000"):
        diagnose_texts(SAMPLES[2] * 1001)


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(SAMPLES))
    scraps = st.sampled_from(["0", "9" * 15, "9" * 5000, "f" * 16, "\n", "-", "\0", *SAMPLES])
    for _ in range(draw(st.integers(0, 4))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 30))
        text = text[:start] + draw(scraps | st.text(max_size=5)) + text[end:]
    return text.encode()


@settings(max_examples=400)
@given(st.lists(damaged() | st.binary(max_size=40), min_size=1, max_size=3))
def test_damaged_files_give_a_storable_diagnosis_or_a_message(contents):
    with suppress(InputError):
        diagnosis = diagnose_texts(*contents)
        assert "\\u0000" not in json.dumps(asdict(diagnosis), allow_nan=False)
        assert all(size >= 0 for s in diagnosis.snapshots for size in s.regions.values())
