"""The worker and the scheduler have no port to probe, so each keeps touching a file."""

from typing import Any

from celery import bootsteps, signals
from django.conf import settings

PULSE_SECONDS = 10


class WorkerPulse(bootsteps.StartStopStep):  # type: ignore[misc]
    """Touches the file while the worker is connected to the broker, however busy it is."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, consumer: Any) -> None:
        _touch("worker")
        self._timer = consumer.timer.call_repeatedly(PULSE_SECONDS, _touch, ["worker"])

    def stop(self, consumer: Any) -> None:
        if self._timer:
            self._timer.cancel()


def scheduler_pulse(**_: object) -> None:
    """Touch the file on each tick that reaches the broker."""
    signals.after_task_publish.connect(lambda **_: _touch("scheduler"), weak=False)


def _touch(process: str) -> None:
    (settings.DATA_DIR / f"{process}-alive").touch()
