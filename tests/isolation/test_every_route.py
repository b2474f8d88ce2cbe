import re
from itertools import product
from pathlib import Path
from urllib.parse import urlsplit

from django.test import Client
from django.urls import get_resolver, resolve

import lowtide
from lowtide.api.urls import api
from lowtide.web.middleware.audit_wording import API as API_WORDING
from lowtide.web.middleware.audit_wording import PAGES as PAGE_WORDING
from tests.isolation.calls import API, OUTSIDE, PAGES, Call
from tests.isolation.walking import Visit, places, places_in_path, rows_of
from tests.isolation.world import ROLES, World

OURS = "Zq7private"  # In every name and note of the organization under test.
OUR_PAGES, THEIR_PAGES, API_ROOT = "/o/acme/", "/o/other/", "/api/v1/"
UNSCOPED = {
    "web/health/metrics.py": 3,  # For the operator, behind its own token.
    "web/changes/sharing.py": 1,  # These three look up a secret that names its organization.
    "web/reports/unsubscribe.py": 1,
    "api/models.py": 1,
}


def test_no_route_lets_in_a_stranger_a_lesser_role_or_another_organization(
    organization, other_organization, settings
):
    settings.SMTP_CONFIGURED = True
    assert unknown_routes() == set(), "Add these to tests/isolation/calls.py."
    ours, theirs = World(organization, OURS), World(other_organization, "plain")
    ours.rows = rows_of(organization)
    faults = [
        f"{call.method} {visit.url} as {who}: {visit.status}, wrote: {visit.touched or visit.wrote}"
        f", logged: {visit.logged}"
        for walk, calls in ((walk_page, PAGES), (walk_operation, API))
        for call in calls
        for who, visit, is_right in walk(call, ours, theirs)
        if not is_right
    ]
    faults += [url for url in outside_urls() if leaks(url, ours, theirs)]
    assert not faults, "\n".join(faults)


def walk_page(call, ours, theirs):
    ids = [ours.ids[name] for name in places(call)]
    for role in dict.fromkeys([*ROLES[: ROLES.index(call.role) + 1], "owner"]):
        visit = Visit(ours.people[role], OUR_PAGES, call, ids)
        allowed = ROLES.index(role) >= ROLES.index(call.role)
        yield role, visit, got_through(call, visit) if allowed else refused(visit, 403)
    for method in ("GET", "POST"):  # Also the one that the route does not expect.
        either = call if method == call.method else Call(method, call.path, call.role)
        visit = Visit(Client(), OUR_PAGES, either, ids)
        yield "a stranger", visit, refused(visit, 302) and "/accounts/login/" in visit.response.url
        visit = Visit(theirs.people["owner"], OUR_PAGES, either, ids)
        yield "an outsider", visit, refused(visit, 404) and OURS not in visit.text
    if call.method == "GET":
        visit = Visit(ours.people["viewer"], OUR_PAGES, Call("POST", call.path, call.role), ids)
        yield "a viewer, posting", visit, refused(visit, 403)
    yield from borrow_ids(call, theirs.people["owner"], THEIR_PAGES, ours, theirs)


def walk_operation(call, ours, theirs):
    ids = [ours.ids[name] for name in places(call)]
    visit = Visit(ours.tokens["owner"], API_ROOT, call, ids)
    yield "the rightful token", visit, got_through(call, visit)
    visit = Visit(ours.tokens["viewer"], API_ROOT, call, ids)
    allowed = call.role == "viewer"
    yield "a read-only token", visit, visit.status == 200 if allowed else refused(visit, 403)
    for who, client in (("a stranger", Client()), ("a cookie", ours.people["owner"])):
        visit = Visit(client, API_ROOT, call, ids)
        yield who, visit, refused(visit, 401) and OURS not in visit.text
    yield from borrow_ids(call, theirs.tokens["owner"], API_ROOT, ours, theirs)


def borrow_ids(call, client, root, ours, theirs):
    """In their own organization, with every mixture of their ids and ours."""
    for owners in product((theirs, ours), repeat=len(places(call))):
        ids = [world.ids[name] for world, name in zip(owners, places(call), strict=True)]
        visit = Visit(client, root, call, ids, watched=ours)
        in_path = ours in owners[: places_in_path(call)]
        is_kept_out = visit.status < 500 and not visit.touched and OURS not in visit.text
        yield "an outsider at home", visit, is_kept_out and not (in_path and visit.wrote)
        if in_path and visit.status == 200:
            yield "an outsider at home, served", visit, False


def got_through(call, visit):
    """The control: were the call itself faulty, its refusals would prove nothing."""
    if call.answers:
        return visit.status == call.answers and not visit.logged
    changes = call.method != "GET" and call.role != "viewer"
    may_be_done_already = call.path.endswith(("/share", "/annotate"))
    to_sign_in = "/accounts/" in visit.response.get("Location", "")
    return (
        visit.status < 400
        and not to_sign_in
        and (visit.wrote or may_be_done_already or not changes)
        and visit.logged == is_for_the_audit_log(call, visit)
    )


def is_for_the_audit_log(call, visit):
    """Whatever wrote, but for the API's questions. Asking for what is already done counts too."""
    if call.method == "GET" or call.path in ("comparisons", "relay/check-in"):
        return False
    if call.path.endswith("/move"):  # There is no rollout nearby, and the page says so.
        return False
    return visit.wrote or visit.status == 302


def refused(visit, status):
    return visit.status == status and not (visit.wrote or visit.logged)


def outside_urls():
    for route, name in routes():
        if name in OUTSIDE:
            yield "/" + re.sub(r"<[\w:]+>|\(\?P.*?\)", "1", route).replace("^", "").rstrip("$")


def leaks(url, ours, theirs):
    visits = [
        Visit(client, url, Call(method, "?org=acme", ""), [], watched=ours)
        for client in (Client(), theirs.people["owner"])
        for method in ("GET", "POST")
        if not (method == "POST" and url.endswith("/logout/"))
    ]
    return any(one.status >= 500 or one.touched or OURS in one.text for one in visits)


def routes(patterns=None, prefix=""):
    for one in get_resolver().url_patterns if patterns is None else patterns:
        if hasattr(one, "url_patterns"):
            yield from routes(one.url_patterns, prefix + str(one.pattern))
        else:
            yield prefix + str(one.pattern), one.name


def route_of(root, call):
    return resolve(urlsplit(root + re.sub(r"\{\w+\}", "1", call.path)).path)


def unknown_routes():
    known = {route_of(OUR_PAGES, call).route for call in PAGES}
    known |= {route_of(API_ROOT, call).route for call in API}
    unknown = {route for route, name in routes() if route not in known and name not in OUTSIDE}
    called = {(call.method, shape("/" + route_of(API_ROOT, call).route)) for call in API}
    described = api.get_openapi_schema()["paths"]
    operations = {(method.upper(), shape(path)) for path in described for method in described[path]}
    return unknown | (operations - called)


def shape(route):
    return re.sub(r"[<{].*?[>}]", "*", route)


def test_a_route_that_the_walk_does_not_know_fails_it(monkeypatch):
    from django.urls import path

    patterns = [*get_resolver().url_patterns, path("o/<slug:org>/new", print, name="new")]
    monkeypatch.setitem(get_resolver().__dict__, "url_patterns", patterns)
    assert unknown_routes() == {"o/<slug:org>/new"}


def test_pages_and_the_api_reach_rows_only_through_an_organization():
    root = Path(lowtide.__file__).parent
    counts = {
        str(path.relative_to(root)): len(
            re.findall(r"\.unscoped|_manager\b|\.raw\(", path.read_text())
        )
        for folder in ("web", "api")
        for path in (root / folder).rglob("*.py")
    }
    assert {name: count for name, count in counts.items() if count} == UNSCOPED


def test_every_change_has_words_for_the_audit_log():
    describes_itself = ("member", "invitation", "organization", "upload", "workload-delete")
    names = {route_of(OUR_PAGES, call).url_name for call in PAGES if call.method != "GET"}
    assert {name for name in names if not name.startswith(describes_itself)} == set(PAGE_WORDING)
    operations = {
        f"{call.method} {route_of(API_ROOT, call).route.rpartition('v1/')[2]}"
        for call in API
        if call.method != "GET"
    }
    operations -= {"DELETE workloads/<path:workload>", "DELETE sources/<id>/samples"}  # Likewise.
    assert {one.replace("grafana/api/", "") for one in operations} == set(API_WORDING)
