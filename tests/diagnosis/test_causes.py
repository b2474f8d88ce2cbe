import json

import pytest

from lowtide.units import MIB
from tests.diagnosis.listings import (
    LIBC,
    PROGRAM,
    STACK,
    arenas,
    diagnose_texts,
    kinds,
    malloc_stats,
    smaps,
)


def node_usage(rss, total, used):
    return json.dumps({"rss": rss, "heapTotal": total, "heapUsed": used, "external": 25004037})


def test_full_arenas_show_in_the_top_rows_of_a_pmap():
    rows = [
        f"{0x7F8A00000000 + index * 64 * MIB:016x}   65536   65400   65400 rw---   [ anon ]"
        for index in range(5)
    ]
    diagnosis = diagnose_texts("\n".join(rows))
    assert (kinds(diagnosis), diagnosis.allocator) == ({"glibc_arenas"}, "glibc")


def test_arenas_on_a_32_bit_system_are_one_mebibyte():
    libraries = [
        (0x08048000, 4, 4, "r-xp", "/app/server"),
        (0xB7D00000, 1200, 500, "r-xp", "/lib/libc-2.11.1.so"),
        (0xBFF00000, 84, 12, "rw-p", "[stack]"),
    ]
    thread = [(0xB3FFF000, 4, 0, "---p", ""), (0xB4000000, 8192, 8, "rw-p", "")]
    text = smaps(libraries, thread, arenas(4, 132, base=0xB5000000, heap_kib=1024))
    assert diagnose_texts(text).snapshots[0].arenas == 4


def test_an_arena_that_has_filled_heaps_is_still_one_arena():
    joined = arenas(1, 2 * 65536 + 500, heap_kib=3 * 65536)
    (snapshot,) = diagnose_texts(smaps(PROGRAM, joined, LIBC, STACK)).snapshots
    assert (snapshot.arenas, snapshot.arena_heaps) == (1, 3)


@pytest.mark.parametrize(
    ("paths", "allocator"),
    [
        (["/lib/ld-musl-aarch64.so.1"], "musl"),
        (["/usr/lib/x86_64-linux-musl/libc.so"], "musl"),
        (["/system/lib/libc.so", "/system/bin/linker"], None),
        (["/lib/libc.so.6", "/lib/libtcmalloc_minimal.so.4.5.10 (deleted)"], "tcmalloc"),
        (["/lib/libc.so.6", "/opt/libjemalloc/libz.so.1"], "glibc"),
    ],
)
def test_the_allocator_is_known_by_the_libraries_that_are_mapped(paths, allocator):
    rows = [(0x7FF000000000 + n * MIB, 4, 4, "r-xp", path) for n, path in enumerate(paths)]
    assert diagnose_texts(smaps(PROGRAM, rows, STACK)).allocator == allocator


@pytest.mark.parametrize("base", [0xC000000000, 0x700000000], ids=["Go", "JVM"])
def test_a_runtime_heap_aligned_like_arenas_is_not_arenas(base):
    diagnosis = diagnose_texts(smaps(PROGRAM, arenas(4, 60000, base=base), LIBC, STACK))
    assert (diagnosis.snapshots[0].arenas, diagnosis.causes) == (0, [])


def test_jemalloc_that_is_mapped_while_glibc_grows_arenas_is_not_the_allocator():
    plugin = [(0x7FE000000000, 600, 300, "r-xp", "/lib/libjemalloc.so.2")]
    assert diagnose_texts(smaps(PROGRAM, plugin, LIBC, STACK)).allocator == "jemalloc"
    assert diagnose_texts(smaps(PROGRAM, arenas(4, 900), plugin, LIBC, STACK)).allocator == "glibc"


def test_a_node_process_can_have_both_v8_pages_and_arenas():
    pages = [(0x1000000000 + index * MIB, 256, 256, "rw-p", "") for index in range(1461)]
    other = [(0x7FA000001000, 200_000, 200_000, "rw-p", "")]
    diagnosis = diagnose_texts(smaps(PROGRAM, pages, arenas(8, 11_000), other, LIBC, STACK))
    assert (kinds(diagnosis), diagnosis.runtime) == ({"v8_heap", "glibc_arenas"}, "node")


def test_nodes_buffers_show_in_its_mappings_alone_and_a_mapped_file_is_not_one():
    node = [(0x400000, 40_000, 40_000, "r-xp", "/usr/bin/node")]
    for name, cause in (("[heap]", "native_memory"), ("/data/index", "page_cache")):
        large = [(0x6000000, 350_000, 350_000, "rw-p", name)]
        assert kinds(diagnose_texts(smaps(node, large, LIBC, STACK))) == {cause}


@pytest.mark.parametrize(
    ("start", "library", "summary", "capture"),
    [
        (0xC000000000, "libz.so.1", "is Go's heap", "pprof"),
        (0x700000000, "libjvm.so", "in the JVM is usually its own heap", "jcmd"),
        (0x20000000000, "libmimalloc.so.2", "cannot tell whether it is live", "lowtide trial"),
        (0x20000000000, "libtcmalloc.so.4", "cannot tell whether it is live", "malloc_stats"),
    ],
)
def test_without_a_cause_the_next_step_fits_who_holds_the_memory(start, library, summary, capture):
    rows = [(start, 300_000, 300_000, "rw-p", ""), (0x7FE000000000, 4, 4, "r-xp", f"/{library}")]
    diagnosis = diagnose_texts(smaps(PROGRAM, rows, LIBC, STACK))
    assert summary in diagnosis.summary
    assert capture in diagnosis.unknowns[0].capture_next


def test_node_figures_part_a_sick_pod_from_a_healthy_one():
    sick = node_usage(697303040, 135147520, 126842024)
    healthy = node_usage(281395200, 113913856, 104892656)
    assert kinds(diagnose_texts(sick)) == {"native_memory"}
    assert kinds(diagnose_texts(healthy)) == set()
    rows = {row.label: row for row in diagnose_texts(sick, healthy).side_by_side.rows}
    assert (rows["RSS"].first_bytes, rows["RSS"].second_bytes) == (697303040, 281395200)


def test_a_node_heap_that_only_warms_up_is_not_growing():
    def log(sizes):
        return "\n".join(node_usage(250 * MIB, 100 * MIB, size * MIB) for size in sizes)

    assert kinds(diagnose_texts(log(range(10, 100, 8)))) == {"live_growth"}
    assert kinds(diagnose_texts(log([10, 30, 60, 80, 81, 80, 82, 81, 82]))) == set()


def test_more_in_use_later_is_live_growth_but_more_held_is_not():
    earlier = malloc_stats((100, 95))
    assert kinds(diagnose_texts(earlier, malloc_stats((200, 195)))) == {"live_growth"}
    assert kinds(diagnose_texts(earlier, malloc_stats((200, 96)))) == {"allocator_retention"}


def test_free_memory_that_glibc_has_trimmed_is_not_blamed():
    statistics = malloc_stats((1, 1), (60, 8), (60, 8))
    trimmed = smaps(PROGRAM, arenas(2, 9000), LIBC, STACK)
    assert kinds(diagnose_texts(statistics)) == {"glibc_arenas"}
    assert kinds(diagnose_texts(statistics, trimmed)) == set()


def test_a_tmpfs_is_not_page_cache():
    stat = f"anon {100 * MIB}\nfile {900 * MIB}\nshmem {880 * MIB}\n"
    assert kinds(diagnose_texts(stat)) == {"shared_memory"}


def rollup(private_mib, shared_mib):
    private, shared = private_mib * 1024, shared_mib * 1024
    return (
        f"55d000000000-7ffc00021000 ---p 00000000 00:00 0 [rollup]\nRss: {private + shared} kB\n"
        f"Pss: {private} kB\nShared_Dirty: {shared} kB\nPrivate_Dirty: {private} kB\n"
        f"Anonymous: {private + shared} kB\n"
    )


def test_only_forks_that_share_little_are_unshared_workers():
    assert kinds(diagnose_texts(rollup(200, 4), rollup(201, 4))) == {"unshared_workers"}
    assert kinds(diagnose_texts(rollup(200, 0), rollup(201, 0))) == set()  # One process, twice.
    assert kinds(diagnose_texts(rollup(200, 60), rollup(201, 60))) == set()  # Already preloaded.
