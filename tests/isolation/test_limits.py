"""Each limit, on a real web server that would die if it held what it is sent."""

import gzip
import json
import resource
import time
from http.client import HTTPConnection

import httpx
import psutil
import pytest

from lowtide.units import GIB, MIB
from tests.support.accounts import PASSWORD
from tests.support.installation import Installation

MEMORY_CAP = 640 * MIB
MOST_CPU_SECONDS = 5  # Far above what a refusal takes, and far below doing the work.
UPLOAD = "/o/acme/sources/upload"


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"LOWTIDE_MAX_WORKLOADS": "100", "LOWTIDE_MAX_REPLICAS": "1000"}
    lowtide = Installation(tmp_path_factory.mktemp("limits"), **limits)
    link = lowtide.run("user", "add", "sre@example.com", "--org", "acme").stdout.strip()
    token = lowtide.run("token", "create").stdout.strip()
    with (
        lowtide.web_server(preexec_fn=cap_memory) as process,
        httpx.Client(base_url=lowtide.url, timeout=120, trust_env=False) as client,
    ):
        form = client.get(link, follow_redirects=True).url
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        client.post(form, data={"password1": PASSWORD, "password2": PASSWORD})
        client.headers["X-CSRFToken"] = client.cookies["csrftoken"]
        client.headers["Authorization"] = f"Bearer {token}"
        (client.worker,) = psutil.Process(process.pid).children()
        yield client


@pytest.fixture(autouse=True)
def _quickly_and_by_the_same_worker(server):
    before = sum(server.worker.cpu_times()[:4])
    yield
    spent = sum(server.worker.cpu_times()[:4]) - before
    assert spent < MOST_CPU_SECONDS
    assert server.get("/o/acme/").status_code == 200


def announce(server, path, size, headers):
    """The reply to a request whose body never comes."""
    connection = HTTPConnection(server.base_url.host, server.base_url.port, timeout=60)
    kind = "multipart/form-data; boundary=x"
    connection.request(
        "POST", path, None, {"Content-Length": size, "Content-Type": kind, **headers}
    )
    with connection.getresponse() as reply:
        return reply.status, reply.read().decode()


def bomb(start, repeated, size):
    """Gzip members may follow one another, so this costs no more than a mebibyte of it."""
    return gzip.compress(start) + gzip.compress(repeated * (MIB // len(repeated))) * (size // MIB)


def push(server, workloads=1, replicas=1, samples=1, ago=0):
    first = int(time.time()) - ago - samples
    series = [{"times": list(range(first, first + samples)), "values": [1] * samples}]
    listed = [{"name": f"r{n}", "series": series} for n in range(replicas)]
    batch = [{"name": f"w{n}", "replicas": listed} for n in range(workloads)]
    return server.post("/api/v1/samples", json={"workloads": batch})


@pytest.mark.parametrize("path", [UPLOAD, "/accounts/login/"])
def test_a_strangers_upload_is_refused_unread(server, path):
    status, page = announce(server, path, 3 * MIB, {"Cookie": "csrftoken=" + "a" * 32})
    assert (status, "Sign in before" in page) == (413, True)


def test_a_members_upload_past_the_limit_is_refused_unread(server):
    cookie = f"sessionid={server.cookies['sessionid']}"
    status, page = announce(server, UPLOAD, 65 * MIB, {"Cookie": cookie})
    assert (status, "64 MiB" in page) == (413, True)


@pytest.mark.parametrize(
    ("path", "start", "repeated", "size", "words"),
    [
        (UPLOAD, b"timestamp,workload,memory_bytes\n", b"1775433600,a,1\n", 8 * GIB, "unpacked"),
        (UPLOAD, b"[", b"{},", 100 * MIB, "mostly brackets"),
        (UPLOAD, b'["values",', b'{"a":[0]},       ', 100 * MIB, "more than 500,000 series"),
        ("/o/acme/changes/import", b"start,workload\n", b"x" * 1000 + b",", 8 * GIB, "unpacked"),
        (
            "/o/acme/changes/import",
            b"start,workload\n",
            b"xy," * 99_999 + b"\n",
            200 * MIB,
            "of memory",
        ),
    ],
    ids=["rows", "filler", "costly json", "one line of annotations", "wide annotations"],
)
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(
    server, path, start, repeated, size, words
):
    file = bomb(start, repeated, size)
    page = server.post(path, files={"file": ("a.gz", file)}, data={"kind": "note"})
    assert (page.status_code, words in page.text) == (200, True)


def test_a_snapshot_that_unpacks_to_a_huge_one_is_refused(server):
    (workload,) = push(server).json()["workloads"]
    files = {"files": ("smaps.gz", bomb(b"", b"Rss: 4 kB\n", 8 * GIB))}
    page = server.post(f"/o/acme/workloads/{workload}/diagnose", files=files)
    assert (page.status_code, "notice error" in page.text) == (200, True)


def test_a_large_api_body_is_refused_unread_and_once_unzipped(server):
    token = {"Authorization": server.headers["Authorization"]}
    assert announce(server, "/api/v1/samples", GIB, token)[0] == 413
    assert announce(server, "/api/v1/samples", GIB, {})[0] == 401
    for content in (bomb(b"", b" ", 4 * GIB), bomb(b"[", b"{},", 7 * MIB)):
        zipped = {"Content-Encoding": "gzip"}
        assert server.post("/api/v1/samples", content=content, headers=zipped).status_code == 413


@pytest.mark.parametrize("route", ["samples", "webhooks/alertmanager", "relay/batches"])
def test_a_body_that_is_costly_to_parse_or_to_fault_is_refused(server, route):
    fields = b",".join(b'"%x":0' % number for number in range(700_000))
    for content, statuses in (
        (b"[" + b"0," * (3 * MIB) + b"0]", [413]),
        (b'{"alerts":[{"labels":{%s}}]}' % fields, [413, 422]),
        (b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", [400, 422]),
    ):
        status = server.post(f"/api/v1/{route}", content=content).status_code
        assert status == statuses[-1 if "relay" in route else 0]


@pytest.mark.parametrize(
    ("size", "words"),
    [
        ({"samples": 250_001}, "250,000"),
        ({"workloads": 101}, "can hold 100 "),
        ({"replicas": 1001}, "1,000 replicas"),
    ],
    ids=["batch", "workloads", "series"],
)
def test_a_push_past_a_limit_is_refused(server, size, words):
    reply = push(server, **size)
    assert (reply.is_client_error, words in json.dumps(reply.json())) == (True, True)


def test_a_range_past_the_limit_is_refused(server):
    (workload,) = push(server).json()["workloads"]
    chart = server.get(f"/o/acme/workloads/{workload}/chart?start=1000000000")
    assert (chart.status_code, "within 1000 days" in chart.text) == (400, True)
    for batch in range(3):
        assert push(server, samples=170_000, ago=batch * 200_000).is_success
    series = server.get(f"/api/v1/workloads/{workload}/series")
    assert series.json()["error"]["code"] == "range_too_large"
