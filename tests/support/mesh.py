"""Workloads that each make one change on their third day, at times and sizes that are known."""

from dataclasses import replace

from lowtide.changes.progress import progress
from lowtide.changes.rollouts import listed_rollouts
from lowtide.pipeline.handlers import detect_now
from lowtide.types import Profile
from tests.support.changes import deployed
from tests.support.stored import write

OLD, NEW = "docker.io/istio/proxyv2:1.22.4", "docker.io/istio/proxyv2:1.23.2"
NAMES = ("cart", "pay", "search", "mail", "tax", "ship")


def changed(name, levels=(100, 100, 154), images=(OLD, OLD, NEW), container="istio-proxy", **rest):
    history = deployed(levels, name, reported=images is not None)
    history.key = history.key._replace(container=container or name)
    settings = rest.pop("settings", [{}] * len(levels))
    history.releases = [
        replace(release, image=image, settings=own)
        for release, image, own in zip(history.releases, images or (), settings, strict=False)
    ]
    history.profile = Profile(**rest)
    return history


def rebuilt(name, levels=(400, 400, 520), **rest):
    """A new base image shows only as the app's own new tag."""
    images = [f"registry.example.com/{name}:1.{n}" for n in range(len(levels))]
    return changed(name, levels, images, None, **rest)


def sentences(organization):
    return [one.sentence for one in progress(listed_rollouts(organization).filter(dismissed=False))]


def loaded(organization, histories, **source):
    """The workloads, once all have been analyzed and grouped."""
    workloads = [write(organization, history, **source) for history in histories]
    list(detect_now(organization, [one.pk for one in workloads]))
    return workloads
