"""The demo fleet: the five cases among ordinary workloads."""

from collections.abc import Iterator
from dataclasses import replace

from lowtide.simulation import processes, shapes
from lowtide.simulation.cases import CASES
from lowtide.simulation.recorder import JEMALLOC, DemoWorkload, Note, Size
from lowtide.simulation.service import Change, Place, Service, record_service
from lowtide.types import Platform, Runtime

EU = Place("aks-prod-eu", Platform.KUBERNETES, "production")
US = Place("aks-prod-us", Platform.KUBERNETES, "production")
STAGING = Place("aks-staging", Platform.KUBERNETES, "staging")
APPS = Place("rg-prod-westeurope", Platform.CONSUMPTION, "production")
TEST_APPS = Place("rg-staging", Platform.CONSUMPTION, "staging")
DEDICATED = Place("rg-data", Platform.DEDICATED, "production")


def _pod(limit_mib: int, request_mib: int | None = None) -> Size:
    return Size(limit_mib, request_mib or limit_mib, 500)


def _app(limit_mib: int) -> Size:
    """Container Apps pair each GiB with half a vCPU."""
    return Size(limit_mib, limit_mib, limit_mib * 500 // 1024)


def _on_glibc(service: Service, runtime: Runtime, jemalloc_days_ago: int | None = None) -> Service:
    service = replace(service, runtime=runtime, process=processes.glibc)
    if jemalloc_days_ago is None:
        return service
    change = Change(jemalloc_days_ago, "allocator", "jemalloc", None, processes.jemalloc, JEMALLOC)
    return replace(service, change=change)


def _on_jvm(service: Service, jvm: processes.Jvm, flags: str) -> Service:
    return replace(service, runtime=Runtime.JVM, process=jvm, settings={"JAVA_OPTS": flags})


_CUT = Change(13, "config", "Memory cut from 3 GiB to 1 GiB", size=_pod(1024))
_JAVA = {"JAVA_TOOL_OPTIONS": "-XX:MaxRAMPercentage=75"}

SERVICES = (
    # Sized about right.
    Service("auth", EU, "identity", _pod(384), 270, shapes.daily, sidecar=True),
    Service("cart", EU, "checkout", _pod(512), 350, shapes.collected, sidecar=True),
    Service("feature-flags", US, "platform", _pod(192), 130, deploy_days=9),
    Service("webhooks", APPS, "platform", _app(512), 300, shapes.daily),
    Service("sessions", EU, "identity", _pod(1024), 790, kind="StatefulSet", deploy_days=30),
    Service("log-shipper", US, "platform", _pod(128), 84, kind="DaemonSet", deploy_days=30),
    Service(
        "edge-gateway", EU, "platform", _pod(512), 340, shapes.daily, extra_by_day=2, sidecar=True
    ),
    # With far more than they use.
    Service("checkout", EU, "checkout", _pod(4096), 1150, shapes.daily, replicas=3, sidecar=True),
    Service(
        "catalog", EU, "storefront", _pod(3072), 880, shapes.slow_warm_up, replicas=3, sidecar=True
    ),
    _on_jvm(
        Service("recommendations", US, "data", _pod(8192), 700, deploy_days=7),
        processes.Jvm(1024, 6144, young_mib=400, promoted_mib_per_hour=480),
        "-Xms1g -Xmx6g",
    ),
    Service("checkout", STAGING, "checkout", _pod(4096), 610, replicas=1, deploy_days=1),
    Service("customer-portal", APPS, "storefront", _app(4096), 920, shapes.daily, replicas=3),
    Service("notifications", APPS, "messaging", _app(2048), 340, shapes.queue_worker),
    Service("admin-console", APPS, "core", _app(2048), 290, replicas=1, deploy_days=8),
    Service("partner-api", APPS, "core", _app(3072), 640, shapes.collected, extra_by_day=1),
    Service("customer-portal", TEST_APPS, "storefront", _app(4096), 540, replicas=1),
    Service("feature-store", DEDICATED, "data", _app(8192), 3100, shapes.slow_warm_up),
    Service("nightly-export", EU, "data", _pod(4096), 1300, shapes.batch, kind="CronJob"),
    # Where the obvious cut is wrong.
    Service("pdf-renderer", APPS, "core", _app(2048), 430, shapes.queue_worker, cores=0.8),
    Service("ledger", EU, "payments", _pod(4096), 3250, shapes.jvm, settings=_JAVA),
    Service("pricing", US, "checkout", _pod(1536, 1000), 600, autoscaler_percent=70),
    Service("search-indexer", EU, "search", _pod(2048), 350, replicas=1, fills_cache=True),
    Service("fraud-scoring", EU, "payments", _pod(2048), 520, shapes.daily, days=2),
    # In trouble.
    Service("order-events", EU, "checkout", _pod(2048), 600, shapes.slow_leak, deploy_days=11),
    Service("thumbnailer", US, "media", _pod(1024), 320, shapes.queue_worker, oom_kills=5),
    _on_jvm(
        Service("inventory", US, "storefront", _pod(3072), 420, deploy_days=11),
        processes.Jvm(2048, 2048, 200, 140, leaked_mib_per_day=75, pretouched=True),
        "-Xms2g -Xmx2g -XX:+AlwaysPreTouch",
    ),
    # Changed for the better.
    Service(
        "user-profile", EU, "identity", _pod(3072), 690, shapes.daily, change=_CUT, sidecar=True
    ),
    # A jemalloc rollout, with one service still to go.
    _on_glibc(Service("search-api", EU, "search", _pod(2048), 800), Runtime.PYTHON, 12),
    _on_glibc(Service("billing", US, "payments", _pod(1536), 560), Runtime.RUBY, 7),
    _on_glibc(Service("reporting", EU, "data", _pod(3072), 1150), Runtime.PYTHON, 1),
    _on_glibc(Service("document-parser", US, "search", _pod(2048), 860), Runtime.PYTHON),
)


def demo_fleet(end: int, seed: int = 0) -> Iterator[DemoWorkload]:
    """Every workload of the demo, with 5-minute samples up to `end`."""
    for case in CASES:
        workload = case(end, seed)
        start = min(int(one.times[0]) for one in workload.history.series)
        workload.notes.append(Note(start, "note", "Simulated from published figures"))
        yield workload
    for service in SERVICES:
        yield from record_service(service, end, seed)
