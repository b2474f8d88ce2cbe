"""What benchmarks.scale measures of the pages and the weekly report."""

# mypy: allow-untyped-calls

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from django.test import Client

from benchmarks.scale_site import Figures, Site, in_background, percentiles
from lowtide.accounts.links import local_owner
from lowtide.api.models import create_token

READERS, READING_SECONDS = 10, 15
FLEET_VIEWS = (
    "",
    "?sort=-share",
    "?group=team",
    "?group=namespace&cluster=cluster-0",
    "?q=service-1",
    "?show=attention",
    "?page=4",
    "fleet/series",
    "fleet/series?range=24h",
    "fleet/series?range=30d",
    "fleet/series?range=30d&by=runtime",
    "fleet/series?team=team-3",
    "fleet/treemap",
    "fleet/movers?range=30d",
)


def pages(site: Site) -> Figures:
    """Ten readers, while a worker, the scheduler and polls run."""
    headers, root = _headers(site), f"/o/{site.organization.slug}/"
    ids = site.plain.values_list("pk", flat=True)
    charts = [f"{root}workloads/{pk}/chart?range=30d" for pk in ids]
    apart = [_unique(root) for _ in range(10_000)]

    def read(paths: list[str], pause: float) -> list[float]:
        took, deadline = [], time.monotonic() + READING_SECONDS
        while time.monotonic() < deadline:
            time.sleep(random.uniform(0, 2 * pause))
            took.append(_timed(site, random.choice(paths), headers))
        return took

    def readers(paths: list[str], pause: float) -> Figures:
        with ThreadPoolExecutor(READERS) as pool:
            each = pool.map(read, [paths] * READERS, [pause] * READERS)
            return percentiles([one for reader in each for one in reader])

    # Polls come four times as often as they really do, so that every run meets one.
    with (
        site.serving("web"),
        site.serving("worker"),
        site.serving("scheduler"),
        in_background(lambda: (site.poll(), time.sleep(READING_SECONDS))),
    ):
        readers([root, charts[0]], 1)  # While the processes start.
        return {
            f"{name}, {pause} s apart": readers(paths, pause)
            for name, paths in (("fleet", [root]), ("unshared fleet", apart), ("chart", charts))
            for pause in (0, 1)
        }


def fleet_views(site: Site) -> Figures:
    """Each part of the Fleet page, for one reader."""
    headers = _headers(site)
    headers["Authorization"] = f"Bearer {create_token(site.organization, 'benchmark')}"
    paths = [f"/o/{site.organization.slug}/{view}" for view in FLEET_VIEWS]
    asked = {path: [_unique(path) for _ in range(14)] for path in paths}
    asked["API"] = ["/api/v1/fleet/series?by=team"] * 14
    with site.serving("web"):
        return {
            name: percentiles([_timed(site, path, headers) for path in own][4:])
            for name, own in asked.items()
        }


def weekly_report(site: Site) -> Figures:
    began = time.monotonic()
    site.lowtide.run("report", "--output", "weekly.eml")
    return {"seconds": round(time.monotonic() - began, 1)}


def _unique(path: str) -> str:
    """Readers of one address share the work of answering, which this prevents."""
    return f"{path}{'&' if '?' in path else '?'}n={random.getrandbits(32)}"


def _headers(site: Site) -> dict[str, str]:
    client = Client()
    client.force_login(local_owner(site.organization))
    return {"Cookie": f"sessionid={client.cookies['sessionid'].value}"}


def _timed(site: Site, path: str, headers: dict[str, str]) -> float:
    with closing(HTTPConnection("127.0.0.1", site.lowtide.port)) as browser:
        began = time.perf_counter()
        browser.request("GET", path, headers=headers)
        reply = browser.getresponse()
        assert reply.read()
        assert reply.status == 200
        return time.perf_counter() - began
