import csv
import re
from dataclasses import replace

import pytest
from django.test import Client

from lowtide.changes.expected_workloads import expected
from lowtide.changes.models import Rollout, Share
from lowtide.changes.progress import progress
from lowtide.changes.rollouts import named_rollout, rollouts_between, rollouts_of, set_rollout
from lowtide.findings.models import Finding
from lowtide.fleet.annotations import save_annotation
from lowtide.fleet.models import Annotation, Workload
from lowtide.pipeline.handlers import group_now
from lowtide.reports.past import report_until
from lowtide.reports.week import Week
from lowtide.types import Runtime
from lowtide.units import GIB, HOUR
from tests.support.api import Script
from tests.support.changes import annotated, comparison_at, day
from tests.support.mesh import NAMES, NEW, OLD, changed, loaded, rebuilt, sentences
from tests.support.stored import flat
from tests.support.totals import pods, totalled

TITLE = "proxyv2 1.22.4 → 1.23.2"
SENTENCE = f"{TITLE}: 3 of 3 regressed, +54%, 0.3 GiB in all."


@pytest.fixture
def proxies(organization):
    return loaded(organization, [changed(name, team=name) for name in NAMES[:3]])


def test_an_upgrade_is_one_sentence_everywhere(proxies, organization, editor, outsider):
    app = changed("cart", [400] * 3, ["cart:1.0"] * 3, None)
    app, behind = loaded(organization, [app, changed("tax", [100], [OLD])])
    rollout = Rollout.of(organization).get()
    url, script = rollout.get_absolute_url(), Script(organization)
    page = editor.get(url)
    assert SENTENCE in page.text
    assert "a month in capacity" in page.text
    assert [one for one, _ in page.context["waiting"]] == [behind]
    titles = list(app.annotations.order_by("start").values_list("title", flat=True))
    assert titles == ["Redeployed cart 1.0, same image", f"Restarted for {TITLE}"]

    changes = editor.get("/o/acme/changes/")
    assert (changes.text.count(TITLE), len(changes.context["page"])) == (1, 0)
    email = report_until(Week(organization, day(-4), day(3))).text
    assert email.count("regressed") == email.count(SENTENCE.partition(": ")[2]) == 1

    (item,) = script.items("rollouts")
    assert (item["automatic"], item["verdict"], item["sentence"]) == (True, "regressed", SENTENCE)
    assert set(item["workloads"]) == {
        x["workload"] for x in script.items("comparisons", rollout=TITLE)
    }
    assert script.items("rollouts", team="pay")[0]["workloads"] == ["pay/istio-proxy"]
    for form in ("md", "csv", "json"):
        assert "team pay" in editor.get(url, {"export": form, "team": "pay"}).text
    assert "only the part" not in editor.get(url, {"export": "md"}).text
    assert re.search(r"Review 1 change.* Ask cart, pay and search", email)
    assert "3 of 3 regressed" in script.get(f"rollouts/{rollout.pk}", format="markdown")

    editor.post(f"{url}share")
    link = Share.of(organization).get().url
    assert SENTENCE in Client().get(link).text
    assert Client().get(link, {"export": "json"}).json()["sentence"] == SENTENCE
    assert Client().get(link, {"export": "exe"}).status_code == 400
    whole, *members = csv.DictReader(editor.get(url, {"export": "csv"}).text.splitlines())
    assert (
        int(whole["worth_bytes"])
        == sum(int(x["worth_bytes"]) for x in members)
        == item["worth_bytes"]
    )
    assert outsider.get(url.replace("acme", "other")).status_code == 404

    everything, steps = Workload.of(organization), Finding.of(organization).filter(kind="step")
    assert [x.start for x in rollouts_between(organization, day(1), day(3), everything)] == [day(2)]
    assert list(rollouts_of(steps).values()) == [rollout] * 3


def test_a_person_splits_and_dismisses_and_regrouping_undoes_neither(proxies, organization, editor):
    rollout = Rollout.of(organization).get()
    url = rollout.get_absolute_url()

    def after(route, **body):
        assert editor.post(route, body, follow=True).status_code == 200
        group_now(organization)
        return sorted(one.partition(",")[0] for one in sentences(organization))

    def left(count):
        return f"{TITLE}: {count} of {count} regressed"

    assert after(f"{url}split", workload=proxies[0].pk, action="remove") == [left(2)]
    assert len(editor.get("/o/acme/changes/").context["page"]) == 1
    assert after(f"{url}split", workload=proxies[0].pk, action="restore") == [left(3)]
    moved = {"workload": proxies[1].pk, "action": "move"}
    assert after(f"{url}split", **moved, name=" ") == [left(3)]
    assert after(f"{url}split", **moved, name="Pay") == ["Pay: 1 of 1 regressed", left(2)]
    assert after(f"{rollout.splits.get().get_absolute_url()}delete") == [left(3)]
    assert after(f"{url}dismiss") == []
    loaded(organization, [changed("late")])
    assert sentences(organization) == []
    assert after(f"{url}dismiss", restore="") == [left(4)]
    assert Rollout.of(organization).get() == rollout


def test_a_name_given_by_hand_wins(proxies, organization):
    set_rollout([comparison_at(one, day(2)).annotation for one in proxies], "Mesh")
    group_now(organization)
    assert sentences(organization) == [SENTENCE.replace(TITLE, "Mesh")]


def test_one_that_made_the_change_another_way_is_not_rolled_back(organization, viewer):
    settings = [{}, {}, {"LD_PRELOAD": "libjemalloc.so.2"}]
    histories = [rebuilt("cart", settings=settings), rebuilt("pay", settings=settings)]
    workloads = loaded(organization, [*histories, rebuilt("in-its-image")])
    set_rollout([comparison_at(one, day(2)).annotation for one in workloads], "jemalloc")
    page = viewer.get(Rollout.of(organization).get(automatic=False).get_absolute_url())
    assert (page.context["progress"].switched, page.context["progress"].rolled_back) == (3, 0)


def test_a_rollback_is_its_own_rollout_and_costs_nothing(proxies, organization, editor):
    rollout, levels = Rollout.of(organization).get(), (100, 100, 154, 100)
    url, whole = rollout.get_absolute_url(), Script(organization).items("rollouts")[0]
    undone = [changed(name, levels, (OLD, OLD, NEW, OLD), team=name) for name in NAMES[:3]]
    loaded(organization, undone[:1])
    editor.post(f"{url}share")
    link, words = (
        Share.of(organization).get().url,
        "+54%, 1 since rolled back, 213 MiB in the rest.",
    )
    email = report_until(Week(organization, day(-3), day(4))).text
    assert words in email
    assert "Ask pay and search." in email
    for query in ({}, {"export": "md"}, {"export": "csv"}):
        assert words in Client().get(link, query).text
    item = Client().get(link, {"export": "json"}).json()
    assert (item["rolled_back"], item["members"][-1]["rolled_back"]) == (1, True)
    assert item["capacity_monthly"] == pytest.approx(whole["capacity_monthly"] * 2 / 3, abs=0.01)

    loaded(organization, undone[1:])
    back, first = sentences(organization)
    assert back.startswith("proxyv2 1.23.2 → 1.22.4: 3 of 3 improved")
    assert first == f"{TITLE}: 3 of 3 regressed, +54%, all since rolled back."
    assert progress([rollout], until=day(2.5))[0].sentence == SENTENCE


def test_like_steps_that_went_back_need_no_review(organization):
    loaded(organization, [changed(x, (400, 400, 520, 400), None, None) for x in NAMES[:5]])
    email = report_until(Week(organization, day(-3), day(4))).text
    assert "5 of 5 regressed, +30%, all since rolled back." in email
    assert ("Review" in email, "It costs" in email) == (False, False)


def test_a_restart_is_retitled_when_its_cause_arrives(organization):
    (app,) = loaded(organization, [changed("cart", [400] * 2, ["cart:1.0"] * 2, None)])
    loaded(organization, [changed("cart", [100] * 2, (OLD, NEW))])
    assert app.annotations.get().title == f"Restarted for {TITLE}"


def test_a_new_limit_on_apps_expects_only_those_that_are_named(organization, viewer):
    histories = [rebuilt(name, [400] * 2) for name in NAMES[:4]]
    for history, limit in zip(histories, (2 * GIB, 2 * GIB, 2 * GIB, GIB), strict=True):
        pairs = zip(history.releases, (GIB, limit), strict=True)
        history.releases = [replace(one, limit_bytes=size) for one, size in pairs]
    *_, other = loaded(organization, histories)
    rollout = Rollout.of(organization).get()
    page = viewer.get(rollout.get_absolute_url())
    assert (page.context["waiting"], "A new size does not show" in page.text) == ([], True)
    rollout.targets = "mail"
    assert expected(rollout, Workload.of(organization)).waiting == [other.pk]


def test_neither_sidecars_nor_deleted_workloads_are_expected(organization):
    def running(name, container, days=5, kind="Deployment"):
        history = pods((day(0), day(days), 100), name=name, kind=kind, every=HOUR)
        history.key = history.key._replace(container=container)
        return totalled(organization, history).pk

    wanted = [
        running("cart", "cart"),
        running("edge", "nginx"),
        running("job", "job", 1, "CronJob"),
    ]
    running("cart", "fluent-bit"), running("cart", "logs"), running("deleted", "deleted", 1)
    left = expected(
        named_rollout(organization.pk, "jemalloc"), Workload.of(organization).order_by("pk")
    )
    assert left.waiting == wanted
    assert left.left_out == {"in a sidecar": 2, "whose samples have ended": 1}


def test_like_steps_with_no_releases_keep_their_id_when_those_arrive(organization, viewer):
    loaded(organization, [changed(name, (400, 400, 520), None, None) for name in NAMES[:5]])
    rollout = Rollout.of(organization).get()
    assert sentences(organization)[0].startswith(
        "Shared step up from 8 Apr: 5 of 5 regressed, +30%"
    )
    assert "has no interval" in viewer.get(rollout.get_absolute_url()).text
    loaded(organization, map(rebuilt, NAMES[:5]))
    assert Rollout.of(organization).get(withdrawn=False) == rollout
    assert rollout.members.count() == rollout.members.exclude(comparison=None).count() == 5


def test_a_plan_expects_only_those_that_could_switch(organization, editor):
    profiles = {
        "web": {},
        "gateway": {"runtime": Runtime.GO},
        "redis": {"allocator": "built-in mimalloc"},
        "done": {"allocator": "jemalloc"},
    }
    loaded(organization, [rebuilt(name, [100], **own) for name, own in profiles.items()])
    page = editor.post("/o/acme/changes/rollouts/new", {"name": "jemalloc"}, follow=True)
    assert [one.name for one, _ in page.context["waiting"]] == ["web"]
    page = editor.post(
        page.request["PATH_INFO"], {"name": "jemalloc", "targets": "wbe"}, follow=True
    )
    assert "No workload matches <code>wbe</code>" in page.text
    assert "Every workload" not in page.text


@pytest.mark.parametrize("fleet_wide", [False, True])
def test_grouping_leaves_kinds_and_unticked_workloads_alone(organization, editor, fleet_wide):
    api, cart = both = loaded(organization, [flat("api"), flat("cart")])
    change = annotated(api, "config", day(0.5), "Flags", fleet_wide=fleet_wide)
    save_annotation(change, [] if fleet_wide else both)
    ticked = {"annotation": f"{change.pk}:{api.pk}"}
    editor.post("/o/acme/annotations/relabel", ticked | {"rollout": "Mine"})
    assert [one.workload for one in Rollout.of(organization).get().members.all()] == [api]
    assert Annotation.of(organization).get().kind == "config"
    editor.post("/o/acme/annotations/relabel", ticked | {"kind": "allocator"})
    assert api.annotations.get().kind == "allocator"
    assert not cart.annotations.filter(kind="allocator").exists()
    assert Annotation.of(organization).get(pk=change.pk).kind == "config"
