import json
import re
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from lowtide.accounts.models import AuditEntry, Organization
from lowtide.alerts.models import Channel
from lowtide.findings.thresholds import thresholds_for
from lowtide.fleet.models import Source, Workload
from lowtide.incidents.models import LinkTemplate
from lowtide.jobs.models import Job, JobKind
from lowtide.reclaim.preferences import preferences_of, save_preferences
from lowtide.reports.models import Recipient, Subscription
from lowtide.reports.subscriptions import preview
from lowtide.types import Profile
from tests.deploy.test_chart import rendered
from tests.support.configuration import apply, config, export
from tests.support.stored import flat, write

TOP = Path(__file__).parents[2]
EXAMPLE = re.search(r"```yaml\n(.*?)```", (TOP / "docs/configuration.md").read_text(), re.S)[1]
MODELS = Source, Channel, Subscription, LinkTemplate


def stored(organization):
    return [list(model.of(organization).values()) for model in (*MODELS, Job, AuditEntry)]


def typed_in(organization, name="prod", **options):
    source = Source(organization=organization, kind="prometheus", name=name)
    source.options = {"url": "https://prometheus.example.com", **options}
    source.save()
    return source


def test_the_manuals_example_sets_everything_up(organization, other_organization):
    plan = apply(EXAMPLE)

    source = Source.of(organization).get()
    assert source.options["url"] == "http://prometheus.monitoring:9090"
    assert source.options["token"] == "hidden-token"
    assert (source.exclude, source.operator, source.managed) == ("kube-system", True, True)
    assert Job.of(organization).filter(kind=JobKind.COLLECT, subject_id=source.pk).exists()
    chat = Channel.of(organization).get(kind="slack")
    assert (chat.url, chat.team) == ("https://hooks.example.com/hidden-path", "shop")
    weekly = Subscription.of(organization).get()
    assert (weekly.weekday, weekly.hour, weekly.zone) == (1, 9, "Europe/Berlin")
    assert [one.address for one in Recipient.of(organization)] == ["sre@example.com"]
    assert LinkTemplate.of(organization).get().url.endswith("from={start_ms}&to={end_ms}")
    assert thresholds_for(organization).cap_percent == 85
    chosen = preferences_of(organization)
    assert (chosen.policy, chosen.exclusions) == ("cautious", "*/istio-proxy")
    assert (chosen.currency, chosen.capacity_gib_hour) == ("EUR", 0.004)
    assert "+ source prod (prometheus)\n    token: (set)\n" in plan.replace(
        "    url: http://prometheus.monitoring:9090\n", ""
    )
    assert plan.endswith("Applied: 6 added, 4 changed.\n")
    assert not any(stored(other_organization))


def test_the_second_time_nothing_happens(organization):
    apply(EXAMPLE)
    Job.of(organization).update(due_at=None)
    before = stored(organization)

    assert apply(EXAMPLE) == "No changes.\n"
    assert stored(organization) == before


def test_a_dry_run_shows_the_same_plan_and_changes_nothing(organization):
    plan = apply(EXAMPLE, "--dry-run")
    assert not any(stored(organization))
    assert apply(EXAMPLE).splitlines()[:-1] == plan.splitlines()[:-1]

    assert "+ organization new" in apply(EXAMPLE, "--dry-run", "--create-org", org="new")
    assert not Organization.objects.filter(slug="new").exists()


def test_one_mistake_at_the_end_undoes_all_before_it(organization):
    apply(EXAMPLE)
    before = stored(organization)
    changed = EXAMPLE.replace("on call", "pager").replace("name: prod", "name: production")

    apply(changed.replace("EUR", "euros"), code=2)

    assert stored(organization) == before


def test_a_plan_names_each_change_and_no_secret(monkeypatch, organization):
    apply(EXAMPLE)
    monkeypatch.setenv("PROMETHEUS_TOKEN", "hidden-again")
    changed = EXAMPLE.replace("    hour: 9\n", "").replace("85", "80")

    assert apply(changed).splitlines() == [
        "~ source prod (prometheus)",
        "    token: (changed)",
        "~ subscription Whole fleet",
        "    hour: 9 → (default)",
        "~ thresholds",
        "    cap_percent: 85 → 80",
        "Applied: 3 changed.",
    ]
    assert Source.of(organization).get().options["token"] == "hidden-again"
    assert Subscription.of(organization).get().hour == 8
    assert "hidden" not in str(stored(organization))


def test_a_secret_that_leaves_the_file_is_forgotten(organization):
    entry = "channels:\n- {name: a, kind: alertmanager, address: 'http://a:9093'%s}"
    apply(entry % ", token: {env: PROMETHEUS_TOKEN}")
    assert "token: (removed)" in apply(entry % "")
    assert "token" not in export()


def test_a_dropped_entry_goes_and_its_samples_and_the_pages_own_stay(organization):
    apply(EXAMPLE)
    write(organization, flat(), name="prod")
    own = typed_in(organization, "staging")

    plan = apply(yaml.safe_dump(yaml.safe_load(EXAMPLE) | {"sources": None, "links": []}))

    assert plan == "- source prod (prometheus)\n- link Logs\nApplied: 2 removed.\n"
    assert list(Source.of(organization).filter(deleted=False)) == [own]
    assert Workload.of(organization).exists()


def test_a_dropped_key_deletes_nothing(organization):
    apply(EXAMPLE)
    before = yaml.safe_load(export())

    assert apply("policy: cautious").endswith("Applied: 9 no longer managed.\n")

    assert not any(model.of(organization).filter(managed=True) for model in MODELS)
    assert [model.of(organization).count() for model in MODELS] == [1, 3, 1, 1]
    assert yaml.safe_load(export())["prices"] == before["prices"]
    assert thresholds_for(organization).cap_percent == 85


def test_a_policy_in_the_file_leaves_the_pages_prices(organization):
    save_preferences(organization, {"currency": "GBP", "requests_only": True})
    apply("policy: tight")
    chosen = preferences_of(organization)
    assert (chosen.policy, chosen.currency, chosen.requests_only) == ("tight", "GBP", True)


def test_a_renamed_subscription_remembers_who_unsubscribed(organization):
    apply(EXAMPLE)
    Recipient.of(organization).update(unsubscribed=True)

    assert "name: Whole fleet → All" in apply(EXAMPLE.replace("Whole fleet", "All"))

    assert Subscription.of(organization).get().recipients.get().unsubscribed


def test_a_source_stays_managed_when_its_address_changes(organization):
    apply(EXAMPLE)
    Source.of(organization).update(newest_sample=1, paused=True)
    moved = EXAMPLE.replace("prometheus.monitoring", "thanos")

    apply(moved)

    assert Source.of(organization).get(deleted=False, managed=True, paused=True).name == "prod"
    assert apply(moved) == "No changes.\n"


def test_an_export_sets_up_another_organization_alike(other_organization):
    apply(EXAMPLE)
    text = export()

    apply(text, org=other_organization.slug)

    assert export(other_organization.slug) == text
    assert "hidden" not in text
    assert "routing_key: {file: secrets/pagerduty}" in text


def test_an_export_of_what_was_typed_in_applies_without_its_secrets(organization, monkeypatch):
    typed_in(organization, token="hidden-typed")
    typed_in(organization, "grafana", url="https://me:hidden-inline@grafana.example.com/prom")
    for _ in range(2):
        Subscription(organization=organization, name="Whole fleet", due_at=1).save()
    text = export()
    assert "hidden" not in text
    assert "password: {env: LOWTIDE_SOURCE_GRAFANA_PASSWORD}" in text

    assert "stays until LOWTIDE_SOURCE_PROD_TOKEN is set" in apply(text)

    assert (apply(text), export()) == ("No changes.\n", text)
    source = Source.of(organization).get(name="prod")
    assert (source.options["token"], source.operator) == ("hidden-typed", False)
    monkeypatch.setenv("LOWTIDE_SOURCE_PROD_TOKEN", "hidden-new")
    assert "token: (changed)" in apply(text)
    monkeypatch.delenv("LOWTIDE_SOURCE_PROD_TOKEN")
    assert "LOWTIDE_SOURCE_PROD_TOKEN is not set" in apply(text, code=2)


def test_a_channel_from_a_page_is_renamed_with_its_secret(organization):
    channel = Channel(organization=organization, kind="slack", name="old")
    channel.url = "https://hooks.example.com/hidden-typed"
    channel.save()
    apply(text := export())
    renamed = text.replace("name: old", "name: new")

    assert "name: old → new" in apply(renamed)

    assert (apply(renamed), export()) == ("No changes.\n", renamed)
    assert Channel.of(organization).get(pk=channel.pk).url == channel.url


def test_a_team_matches_in_any_letter_case_and_a_stranger_is_pointed_out(organization, viewer):
    workload = write(organization, flat(profile=Profile(team="shop")))
    chat = "{name: %s, kind: slack, address: {env: SLACK_URL}, team: %s}"
    weekly = "subscriptions: [{name: a, team: SHOP}]"

    plan = apply(f"channels: [{chat % ('a', 'Shop')}, {chat % ('b', 'shopp')}]\n{weekly}")

    assert plan.count("No workload has this team yet. Did you mean shop?") == 1
    assert [x.covers(workload) for x in Channel.of(organization).order_by("name")] == [True, False]
    assert viewer.get("/o/acme/settings/alerts/").text.count("Matches no workload") == 1
    assert preview(Subscription.of(organization).get()).team == "shop"


def test_a_members_unseen_secret_never_gains_the_servers_rights(organization):
    typed_in(organization, token="hidden-typed")
    apply(export().replace("kind: prometheus", "kind: prometheus\n  exclude: [a]"))
    assert Source.of(organization).filter(exclude="a", operator=False).exists()


def test_applying_again_repairs_what_a_lost_key_made_unreadable(organization):
    apply(EXAMPLE)
    text = export()
    Source.of(organization).update(encrypted_options="unreadable")
    Channel.of(organization).update(encrypted_url="unreadable")
    assert "LOWTIDE_OLD_SECRET_KEYS" in config("export", "--org", "acme", code=2)

    assert "hidden" not in apply(EXAMPLE)
    assert export() == text


def test_as_helm_values_it_arrives_meaning_the_same():
    (file,) = rendered({"config": yaml.safe_load(EXAMPLE)}, "ConfigMap")
    apply(file["data"]["lowtide.yaml"])
    assert apply(EXAMPLE) == "No changes.\n"


def test_the_published_schema_is_current_and_agrees_with_apply():
    schema = json.loads(config("schema"))
    assert schema == json.loads((TOP / "deploy/lowtide.schema.json").read_text())
    apply(EXAMPLE)
    assert all(jsonschema_rs.is_valid(schema, yaml.safe_load(one)) for one in (EXAMPLE, export()))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{env: SLACK_URL}", "https://hooks.example.com/x"),
        ("exclude:", "exlude:"),
        ("85", "850"),
        ("tuesday", "2"),
        ("kind: slack", "kind: irc"),
        ("    url: http://prometheus.monitoring:9090\n", ""),
    ],
)
def test_the_schema_refuses_what_apply_refuses(old, new):
    schema = json.loads((TOP / "deploy/lowtide.schema.json").read_text())
    assert not jsonschema_rs.is_valid(schema, yaml.safe_load(EXAMPLE.replace(old, new)))
    apply(EXAMPLE.replace(old, new), code=2)
