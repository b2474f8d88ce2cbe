"""A real Prometheus that scrapes Lowtide's results."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.prometheus import serving


def scrape_job(token, *targets, name="lowtide"):
    return {
        "job_name": name,
        "metrics_path": "/api/v1/metrics",
        "authorization": {"credentials": token},
        "static_configs": [{"targets": list(targets)}],
    }


@contextmanager
def scraped(jobs):
    """The URL of a Prometheus with these jobs. It takes about five seconds to begin."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("prometheus", Path(folder), jobs, ()) as url,
    ):
        yield url


def query(url, expression):
    """Each series as its labels and its value, or for a range its values."""
    reply = httpx.post(
        f"{url}/api/v1/query", data={"query": expression}, trust_env=False, verify=False, timeout=60
    ).json()
    assert reply["status"] == "success", (expression, reply)
    return [
        (
            one["metric"],
            float(one["value"][1]) if "value" in one else [float(v) for _, v in one["values"]],
        )
        for one in reply["data"]["result"]
    ]
