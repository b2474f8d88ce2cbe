"""The Celery app and its schedule. Beat only ticks: what is due is kept in the database."""

import logging
import os
import ssl
import sys

from celery import Celery, signals
from celery.schedules import crontab
from django.conf import settings

from lowtide.units import MINUTE
from lowtide.workers.liveness import WorkerPulse, scheduler_pulse

os.environ["DJANGO_SETTINGS_MODULE"] = "lowtide.config.settings"
if "beat" in sys.argv:  # Django's checks import every page, which only a worker's links need.
    os.environ["CELERY_SKIP_CHECKS"] = "1"

TICK_SECONDS = 2

app = Celery("lowtide", include=["lowtide.workers.tasks"])
app.conf.update(
    broker_url=settings.BROKER_URL or "folder://localhost",
    broker_transport=None if settings.BROKER_URL else "lowtide.workers.broker:Transport",
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_default_queue="dispatch",
    task_ignore_result=True,
    task_time_limit=30 * MINUTE,
    worker_enable_remote_control=False,
    worker_pool="lowtide.workers.prefork:Pool",
    worker_cancel_long_running_tasks_on_connection_loss=True,  # No task acks late; False warns.
    worker_prefetch_multiplier=1,
    # By default each task connects anew, and PostgreSQL then has to load its catalog again.
    CELERY_DB_REUSE_MAX=1000,
    worker_max_memory_per_child=300_000,  # In KiB. Checked only after a task, so it leaves room.
    beat_scheduler="celery.beat:Scheduler",  # The default keeps a file, and dies on a full disk.
    beat_schedule={
        "dispatch": {"task": "lowtide.dispatch", "schedule": TICK_SECONDS},
        "upkeep": {"task": "lowtide.upkeep", "schedule": crontab(minute=7)},
    },
)
if settings.BROKER_URL.startswith("redis"):  # By default it waits for ever on a silent server.
    app.conf.broker_transport_options = {"socket_timeout": 30, "socket_connect_timeout": 5}
    app.conf.worker_disable_prefetch = True  # Or a task waits for a busy worker beside an idle one.
if settings.BROKER_URL.startswith("rediss"):  # By default it accepts any certificate.
    app.conf.broker_use_ssl = {"ssl_cert_reqs": ssl.CERT_REQUIRED}
app.steps["consumer"].add(WorkerPulse)
signals.beat_init.connect(scheduler_pulse)


@signals.setup_logging.connect  # type: ignore[untyped-decorator]
def skip_celery_logging(**_: object) -> None:
    """Celery adds no handlers of its own while this signal has a receiver."""
    logging.captureWarnings(True)
