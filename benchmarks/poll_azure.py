"""One poll of 5,000 replicas, which must take under 30 s and 500 MB.

The tests' stand-in serves one subscription and throttles as Azure does. A fresh process collects,
so the peak is its own, and the seconds include the stand-in's work. With --java, every app has Java
metrics.
"""

import importlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks.polling import poll, report
from lowtide.sources.azure.collector import AzureCollector
from lowtide.units import DAY, HOUR, MIB, MINUTE

APPS, REPLICAS = 1000, 5
REVISIONS_KEPT = 100  # Azure's default.
DEPLOYING_APPS = 50  # Those with a new revision in the window.
VARIABLES = 20

stand_in: Any = importlib.import_module("tests.support.azure")  # Untyped, like all tests.
container_of: Any = importlib.import_module("tests.support.azure_apps").container
add_jvm: Any = importlib.import_module("tests.sources.azure.test_java").add_jvm


def add_fleet(azure: Any, now: int) -> None:
    memory = dict.fromkeys(range(now - HOUR, now + 1, MINUTE), (500 * MIB, 520 * MIB))
    container = container_of(**{f"VARIABLE_{n}": f"{n:060}" for n in range(VARIABLES)})
    for number in range(APPS):
        app = azure.add(f"app{number}", requests=dict.fromkeys(memory, 600))
        for days in range(REVISIONS_KEPT, 0, -1):
            app.deploy(now - days * DAY, container)
        for _ in range(REPLICAS):
            app.run(memory, restarts=dict.fromkeys(memory, 1))
        if "--java" in sys.argv:
            app.java_metrics = True
            add_jvm(first := app.replicas[0])
            for replica in app.replicas:
                replica.java = first.java
        if number % (APPS // DEPLOYING_APPS) == 1:
            app.deploy(now - MINUTE, container)
            azure.log_end(now - MINUTE, app.replicas[0])


def main() -> None:
    now = int(time.time()) // MINUTE * MINUTE
    spawn = multiprocessing.get_context("spawn")
    with stand_in.Azure() as azure, ProcessPoolExecutor(1, spawn) as pool:
        add_fleet(azure, now)
        result = pool.submit(poll, AzureCollector, azure.options(), now).result()
    report({**result, "calls": azure.calls})


if __name__ == "__main__":
    main()
