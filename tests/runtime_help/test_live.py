"""Real processes, scraped by a real Prometheus, then collected and analysed."""

import json
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from lowtide.analysis.detect import detect
from lowtide.diagnosis.trial.variants import Variant, environment_for
from lowtide.runtime_help import help_for
from lowtide.types import Runtime
from lowtide.units import DAY, MIB
from tests.support.advice import advice_for
from tests.support.programs import free_port, program, running, wait_for
from tests.support.recordings import collect_whole

SERVICE = Path(__file__).with_name("fast_service.py")
NAMES = ("leaking", "fragmenting")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, end = tmp_path_factory.mktemp("live"), int(time.time()) // DAY * DAY
    (folder / "malloc_metrics.py").write_text(help_for(Runtime.PYTHON, []).snippet)
    environment = environment_for(Variant("glibc", {"PYTHONPATH": str(folder)}, None))
    ports, address = {name: free_port() for name in NAMES}, f"127.0.0.1:{free_port()}"
    config = {
        "global": {"scrape_interval": "2s"},
        "storage": {"tsdb": {"out_of_order_time_window": "10d"}},
        "scrape_configs": [
            {
                "job_name": name,
                "metrics_path": f"/{name}.txt",
                "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
            }
            for name, port in ports.items()
        ],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))

    def both_are_scraped():
        with suppress(httpx.HTTPError):
            url, query = f"http://{address}/api/v1/query", {"query": "max_over_time(up[5m]) == 1"}
            reply = httpx.get(url, params=query, trust_env=False).raise_for_status()
            return len(reply.json()["data"]["result"]) == len(NAMES)

    with ExitStack() as stack:
        for name, port in ports.items():
            command = [sys.executable, SERVICE, name, end, port]
            stack.enter_context(running(command, cwd=folder, env=environment))
        files = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
        command = [program("prometheus"), *files, f"--web.listen-address={address}"]
        stack.enter_context(running(command, cwd=folder))
        wait_for(both_are_scraped)
        return collect_whole(f"http://{address}", end - 8 * DAY, end)


def test_a_leak_is_found_with_its_cause_and_only_freed_memory_is_blamed_on_the_allocator(fleet):
    (leak,) = detect(fleet["leaking"]).findings
    assert (leak.kind, leak.cause, leak.ongoing) == ("leak", "heap", True)
    assert leak.evidence["bytes_per_day"] == pytest.approx(9 * MIB, rel=0.15)
    assert advice_for(fleet["leaking"]).action == "fix_first"

    findings = detect(fleet["fragmenting"]).findings
    assert [(one.kind, one.cause) for one in findings] == [("retention", "allocator")]
    assert advice_for(fleet["fragmenting"]).action == "cut"  # So there was data enough for one.
