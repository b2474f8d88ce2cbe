"""Links to a team's logs, profiles and commits, made from URL templates."""

import re
from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from django.db.models import Q

from lowtide.fleet.models import Workload
from lowtide.incidents.models import LinkTemplate
from lowtide.types import Release
from lowtide.units import InputError, iso

MAX_URL_LENGTH, MAX_LABEL_LENGTH, MAX_LINKS = 4000, 50, 500
PLACEHOLDERS = {
    ("pod", "container", "workload", "namespace", "cluster", "node"): "What was killed, and where",
    ("team", "environment"): "Whose it is, and where it is deployed",
    ("start", "end", "at"): "15 minutes before the kill, 5 after, and the kill, in ISO 8601",
    ("start_ms", "end_ms", "at_ms"): "The same in epoch milliseconds, as Grafana takes them",
    ("start_s", "end_s", "at_s"): "In epoch seconds, as Pyroscope and Prometheus take them",
    ("start_ns", "end_ns", "at_ns"): "In epoch nanoseconds, as Loki's API takes them",
    ("image", "new_tag", "old_tag"): "The image that it ran, its tag, and the tag before that",
    ("new_commit", "old_commit"): "The commit hash in those tags, as in main-4f2a9c1",
}
_NAMES = [name for names in PLACEHOLDERS for name in names]
# Other braces are left alone: Grafana's addresses hold JSON, and LogQL's selectors.
# A browser's address bar turns a typed {pod} into %7Bpod%7D.
_PLACEHOLDER = re.compile(r"(?:\{|%7[Bb])([\w .-]+)(?:\}|%7[Dd])")
_COMMIT = re.compile(r"(?:^|[-_.]g?)((?=\d*[a-f])[0-9a-f]{7,40})(?:$|[-_.])")


def save_link(link: LinkTemplate, label: str, url: str, team: str = "") -> None:
    """Validate and save a link. Raises an InputError that says what is wrong."""
    label, url = label.strip(), check_template(url)
    if not (0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable()):
        raise InputError(f"A link needs a label of at most {MAX_LABEL_LENGTH} characters.")
    others = LinkTemplate.of(link.organization_id).exclude(pk=link.pk)
    if others.filter(team=team, label__iexact=label).exists():
        raise InputError(f"{team or 'Everyone'} already has a link called {label}. Edit that one.")
    if others.count() >= MAX_LINKS:
        raise InputError(f"An organization can have {MAX_LINKS} links.")
    link.label, link.url, link.team = label, url, team
    link.save()


def check_template(url: str) -> str:
    """Validate a URL template, and return it stripped of surrounding space."""
    url = url.strip()
    if len(url) > MAX_URL_LENGTH or not url.isprintable():
        raise InputError(f"A link is one line of at most {MAX_URL_LENGTH:,} characters.")
    for name in _PLACEHOLDER.findall(url):
        if name not in _NAMES:
            known = ", ".join(f"{{{one}}}" for one in _NAMES)
            raise InputError(f"{{{name[:50]}}} is not a placeholder. Use one of {known}.")
    try:
        parts = urlsplit(_PLACEHOLDER.sub("x", url))
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or re.search(r"[ \\]", parts.netloc):
        raise InputError("A link starts with https:// or http:// and a host's name.")
    if "@" in parts.netloc:
        raise InputError("Leave the user and password out of a link: every member can see it.")
    return url


def fill(url: str, values: Mapping[str, str | None]) -> str | None:
    """Fill in a template's placeholders. None if it needs a value that is not known."""
    if not all(values.get(name) for name in _PLACEHOLDER.findall(url)):
        return None
    filled = _PLACEHOLDER.sub(lambda match: quote(values[match[1]] or "", safe=""), url)
    return quote(filled, safe="%/:?#[]@!$&'*+,;=")


def links_for(workload: Workload, values: Mapping[str, str | None]) -> list[tuple[str, str]]:
    """Each label and address. A team's link takes the place of everyone's of the same label."""
    templates = LinkTemplate.of(workload.organization_id)
    templates = templates.filter(Q(team="") | Q(team__iexact=workload.team))
    chosen = {one.label.casefold(): one for one in templates.order_by("team", "pk")}
    return [(one.label, url) for one in chosen.values() if (url := fill(one.url, values))]


def workload_values(workload: Workload) -> dict[str, str | None]:
    return {
        "workload": workload.name,
        "cluster": workload.scope,
        **{name: getattr(workload, name) for name in ("container", "namespace", "team")},
        "environment": workload.environment,
    }


def time_values(**times: int) -> dict[str, str]:
    units = {"s": 1, "ms": 10**3, "ns": 10**9}
    return {name: iso(time) for name, time in times.items()} | {
        f"{name}_{unit}": str(time * scale)
        for name, time in times.items()
        for unit, scale in units.items()
    }


def image_values(releases: list[Release], key: str | None, at: int) -> dict[str, str | None]:
    """Image placeholders for the release `key` (or the newest at `at`) and the image before it."""
    earlier = [release for release in releases if release.at <= at]
    while key and earlier and key not in (earlier[-1].key, earlier[-1].image):
        earlier.pop()
    image = earlier[-1].image if earlier else None
    old = next((one.image for one in earlier[::-1] if one.image and one.image != image), None)
    values = {"image": image}
    for age, name in (("new", image), ("old", old if image else None)):
        tag = (name or "").partition("@")[0].rpartition("/")[2].partition(":")[2]
        commit = _COMMIT.search(tag)
        values |= {f"{age}_tag": tag, f"{age}_commit": commit[1] if commit else None}
    return values
