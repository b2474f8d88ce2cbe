"""Figures from the runtimes and from Kubernetes, and listings that say less than they seem to."""

import json

import pytest

from lowtide.diagnosis.model import HeapUsage
from lowtide.diagnosis.processes import details_of
from lowtide.units import GIB, MIB, InputError
from tests.diagnosis.listings import LIBC, PROGRAM, STACK, arenas, diagnose_texts, kinds, smaps
from tests.support.data import public_data

NATIVE_MEMORY = """77:
Total: reserved=2581846KB +2KB, committed=921600KB +6KB
       mmap:   reserved=2519104KB, committed=825624KB
-                 Java Heap (reserved=1048576KB, committed=716800KB)
                            (mmap: reserved=1048576KB, committed=716800KB)
-                    Thread (reserved=20533KB, committed=1024KB)
                            (thread #20)
-                     Other (reserved=50MB +1MB, committed=50MB +1MB)
"""
GO = {"Sys": 90, "HeapAlloc": 30, "HeapSys": 80, "HeapIdle": 45, "HeapReleased": 20}
POD = """Name:         cart-5d4f8-x7k2p
Containers:
  cart:
    Container ID:   containerd://1f
    Image:          cart:7
    State:          Waiting
      Reason:       CrashLoopBackOff
    Last State:     Terminated
      Reason:       OOMKilled
      Exit Code:    137
    Restart Count:  12
    Limits:
      cpu:     500m
      memory:  1073741824000m
    Requests:
      memory:  100Mi
  proxy:
    Container ID:   containerd://2e
    Image:          proxy:1
    State:          Running
    Last State:     Terminated
      Reason:       Error
      Exit Code:    137
    Restart Count:  1
    Requests:
      memory:  64Mi
"""


def only(*texts):
    (process,) = diagnose_texts(*texts).processes
    return process


def wrapped_stats(*arena_mibs, mapped=0):
    totals = [sum(column) + mapped for column in zip(*arena_mibs, strict=True)]
    names = [*(f"Arena {n}" for n in range(len(arena_mibs))), "Total (incl. mmap)"]
    return "".join(
        f"{name}:\nsystem bytes = {held % 4096 << 20}\nin use bytes = {used % 4096 << 20}\n"
        for name, (held, used) in zip(names, [*arena_mibs, totals], strict=True)
    )


@pytest.mark.parametrize(
    ("number", "mibs", "words"),
    [
        (12, {"Held by the allocator": 7500, "In use by the program": 3450}, "counter wrapped"),
        (13, {"Held by the allocator": 1000, "In use by the program": 400}, "(40%)"),
        (14, {"rss": 307204 / 1024, "pss": 307204 / 1024}, "anonymous"),
        (15, {"rss": 800, "Peak RSS": 900}, "780 MiB of 800 MiB"),
        (16, {"Committed in all": 1024, "Heap committed": 768}, "the heap takes 768 MiB"),
        (17, {"Heap in use": 100, "Heap idle and not released": 150}, "Go's heap"),
        (18, {}, "OOMKilled, with a limit of 256 MiB. It has had 3 restarts."),
        (28, {"rss": 100}, "690 MiB of 820 MiB (84%) is reclaimable slab"),
        (29, {"rss": 50, "V8 heapTotal": 200}, "probably swapped"),
    ],
)
def test_files_as_people_bring_them(number, mibs, words):
    (path,) = public_data("field").glob(f"{number}-*")
    diagnosis = diagnose_texts(path.read_bytes())
    (process,) = diagnosis.processes
    sizes = details_of(process) | {"rss": process.rss_bytes, "pss": process.pss_bytes}
    assert {label: sizes[label] / MIB for label in mibs} == mibs
    facts = [fact for cause in diagnosis.causes for fact in cause.evidence]
    assert words in " ".join([diagnosis.summary, *facts])


@pytest.mark.parametrize(
    ("text", "held", "in_use"),
    [
        (wrapped_stats((5000, 2000), (100, 90)), 5100, 2090),
        (wrapped_stats((3000, 1000), (3000, 2500), mapped=700), 6700, 4200),
        (wrapped_stats((5000, 2000)).partition("Total")[1:], 5000, 2000),
    ],
)
def test_wrapped_counters_are_unwrapped_and_said_to_be(text, held, in_use):
    process = only("".join(text))
    assert (process.statistics.held_bytes, process.in_use_bytes) == (held * MIB, in_use * MIB)
    assert "wrapped" in process.caveat


def test_counters_that_both_wrapped_are_no_proof_of_retention():
    heap = [(0x55D100000000, 5000 << 10, 5000 << 10, "rw-p", "[heap]")]
    diagnosis = diagnose_texts(smaps(PROGRAM, heap, LIBC, STACK), wrapped_stats((5000, 4500)))
    assert {cause.confidence for cause in diagnosis.causes} == {"possible"}
    assert "wrapped" in diagnosis.unknowns[0].cannot_tell


@pytest.mark.parametrize("lines", [1, 3])
def test_an_smaps_that_lacks_its_top_says_so_and_is_not_compared(lines):
    whole = smaps(PROGRAM, arenas(3, 9000), LIBC, STACK)
    cut = "".join(whole.splitlines(keepends=True)[lines:])
    assert (only(whole).caveat, only(cut).caveat) == ("", "at least: the listing lacks its top")
    assert diagnose_texts(whole, smaps(arenas(1, 900), LIBC, STACK)).side_by_side is None


def test_a_go_heap_that_is_aligned_like_an_arena_is_not_one():
    heap = arenas(1, 40 << 10, base=0x224FE4000000)
    tables = [
        row
        for start in (0x7F1000000000, 0x7F1000000000 + 512 * MIB)
        for row in ((start - 4096, 4, 0, "---p", ""), (start, 4, 4, "rw-p", ""))
    ]
    process = only(smaps(PROGRAM, heap, arenas(2, 132), tables, LIBC, STACK))
    assert (process.runtime, process.regions["go_heap"], process.arenas) == ("go", 40 * MIB, 2)
    labelled = [(0x224FE7000000, 8192, 8192, "rw-p", "[anon: Go: heap]")]
    assert only(smaps(PROGRAM, labelled, STACK)).regions["go_heap"] == 8 * MIB


@pytest.mark.parametrize(
    "write",
    [
        lambda name, mib: f'"{name}": {mib * MIB},',
        lambda name, mib: f"# {name} = {mib * MIB}\n",
        lambda name, mib: f"{name}:{mib * MIB:#x}, ",
        lambda name, mib: f"{name} = {mib} MiB\t",
        lambda name, mib: f"{name}: {mib * MIB:,}\n",
        lambda name, mib: f"go_memstats_{name.lower().replace('p', 'p_')}_bytes {mib * MIB:.9e}\n",
    ],
)
def test_gos_figures_are_read_however_they_were_printed(write):
    process = only("".join(write(name, mib) for name, mib in GO.items()))
    assert process.heap == HeapUsage(
        used_bytes=30 * MIB, committed_bytes=60 * MIB, idle_bytes=25 * MIB
    )
    assert process.committed_bytes == 70 * MIB


def test_gos_figures_with_their_unit_lost_are_refused():
    with pytest.raises(InputError, match="too small to be bytes"):
        diagnose_texts(json.dumps(GO))


@pytest.mark.parametrize(
    "heap_info",
    [
        " garbage-first heap   total 716800K, used 512000K [0x00000000c0000000",
        " garbage-first heap   total reserved 1048576K, committed 716800K, used 512000K",
        " PSYoungGen      total 16800K, used 12000K\n ParOldGen       total 700000K, used 500000K",
        " ZHeap           used 500M, capacity 700M, max capacity 1024M",
    ],
)
def test_a_jvms_two_reports_make_one_process(heap_info):
    process = only(NATIVE_MEMORY, heap_info)
    assert process.heap == HeapUsage(used_bytes=500 * MIB, committed_bytes=700 * MIB)
    assert (process.pid, process.threads, process.committed_bytes) == (77, 20, 900 * MIB)
    assert process.committed_parts == {"Other": 50 * MIB, "Thread": MIB}


@pytest.mark.parametrize(("mib", "causes"), [(880, set()), (2000, {"native_memory"})])
def test_rss_beyond_what_the_jvm_accounts_for_is_native(mib, causes):
    status = f"Name:\tjava\nPid:\t77\nVmRSS:\t{mib << 10} kB\nRssAnon:\t{mib << 10} kB\n"
    assert kinds(diagnose_texts(status, NATIVE_MEMORY)) == causes


def test_status_through_grep_gives_each_process_its_last_size():
    rows = [(7, "VmRSS", 100), (7, "VmSwap", 0), (9, "VmRSS", 300), (7, "VmRSS", 200)]
    text = "".join(f"/proc/{pid}/status:{name}:\t {kib} kB\n" for pid, name, kib in rows)
    sizes = {one.pid: one.rss_bytes for one in diagnose_texts(text).processes}
    assert sizes == {7: 200 * 1024, 9: 300 * 1024}


@pytest.mark.parametrize("text", [POD, "\n".join(map(str.strip, POD.splitlines()))])
def test_a_kill_goes_to_its_own_container_and_a_request_is_not_a_limit(text):
    diagnosis = diagnose_texts(text)
    found = [(one.name, one.restarts, one.limit_bytes) for one in diagnosis.processes]
    assert found == [("cart", 12, GIB), ("proxy", 1, None)]
    assert [(c.kind, c.processes) for c in diagnosis.causes] == [("oom_killed", ["cart"])]
