"""Loopback receivers, and a workload whose samples arrive as time passes."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from lowtide.alerts.models import Channel
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.pipeline.handlers import run_job
from lowtide.types import Event, EventKind, Profile
from lowtide.units import HOUR, MIB, MINUTE
from lowtide.web.alerts.form import ChannelForm
from tests.support.advised import Clock
from tests.support.stored import analyzed, flat

TOKEN = "T000-B000-s3cr3t"
ROUTING_KEY = "0123456789abcdef" * 2


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, text = self.server.replies.pop(0) if self.server.replies else (202, {}, "")
        if status < 300 and self.path == "/v2/enqueue" and not is_pagerduty_event(body):
            status = 400
        self.server.requests.append((self.headers, body))
        if status < 300:
            self.server.accepted.append(json.loads(body))
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def is_pagerduty_event(body):
    """By the schema and the limits in the documentation of the Events API v2."""
    event = json.loads(body)
    payload = event.get("payload", {})
    if event["event_action"] == "trigger" and not (
        0 < len(payload["summary"]) <= 1024
        and payload["source"]
        and payload["severity"] in ("critical", "error", "warning", "info")
        and datetime.fromisoformat(payload["timestamp"])
        and all(isinstance(payload.get(name, ""), str) for name in ("component", "group", "class"))
        and all(link["href"] for link in event["links"])
    ):
        return False
    return (
        len(body) <= 512_000
        and len(event["routing_key"]) == 32
        and 0 < len(event["dedup_key"]) <= 255
        and event["event_action"] in ("trigger", "acknowledge", "resolve")
    )


@contextmanager
def receiving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.replies, server.requests, server.accepted = [], [], []
        server.origin = f"http://127.0.0.1:{server.server_port}"
        server.url = f"{server.origin}/hooks/{TOKEN}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Fleet:
    def __init__(self, organization, monkeypatch, receiver):
        self.organization, self.receiver = organization, receiver
        self.clock = Clock(monkeypatch, int(time.time()))

    def channel(self, kind="webhook", **fields):
        channel = Channel(organization=self.organization, name=kind, kind=kind, **fields)
        channel.url = self.receiver.url
        channel.renew_secret()
        channel.save()
        return channel

    def pager(self, kind="pagerduty", instance=None, **data):
        """Saved through its form. By default, the receiver stands in for the service."""
        data = {"name": kind, "address": self.receiver.origin, "routing_key": ROUTING_KEY} | data
        channel = instance or Channel(organization=self.organization, kind=kind)
        form = ChannelForm(data, instance=channel, operator=True)
        assert form.is_valid(), form.errors
        return form.save()

    def leak(self, hours=(72, 0)):
        """The newest hours, or some earlier ones, of a replica that is about to reach its limit."""
        history = self.history(hours=72)
        history.series[0].values[:] = np.linspace(200 * MIB, 900 * MIB, 72 * 12)
        return history.between(*(self.clock.now - ago * HOUR for ago in hours))

    def history(self, name="api", *, hours=1, ago=0, killed=False, profile=None, **rest):
        end = self.clock.now - ago
        history = flat(name, start=end - int(hours * HOUR) + 300, hours=hours, **rest)
        kills = [Event(end, EventKind.OOM_KILL, history.spans[0].replica)] if killed else []
        return replace(history, events=kills, profile=profile or Profile())

    def report(self, name="api", *, source=None, **history):
        return analyzed(self.organization, self.history(name, **history), **source or {})

    def run(self, hours=1, **history):
        """The workload runs on, and then the messages that are due go out."""
        self.clock.now += int(hours * HOUR)
        workload = self.report(hours=hours, **history)
        self.wait(5 * MINUTE)
        return workload

    def wait(self, seconds):
        self.clock.now += seconds
        for job in queue.runnable().filter(kind=JobKind.ALERT):
            run_job(job.pk)

    @property
    def heard(self):
        """The status and kind of each alert, by message."""
        return [
            [f"{alert['status']} {alert['kind']}" for alert in message["data"]["alerts"]]
            for message in self.receiver.accepted
            if "data" in message
        ]

    @property
    def paged(self):
        """PagerDuty's events, such as "critical kills" and then "resolve kills"."""
        events = [one for one in self.receiver.accepted if "event_action" in one]
        kinds = {one["dedup_key"]: one["payload"]["class"] for one in events if "payload" in one}
        return [
            f"{one.get('payload', {}).get('severity', 'resolve')} {kinds.get(one['dedup_key'])}"
            for one in events
        ]
