"""A service whose days pass in seconds: `fast_service.py leaking|fragmenting END PORT`.

Its memory is real, and is read from /proc and by the Python snippet. It stamps each reading with
its own clock, under the names that a cluster would give it, and then serves them all.
"""

import math
import random
import re
import sys
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import malloc_metrics

DAYS, STEP, DAY, MIB = 8, 300, 86400, 2**20
LIMIT = 1024 * MIB
LEAKED_OBJECTS, OBJECT_BYTES = 256, 128  # At each step: 9 MiB a day, all in pymalloc's arenas.


def read_memory(started):
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path("/proc/self/status").read_text()))
    used, held = malloc_metrics.measure()
    return {
        "container_memory_rss": int(status["RssAnon"]) * 1024,
        "container_memory_working_set_bytes": int(status["VmRSS"]) * 1024,
        "container_spec_memory_limit_bytes": LIMIT,
        "container_start_time_seconds": started,
        "container_oom_events_total": 0,
        "kube_pod_container_status_restarts_total": 0,
        "malloc_in_use_bytes": used,
        "malloc_held_bytes": held,
    }


def work(name, end, log):
    rng, started = random.Random(0), end - DAYS * DAY
    labels = f'{{namespace="shop",pod="{name}-7c9d8b6f54-x2k9p",container="app"}}'
    sessions = [b"s" * rng.randrange(10_000, 30_000) for _ in range(2000)]
    leaked = None
    for now in range(started + STEP, end, STEP):
        load = 1 + 0.5 * math.sin(2 * math.pi * now / DAY)
        is_burst = name == "fragmenting" and rng.random() < 0.03
        count = rng.randrange(500, 1500) if is_burst else int(10 * load)
        requests = [b"r" * rng.randrange(20_000, 100_000) for _ in range(count)]
        # A session that begins during a burst pins the heap's top, and outlives the burst.
        sessions[rng.randrange(len(sessions))] = b"s" * rng.randrange(10_000, 30_000)
        if is_burst:
            sessions[0] = b"s" * 110_000
        del requests
        for _ in range(LEAKED_OBJECTS if name == "leaking" else 0):
            leaked = (leaked, *[0] * 10)
        for metric, value in read_memory(started).items():
            log.write(f"{metric}{labels} {value} {now * 1000}\n")


if __name__ == "__main__":
    with Path(f"{sys.argv[1]}.txt").open("w") as file:
        work(sys.argv[1], int(sys.argv[2]), file)
    HTTPServer(("127.0.0.1", int(sys.argv[3])), SimpleHTTPRequestHandler).serve_forever()
