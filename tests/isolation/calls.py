"""A working call to every route. `{workload}` and the like stand for the ids of a World.

A new route must be added here, with the least role that may use it.
"""

from typing import NamedTuple

from lowtide.units import HOUR
from tests.diagnosis import listings
from tests.support.changes import day


class Call(NamedTuple):
    method: str
    path: str
    role: str
    body: dict | None = None
    answers: int | None = None  # The status of a POST that only asks, yet needs its own scope.


class Upload(bytes):
    pass


def get(path, role="viewer"):
    return Call("GET", path, role)


def post(path, role="editor", **body):
    return Call("POST", path, role, body)


def form(path, role="editor", see=None, **body):
    return get(path, see or role), post(path, role, **body)


def write(method, path, **body):
    return Call(method, path, "owner", body)


# These serve no organization's data, or only to whoever holds the secret in the address.
OUTSIDE = {
    *("home", "organization-new", "healthz", "readyz", "metrics", "openapi-json", "api-root"),
    *("sign-in-link", "invitation", "unsubscribe", "shared"),
    *("account_login", "account_logout", "account_inactive", "account_signup"),
    *("account_change_password", "account_set_password", "account_reset_password"),
    *("account_reset_password_done", "account_reset_password_from_key"),
    *("account_reset_password_from_key_done", "openid_connect_login", "openid_connect_callback"),
}

_ANNOTATION = {"kind": "note", "start": "2026-04-07T00:00", "covers": "{workload}"}
_SUBSCRIPTION = {"name": "New", "weekday": "0", "hour": "9", "zone": "UTC"}
_CHANNEL = {"name": "New", "recipients": "sre@example.com"}
_SOURCE = {"name": "New", "url": "https://new.invalid", "token": "new"}
_VARIANTS = "workloads/{workload}/variants?a-release=v1&b-release=v4"
_COMPARISON = "changes/{annotation}/{workload}/"
_INCIDENT = f"workloads/{{workload}}/incidents/{day(1) + HOUR}/"
_CANARY = {"namespace": "shop", "name": "api"}
_LINK = {"label": "New", "url": "https://example.com/"}
_SAMPLES = Upload(b"timestamp,workload,memory_bytes\n1775433600,new,1000000\n")
_CHANGES = Upload(b"start,workload,kind\n2026-04-07T01:00:00Z,*,note\n")

PAGES = [
    get(""),
    get("?q={pod}"),
    get("?group=team"),
    *(get(f"fleet/{chart}") for chart in ("series", "treemap", "movers")),
    get("incidents/"),
    get("help/"),
    get("help/findings/leak.md"),
    *(get(_INCIDENT + query) for query in ("", "?format=md", "?format=json")),
    get("pods/prod/shop/{pod}"),
    get("workloads/{workload}/?finding={finding}"),
    get("workloads/{advised}/"),
    get("workloads/{workload}/chart"),
    get("workloads/{workload}/days"),
    *form("workloads/{workload}/settings", see="viewer", preferred_source="{source}"),
    post("workloads/{workload}/compare", at=str(day(4) + 60)),
    post("workloads/{advised}/advice", decision="accepted", seen=f"cut {2**30} {2**27} {2**27}"),
    *form(_VARIANTS, see="viewer"),
    get(_VARIANTS + "&b-workload={workload}"),
    get(_VARIANTS + "&export=csv"),
    get("workloads/{workload}/diagnose?finding={finding}"),
    post("workloads/{workload}/diagnose", text=listings.smaps(listings.PROGRAM, listings.LIBC)),
    *form("workloads/{workload}/remedies/jemalloc-dockerfile/applied", change="{annotation}"),
    get("snapshots/{snapshot}/"),
    get("snapshots/{snapshot}/?beside={snapshot}"),
    get("snapshots/files/{file}"),
    post("snapshots/{snapshot}/delete"),
    get("findings/?state=all"),
    get("findings/{finding}/"),
    post("findings/{finding}/respond", response="expected"),
    post("findings/{finding}/annotate"),
    post("findings/{finding}/thread/{entry}", "owner", note="New"),
    post("findings/{finding}/thread/{entry}/delete", "owner"),
    get("suggestions/team"),
    get("workloads/names?q=api"),
    get("annotations/workloads?q=api", "editor"),
    *form("annotations/new", **_ANNOTATION),
    *form("annotations/{annotation}/", **_ANNOTATION),
    post("annotations/{annotation}/delete"),
    post("annotations/relabel", kind="config", annotation="{annotation}", rollout="New"),
    get("changes/"),
    *form(_COMPARISON, see="viewer", reset="yes"),
    get(_COMPARISON + "?export=csv"),
    post(_COMPARISON + "share"),
    post(_COMPARISON + "move"),
    get("changes/shared/", "editor"),
    post("changes/shared/{share}/revoke"),
    *form("changes/import", file=_CHANGES, kind="note"),
    post("changes/import", delete="1"),
    get("changes/rollouts/"),
    *form("changes/rollouts/new", name="Planned"),
    *form("changes/rollouts/{rollout}/", see="viewer", name="New"),
    get("changes/rollouts/{rollout}/?export=csv"),
    post("changes/rollouts/{rollout}/split", workload="{workload}", action="remove"),
    *(post(f"changes/rollouts/{{rollout}}/{verb}") for verb in ("dismiss", "share", "delete")),
    get("reclaim/"),
    get("reclaim/allocators"),
    get("reclaim/export.csv"),
    get("reclaim/export.yaml"),
    get("reclaim/emails/"),
    get("reclaim/emails/preview"),
    get("reclaim/emails/{report}"),
    get("reclaim/emails/{report}?format=eml"),
    *form("reclaim/emails/subscriptions/new", see="viewer", **_SUBSCRIPTION),
    *form("reclaim/emails/subscriptions/{subscription}/", see="viewer", **_SUBSCRIPTION),
    get("reclaim/emails/subscriptions/{subscription}/preview"),
    post("reclaim/emails/subscriptions/{subscription}/send"),
    post("reclaim/emails/subscriptions/{subscription}/delete"),
    get("sources/"),
    get("sources/{source}/"),
    *form("sources/new/prometheus", "owner", **_SOURCE),
    *form("sources/{source}/edit", "owner", **_SOURCE),
    post("sources/{source}/pause", "owner", paused="yes"),
    *form("sources/{source}/delete", "owner"),
    post("sources/{source}/delete", "owner", delete="both"),
    post("sources/{source}/read-again", "owner"),
    get("sources/imports/"),
    *form("sources/imports/{import}/delete"),
    *form("workloads/{workload}/delete", "owner"),
    *form("sources/upload", file=_SAMPLES),
    *form("settings/thresholds", see="viewer", crash_loop_restarts="4"),
    *form("settings/reclaim", see="viewer", currency="EUR"),
    *form("settings/links/", see="viewer", **_LINK),
    *form("settings/links/{link}/", see="viewer", **_LINK),
    post("settings/links/{link}/delete"),
    get("settings/alerts/"),
    *form("settings/alerts/new?kind=email", **_CHANNEL),
    *form("settings/alerts/{channel}/", **_CHANNEL),
    post("settings/alerts/{channel}/test"),
    post("settings/alerts/{channel}/delete"),
    *form("settings/tokens", "owner", name="New", scopes="read"),
    post("settings/tokens/{token}/keep", "owner"),
    post("settings/tokens/{token}/revoke", "owner"),
    get("settings/members/"),
    Call("POST", "settings/members/", "owner", {"email": "new@example.com", "role": "viewer"}),
    Call("POST", "settings/members/{member}/role", "owner", {"role": "editor"}),
    post("settings/members/{member}/remove", "owner"),
    post("settings/members/leave", "viewer"),
    post("settings/invitations/{invitation}/revoke", "owner"),
    *form("settings/organization", "owner", name="New"),
    post("settings/organization/delete", "owner", confirm="acme"),
    get("settings/audit", "owner"),
]

_GRAFANA = "grafana/api/annotations"
_SERIES = {"metric": "rss", "times": [day(5)], "values": [1]}
_ALERT = {"status": "firing", "labels": {"pod": "{pod}"}, "startsAt": "2026-04-06T00:10:00Z"}
_FIRED = {"alertId": "1", "monitorCondition": "Fired", "firedDateTime": "2026-04-07T00:00:00Z"}
_RELAY = {"kind": "azure", "name": "relayed"}
_SIDES = [{"name": name, "workload": "{workload}", "release": name} for name in ("v1", "v4")]

API = [
    *(get(listing) for listing in ("workloads", "findings", "annotations", "comparisons")),
    *(get(listing) for listing in ("advice", "reclaim", "rollouts", "fleet/series")),
    get("rollouts/{rollout}"),
    *(get(f"metrics{query}") for query in ("", "?workload={workload}")),
    *(get(listing) for listing in ("imports", "sources")),
    *(write("DELETE", one) for one in ("imports/{import}", "workloads/{workload}")),
    write("DELETE", "sources/{source}/samples"),
    *(get(f"reclaim/allocator-{listing}") for listing in ("gaps", "changes")),
    *(get(f"{name}?workload={{workload}}") for name in ("workloads", "findings", "annotations")),
    *(get(f"{name}?workload={{workload}}") for name in ("comparisons", "advice", "reclaim")),
    get("workloads/{workload}"),
    get("workloads/{workload}/series"),
    get("workloads/{workload}/growth"),
    get("workloads/{advised}/advice"),
    get("findings/{finding}"),
    write("POST", "findings/{finding}/respond", response="expected"),
    write("POST", "findings/{finding}/thread", note="New"),
    write("PATCH", "findings/{finding}/thread/{token_entry}", note="New"),
    write("DELETE", "findings/{finding}/thread/{token_entry}"),
    get("annotations/{annotation}"),
    write("POST", "annotations", workloads=["{workload}"]),
    write("PATCH", "annotations/{annotation}", title="New", workload="{workload}"),
    write("DELETE", "annotations/{annotation}"),
    get("comparisons?annotation={annotation}"),
    get("comparisons/{comparison}"),
    get("comparisons/{comparison}?format=csv"),
    post("comparisons", "viewer", annotation="{annotation}", workload="{workload}"),
    post("comparisons", "viewer", at=day(3), workload="{workload}"),
    post("comparisons", "viewer", variants=_SIDES),
    write(
        "POST",
        "samples",
        workloads=[{"name": "a", "replicas": [{"name": "b", "series": [_SERIES]}]}],
    ),
    Call("POST", "canaries/check", "owner", _CANARY, answers=200),
    Call("POST", "canaries/flagger/confirm-promotion", "owner", _CANARY, answers=412),
    Call("POST", "canaries/flagger/rollback", "owner", _CANARY, answers=412),
    write("POST", "relay/check-in", sender=_RELAY, settings={"digest": "0" * 64}),
    write("POST", "relay/batches", sender=_RELAY, backfill=False, histories=[]),
    *(get(_GRAFANA + rest) for rest in ("", "?tags=verdict", "/{annotation}")),
    write("POST", _GRAFANA, text="New", tags=["pod:{pod}"]),
    write("POST", _GRAFANA + "/graphite", what="New"),
    write("PATCH", _GRAFANA + "/{annotation}", text="New"),
    write("PUT", _GRAFANA + "/{annotation}", text="New"),
    write("DELETE", _GRAFANA + "/{annotation}"),
    write("POST", "webhooks/alertmanager", alerts=[_ALERT]),
    write("POST", "webhooks/azure-monitor", data={"essentials": _FIRED, "alertContext": _ALERT}),
]
