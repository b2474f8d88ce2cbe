import json
import re
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from lowtide.diagnosis.agent import outbox as outbox_module
from lowtide.diagnosis.agent.outbox import Outbox
from lowtide.diagnosis.agent.watcher import Group, Replica, Watcher
from lowtide.diagnosis.sampler import Reading
from lowtide.units import InputError
from tests.support.programs import free_port, running, wait_for

AGENT = [sys.executable, "-m", "lowtide", "agent"]
WEB = {Replica("web", "host/1", 100, "glibc"): Reading(2000, 1000, 1, 2000)}


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, headers = self.server.replies.pop(0) if self.server.replies else (200, {})
        if (self.path, self.headers["Authorization"]) != ("/api/v1/samples", "Bearer secret"):
            status = 401
        if status == 200:
            self.server.stored.append(body)
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps({"error": {"code": "no", "message": "Not so."}}).encode())


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        server.replies, server.stored = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def outbox_to(url, token="secret"):
    return Outbox(url, token, "host", None, warn=print)


def series(body, metric="rss"):
    replicas = [replica for workload in body["workloads"] for replica in workload["replicas"]]
    return [one for replica in replicas for one in replica["series"] if one["metric"] == metric]


def times(api):
    return [at for body in api.stored for one in series(body) for at in one["times"]]


def test_named_groups_are_pushed_with_their_start_allocator_and_shared_pages(api):
    forks = "import os, time; x = b'x' * (30 << 20); os.fork(); os.read(0, 1)"
    with (
        running([sys.executable, "-Sc", forks], stdin=subprocess.PIPE) as web,
        running(["sleep", "600"]) as idle,
        web.stdin,
    ):
        wait_for(psutil.Process(web.pid).children)
        groups = [f"--pid={web.pid}", "--name=web", f"--pid={idle.pid}", "--name=idle"]
        variables = {"LOWTIDE_URL": api.url, "LOWTIDE_TOKEN": "secret"}
        subprocess.run([*AGENT, *groups, "--limit=1Gi", "--once"], env=variables, check=True)
        started_at = psutil.Process(web.pid).create_time()
    (body,) = api.stored
    assert [(w["name"], w["allocator"], w.get("runtime")) for w in body["workloads"]] == [
        ("web", "glibc", "python"),
        ("idle", "glibc", None),
    ]
    (replica,) = body["workloads"][0]["replicas"]
    assert replica["name"].endswith(f"/{web.pid}")
    assert (replica["started_at"], replica["limit_bytes"]) == (
        pytest.approx(started_at, abs=2),
        2**30,
    )
    assert series(body, "pss")[0]["values"][0] < 0.6 * series(body)[0]["values"][0]


def test_the_agent_ends_cleanly_on_sigterm_and_when_its_process_has_gone(api):
    for end_the_agent in (True, False):
        api.stored.clear()
        with running(["sleep", "600"]) as idle:
            options = [f"--url={api.url}", "--token=secret", "--interval=1", f"--pid={idle.pid}"]
            with running([*AGENT, *options], lambda: api.stored) as agent:
                (agent if end_the_agent else idle).terminate()
                assert agent.wait(30) == 0


def test_a_pattern_follows_restarts_and_counts_a_tree_once():
    mark = uuid.uuid4().hex
    watcher = Watcher([Group("web", re.compile(mark))])
    for _ in range(2):
        command = [sys.executable, "-Sc", "import os; os.fork(); os.read(0, 1); os.wait()", mark]
        with running(command, stdin=subprocess.PIPE) as web:
            wait_for(psutil.Process(web.pid).children)
            assert [replica.name.rpartition("/")[2] for replica in watcher.read()] == [str(web.pid)]
            web.communicate()
    assert (watcher.read(), watcher.has_work()) == ({}, True)


def test_readings_outlast_an_outage_and_arrive_once(api):
    outbox = outbox_to(api.url)
    api.replies += [(503, {}), (429, {}), (200, {}), (401, {})]
    for at in range(6):
        outbox.add(at, WEB)
        outbox.send()
    assert (times(api), outbox.waiting) == (list(range(6)), 0)


def test_an_unreachable_server_costs_only_the_oldest_readings(monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_READINGS", 3)
    outbox = outbox_to(f"http://127.0.0.1:{free_port()}")
    for at in range(5):
        outbox.add(at, WEB)
        outbox.send()
    assert (outbox.waiting, outbox.lost) == (3, 2)


def test_retry_after_is_honoured(api):
    outbox = outbox_to(api.url)
    api.replies.append((429, {"Retry-After": "60"}))
    outbox.add(1, WEB)
    outbox.send()
    outbox.send()
    assert (api.stored, outbox.waiting) == ([], 1)


def test_a_rejected_batch_does_not_block_later_ones(api):
    outbox = outbox_to(api.url)
    api.replies += [(200, {}), (422, {})]
    for at in range(3):
        outbox.add(at, WEB)
        outbox.send()
    assert (times(api), outbox.lost) == ([0, 2], 1)


def test_a_wrong_token_stops_the_agent_at_once_with_the_servers_words(api):
    outbox = outbox_to(api.url, "wrong")
    outbox.add(1, WEB)
    with pytest.raises(InputError, match="401: Not so"):
        outbox.send()


def test_a_backlog_goes_in_requests_that_the_api_accepts(api):
    outbox = outbox_to(api.url)
    fleet = {Replica("web", f"host/{n}", 100, None): Reading(2, 1, n, 2) for n in range(100)}
    for at in range(300):
        outbox.add(at, fleet)
    outbox.send()
    assert len(times(api)) == 30_000
    assert all(2 * sum(len(one["times"]) for one in series(body)) < 50_000 for body in api.stored)


def test_the_agent_loads_neither_numpy_nor_django():
    script = "import sys, lowtide.cli.main, lowtide.cli.agent; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "django"} & set(modules)
