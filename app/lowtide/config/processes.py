"""The command line of each of the three processes."""

from django.conf import settings

from lowtide.jobs.dispatch import QUEUES
from lowtide.units import MIB

_CELERY = ["celery", "--quiet", "--app=lowtide.workers.app"]
# The arrays are small, so a BLAS thread pool in each process would only cost memory.
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "C_FORCE_ROOT": "1"}
# Without these, glibc frees each array's pages and faults them in again for the next.
ENVIRONMENT |= {"MALLOC_MMAP_THRESHOLD_": str(16 * MIB), "MALLOC_TRIM_THRESHOLD_": str(64 * MIB)}
# In many development containers root is the only user, and messages are never pickles.
ENVIRONMENT["PYTHONWARNINGS"] = "ignore:You're running the worker with superuser"


def commands(host: str) -> dict[str, list[str]]:
    return {
        "web": [
            "gunicorn",
            "lowtide.config.wsgi",
            f"--bind={host}:{settings.PORT}",
            f"--workers={settings.WEB_PROCESSES}",
            "--threads=4",
            "--preload",
            "--graceful-timeout=5",
            "--no-control-socket",
            "--log-level=warning",
        ],
        "worker": [
            *_CELERY,
            "worker",
            f"--queues={','.join(settings.WORKER_QUEUES or QUEUES)}",
            f"--concurrency={settings.WORKER_PROCESSES}",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ],
        "scheduler": [*_CELERY, "beat"],
    }
