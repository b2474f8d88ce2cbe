"""Takes the manual's pictures from the real pages: `python -m tests.manual.pictures`.

Every workload in them is simulated.
"""

import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from lowtide.analysis.finding import FindingKind
from lowtide.simulation import shapes
from lowtide.simulation.fleet import EU
from lowtide.simulation.recorder import Size
from lowtide.simulation.service import Service, record_service
from lowtide.units import DAY, HOUR, iso
from tests.support.browser import launch, watched_page
from tests.support.installation import Installation
from tests.support.prometheus import backfilled, rollout_with_oom_kill

DOCS = Path(__file__).parents[2] / "docs"
END = 1_776_945_600  # Thursday 23 April 2026, 12:00 UTC.


def _started_days_ago(run):
    return (END - run.times + run.hours * HOUR) / DAY


def _climbs_to_each_kill(run):
    return 0.4 + 0.6 * run.hours / run.hours.max(initial=69) + 0.003 * run.noise()


def _presses_on_the_limit(run):
    return np.minimum(0.5 + 0.6 * run.rise(14), 0.99 + 0.004 * run.noise())


def _grows_at_a_deploy(run):
    return shapes.steady(run) * np.where(_started_days_ago(run) < 3, 1.5, 1)


def _falls_and_returns(run):
    return shapes.steady(run) * np.where(abs(_started_days_ago(run) - 6) < 3, 0.55, 1)


def _one_replica_jumps(run):
    is_stuck = run.replica.endswith("-2") & (run.times > END - 2 * DAY)
    return shapes.steady(run) * np.where(is_stuck, 1.9, 1)


def _ratchets(run):
    return 0.35 + 0.65 * run.rise(7) + 0.005 * run.noise()


def _is_recycled(run):
    return 0.55 + 0.45 * run.teeth(4) + 0.005 * run.noise()


def _service(name, level_mib, shape, **options):
    options = {"days": 6, "deploy_days": 30} | options
    return Service(name, EU, "shop", Size(1024, 1024), level_mib, shape, **options)


SERVICES = {
    FindingKind.KILLS: _service(
        "images", 960, _climbs_to_each_kill, days=8, replicas=1, oom_kills=3
    ),
    FindingKind.AT_CAP: _service("search", 930, _presses_on_the_limit, replicas=1),
    FindingKind.STEP: _service("catalog", 480, _grows_at_a_deploy, days=8, deploy_days=2),
    FindingKind.LEAK: _service("orders", 480, shapes.slow_leak, days=14, deploy_days=4),
    FindingKind.OUTLIER: _service("chat", 380, _one_replica_jumps, replicas=5, kind="StatefulSet"),
    FindingKind.RELAPSE: _service("billing", 760, _falls_and_returns, days=14, deploy_days=2),
    FindingKind.RETENTION: _service("reports", 780, _ratchets, days=9, deploy_days=3),
    FindingKind.SAWTOOTH: _service("web", 760, _is_recycled, replicas=1, days=2),
}


def history_of(kind):
    return next(record_service(SERVICES[kind], END, seed=0)).history


def save(png, name):
    """With a palette, which is a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(DOCS / name, optimize=True)


def take_tutorial(page, lowtide):
    with backfilled(rollout_with_oom_kill(int(time.time()), hours=72).metrics) as url:
        lowtide.run("source", "add", "prometheus", "--name", "prod", "--url", url)
        lowtide.run("collect")
    page.goto(f"{lowtide.url}/o/default/changes/")
    page.locator("table.changes a.badge").click()
    page.wait_for_load_state("networkidle")
    save(page.screenshot(animations="disabled"), "tutorial-verdict.png")


def take_finding(page, lowtide, organization, kind):
    from lowtide.findings.models import Finding
    from lowtide.fleet.models import SourceKind
    from lowtide.ingest.intake import receive, source_named
    from lowtide.pipeline.handlers import detect_now

    source = source_named(organization, SourceKind.DEMO, "Simulated")
    (pk,) = receive(source, [history_of(kind)])
    list(detect_now(organization, {pk}))
    finding = Finding.of(organization).filter(workload=pk, kind=kind).latest("start")
    print(f"{finding.label}: {finding.sentence}")
    view = f"finding={finding.pk}&start={iso(finding.workload.first_seen)}&end={iso(END)}"
    page.goto(f"{lowtide.url}/o/default/workloads/{pk}/?{view}")
    expect(page.locator("[data-caption]")).to_contain_text("Peak")
    save(page.locator(".chart.replicas").screenshot(), f"findings/{kind}.png")


def main(folder):
    os.environ["LOWTIDE_TEST_FOLDER"] = str(folder)
    lowtide = Installation(folder / "lowtide")
    os.environ.pop("DATABASE_URL", None)
    os.environ.update(lowtide.environment, DJANGO_ALLOW_ASYNC_UNSAFE="1")  # Playwright runs a loop.
    from lowtide.cli.stored import organization_named

    organization = organization_named(None)
    from lowtide.accounts.links import local_owner, sign_in_link

    screen = {"viewport": {"width": 1000, "height": 780}, "device_scale_factor": 1.5}
    with (
        lowtide.web_server(),
        sync_playwright() as playwright,
        watched_page(launch(playwright), timezone_id="UTC", **screen) as page,
    ):
        page.goto(sign_in_link(local_owner(organization), organization))
        take_tutorial(page, lowtide)
        for kind in FindingKind:
            take_finding(page, lowtide, organization, kind)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
