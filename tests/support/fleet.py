"""Containers that are running now, and the Fleet table's lines."""

import time
from dataclasses import replace

from lowtide.fleet.models import Workload
from lowtide.units import HOUR
from tests.support.stored import flat


def container(name="api", container="api", mib=300, *, namespace="shop", scope="prod", **rest):
    rest = {"start": int(time.time()) - 6 * HOUR, "hours": 6} | rest
    history = flat(name, mib, **rest)
    key = history.key._replace(scope=scope, namespace=namespace, container=container)
    return replace(history, key=key)


def lines(client, query=""):
    """Each app's own."""
    return [app[0] for app in client.get(f"/o/acme/?{query}").context["apps"]]


def titles(client, query=""):
    return [line["label"] for line in lines(client, query)]


def many_workloads(organization, count):
    """With no samples, each in a namespace and a team of its own."""
    return Workload.of(organization).bulk_create(
        Workload(
            organization=organization,
            name=f"service-{number}",
            namespace=f"preview-{number}",
            team=f"team-{number}",
            last_seen=0,
        )
        for number in range(count)
    )
