"""A real Alertmanager on loopback, which routes every alert to a webhook receiver."""

import json
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx

from tests.support.alerts import receiving
from tests.support.programs import free_port, listening, program, running


class Alertmanager:
    def __init__(self, folder, receiver, prefix):
        self._folder, self._receiver, self._port = folder, receiver, free_port()
        self.url = f"http://127.0.0.1:{self._port}{prefix}"
        self._process = ExitStack()
        route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s"}
        config = {
            "route": route | {"group_interval": "100ms"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": receiver.url}]}],
        }
        (folder / "config.yml").write_text(json.dumps(config))

    def start(self):
        command = [
            program("prometheus-alertmanager"),
            f"--config.file={self._folder / 'config.yml'}",
            f"--storage.path={self._folder / 'data'}",
            f"--web.listen-address=127.0.0.1:{self._port}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        ]
        self._process.enter_context(running(command, lambda: listening(self._port)))

    def stop(self):
        """It forgets its alerts."""
        self._process.close()

    def alerts(self):
        """Those that are firing, as its API lists them."""
        with httpx.Client(trust_env=False, verify=False) as client:  # Loads no certificates.
            return client.get(f"{self.url}/api/v2/alerts").raise_for_status().json()

    def notified(self):
        """Each alert that it has sent on, with `status` and `labels`. It takes a moment."""
        return [alert for message in self._receiver.accepted for alert in message["alerts"]]


@contextmanager
def alertmanager(prefix=""):
    with tempfile.TemporaryDirectory() as folder, receiving() as receiver:
        server = Alertmanager(Path(folder), receiver, prefix)
        try:
            server.start()
            yield server
        finally:
            server.stop()
