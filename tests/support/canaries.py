"""Pods of a canary and of its stable release, and what the two controllers make of a reply.

The controllers are not run. Their rules are restated here, from Argo Rollouts 9f8d111
(analysis/analysis.go, metricproviders/webmetric) and Flagger 15bd6ad (pkg/controller).
"""

import json
import re
from base64 import b64encode
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import yaml
from django.test import Client

from lowtide.types import History, Metric, Span, WorkloadKey
from lowtide.units import DAY, GIB, HOUR, MIB, MINUTE
from tests.support.stored import MONDAY, series

DEPLOY = Path(__file__).parents[2] / "deploy"
START = MONDAY + 5 * DAY + 12 * HOUR  # Of the canary.
STABLE, CANARY = "5c8d7b9f4", "7f9b6c5d8"


def pods(
    release,
    born,
    until,
    count=1,
    *,
    mib=400,
    leak=0.0,
    cpu=0.2,
    seen_from=0,
    name="api",
    container="api",
    cluster="prod",
):
    """They warm up for some minutes, and then gain 8% a day. `leak` is a share an hour."""
    history = History(WorkloadKey(cluster, "shop", "Deployment", name, container))
    for number in range(count):
        pod = f"{name}-{release}-"[:58] + f"{born % 9973:04}{number}"
        times = np.arange(max(born, seen_from) + 30, until + 1, MINUTE)
        age = times - born
        memory = mib * MIB * (1 - 0.3 * np.exp(-age / 200)) * (1 + (0.08 / 24 + leak) * age / HOUR)
        noise = np.random.default_rng([born, number]).lognormal(0, 0.005, len(times))
        history.series.append(series(pod, times, memory * noise))
        if cpu:
            history.series.append(series(pod, times, cpu * 10**6, Metric.CPU))
        history.spans.append(
            Span(pod, int(times[0]), int(times[-1]), GIB, started_at=born, release=release)
        )
    return history


def manifest(path):
    return yaml.safe_load((DEPLOY / path).read_text())


class Argo:
    def __init__(self, token, **overrides):
        template = manifest("argo-rollouts/analysis-template.yaml")["spec"]
        rollout = manifest("argo-rollouts/rollout.yaml")
        (step,) = (x for x in rollout["spec"]["strategy"]["canary"]["steps"] if "analysis" in x)
        args = {one["name"]: one.get("value") for one in template["args"]} | {"token": token}
        for one in step["analysis"]["args"]:
            source = one["valueFrom"]
            if "fieldRef" in source:
                args[one["name"]] = rollout["metadata"][source["fieldRef"]["fieldPath"][9:]]
            else:
                hashes = {"Stable": STABLE, "Latest": CANARY}
                args[one["name"]] = hashes[source["podTemplateHashValue"]]
        overrides = {name.replace("_", "-"): value for name, value in overrides.items()}
        assert overrides.keys() <= args.keys()
        (metric,) = template["metrics"]
        text = re.sub(r"{{args\.(.*?)}}", lambda x: (args | overrides)[x[1]], json.dumps(metric))
        self.metric, self.counts, self.last = json.loads(text), Counter(), None

    def ask(self):
        web = self.metric["provider"]["web"]
        return Client(enforce_csrf_checks=True).generic(
            web["method"],
            urlsplit(web["url"]).path,
            json.dumps(web["jsonBody"]),
            "application/json",
            headers={one["key"]: one["value"] for one in web["headers"]},
        )

    def measure(self):
        reply = self.ask()
        if not 200 <= reply.status_code < 300:
            return "Error"
        self.last = reply.json()
        for phase, condition in (
            ("Failed", "failureCondition"),
            ("Successful", "successCondition"),
        ):
            field, value = re.fullmatch(
                r'result\.(\w+) == "(\w+)"', self.metric[condition]
            ).groups()
            if self.last[field] == value:
                return phase
        return "Inconclusive"

    def note(self, phase):
        """What becomes of the rollout after this measurement; None while the analysis runs."""
        metric, counts = self.metric, self.counts
        counts[phase] += 1
        counts["measured"] += phase != "Error"
        counts["errors in a row"] = (counts["errors in a row"] + 1) * (phase == "Error")
        counts["passes in a row"] = (counts["passes in a row"] + 1) * (phase == "Successful")
        if counts["errors in a row"] > metric.get("consecutiveErrorLimit", 4):
            return "aborted"
        if counts["Inconclusive"] > metric.get("inconclusiveLimit", 0):
            return "paused"
        if counts["Failed"] > metric.get("failureLimit", 0):
            return "aborted"
        needed = metric.get("consecutiveSuccessLimit", 0)
        if 0 < needed <= counts["passes in a row"]:
            return "promoted"
        if counts["measured"] >= metric["count"]:
            return "paused" if needed else "promoted"
        return None


class Flagger:
    def __init__(self, token, **metadata):
        self.canary, self.token, self.metadata = manifest("flagger/canary.yaml"), token, metadata
        self.hooks = {one["type"]: one for one in self.canary["spec"]["analysis"]["webhooks"]}
        self.checksum, self.last = "85d557f47b", None

    def call(self, kind):
        url = urlsplit(self.hooks[kind]["url"].replace("TOKEN", self.token))
        payload = {
            **self.canary["metadata"],
            "phase": "Progressing",
            "checksum": self.checksum,
            "metadata": self.hooks[kind]["metadata"] | self.metadata,
        }
        assert all(isinstance(value, str) for value in payload["metadata"].values())
        basic = b64encode(f"{url.username}:{url.password}".encode()).decode()
        reply = Client(enforce_csrf_checks=True).post(
            url.path, payload, "application/json", headers={"Authorization": f"Basic {basic}"}
        )
        self.last = reply.json()
        return reply.status_code

    def tick(self):
        """One interval, at the highest weight."""
        assert self.hooks.keys() == {"rollback", "confirm-promotion"}
        if self.call("rollback") <= 202:
            return "rolled back"
        return "promoted" if self.call("confirm-promotion") <= 202 else "waiting"
