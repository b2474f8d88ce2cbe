import pytest

from lowtide.findings.thresholds import thresholds_for
from lowtide.fleet.models import Source
from lowtide.reports.models import Subscription
from tests.support.configuration import apply, config, export

SOURCE = "sources:\n  - name: prod\n    kind: prometheus\n    url: http://prometheus:9090\n"
WEEKLY = "subscriptions:\n  - name: All\n"


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("policy: tight\nsorces: []", 2, "Did you mean sources?"),
        ("policy: tight\npolicy: cautious", 2, "policy is given twice"),
        ("policy: tigt", 1, "Did you mean tight?"),
        ("- name: prod", 1, "takes settings as name: value"),
        ("sources:\n  name: prod", 1, "sources is a list"),
        ("sources:\n  - name: prod\n    kind: promethus", 3, "Did you mean prometheus?"),
        ("sources:\n  - name: prod\n    kind: prometheus", 2, "url: This is missing."),
        (SOURCE + "    token: hidden-inline", 5, "holds a secret"),
        (SOURCE + "    token: ${TOKEN}", 5, "Write {env: TOKEN}"),
        (SOURCE + "    token: !env TOKEN", 5, "Tags are not read"),
        (SOURCE + "    token: {env: ABSENT}", 5, "ABSENT is not set"),
        (SOURCE + "    token: {file: absent}", 5, "absent cannot be read"),
        (SOURCE + "    token: {vault: hidden-path}", 5, "A reference is"),
        (SOURCE + "    measure: {env: PROMETHEUS_TOKEN}", 5, "no such choice"),
        (SOURCE + "    history_days: -1", 5, "greater than or equal to 0"),
        (SOURCE + "    azure_identity: maybe", 5, "true or false"),
        (SOURCE + "    limit_query: up", 2, "needs a memory query"),
        (SOURCE + "    in_cluster: true", 5, "This prometheus source has no setting in_cluster"),
        (SOURCE + SOURCE.removeprefix("sources:\n"), 5, "An earlier source has this name"),
        (SOURCE.replace("//", "//me:hidden-inline@"), 4, "holds a secret"),
        (SOURCE + "    token: 'hidden-inline\npolicy: tight", 5, "not valid YAML"),
        (SOURCE + "\tcluster: a", 5, "not tabs"),
        (SOURCE + "    cluster: a\x07", 5, "control character"),
        ("exclusions:\n  - */istio-proxy", 2, "Put quotes around"),
        ("policy: tight\n---\nlinks: []", 3, "second document"),
        (WEEKLY + "    team: [shop, payments]", 3, "takes one value"),
        (WEEKLY + "    zone: CEST", 3, "such as Europe/Berlin"),
        (SOURCE.replace("9090", "9090/?api_key=hidden"), 4, "query is not sent"),
        (WEEKLY + "    weekday: 0", 3, "Choose from monday"),
        (WEEKLY + "    zone: Europe/Berln", 3, "Did you mean Europe/Berlin?"),
        (WEEKLY + "    recipients: [a@example.com, nobody]", 3, "“nobody” is not an email"),
        ("links:\n  - {label: A, url: 'https://a/{pd}'}", 2, "{pd} is not a placeholder"),
        ("channels:\n  - {name: a, kind: slack}", 2, "address: This is missing"),
        ("thresholds:\n  step_percent: 5\n  cap_percent: 0.9", 3, "greater than or equal to 50"),
        ("prices:\n  currency: EUR\n  capacity_gib_hour: .nan", 3, "Enter a number"),
    ],
)
def test_a_mistake_is_named_with_its_line(text, line, said):
    message = apply(text, code=2)
    assert any(f"yaml, line {line}: " in one and said in one for one in message.splitlines())
    assert "hidden" not in message


def test_every_mistake_is_reported_at_once():
    message = apply(SOURCE + "    tokn: x\npolicy: bold\nthresholds: {cap: 1}", code=2)
    assert message.startswith("Error: 3 mistakes, so nothing was changed.")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_type_it_means_what_a_clean_one_does(encoding):
    apply(
        SOURCE
        + "    history_days: 7\n    team_labels: squad, owner\n    exclude: [a, b]\n"
        + "subscriptions: [{name: Équipe, weekday: friday, hour: 9, zone: Europe/Oslo}]\n"
        + "thresholds: {cap_percent: 85}\npolicy: tight\nrequests_only: true"
    )
    typed = """---
x-shared: &shared {Kind: Prometheus, historyDays: "7", name: other}
Sources:
- <<: *shared
  name: prod
  URL: "http://prometheus:9090/graph"
  team-labels: [squad, owner]
  exclude: |
    a
    b
  token:
subscriptions:
- {name: Équipe, weekday: Fri, hour: "09:00", zone: europe/oslo}
thresholds: {cap-percent: 85%}
policy: Tight
requestsOnly: yes
---
"""
    assert apply(typed.replace("\n", "\r\n").encode(encoding)) == "No changes.\n"


@pytest.mark.parametrize("name", ["no", "007", "1e3", "null", "a: b", "'", "12:30", "日本"])
def test_a_name_stays_text_through_export_and_apply(organization, name):
    Subscription(organization=organization, name=name, team=name, due_at=1).save()
    apply(export())
    assert Subscription.of(organization).values_list("name", "team").get() == (name, name)


def test_a_referenced_file_is_found_beside_the_configuration(organization, tmp_path):
    (tmp_path / "secrets/lowtide.yaml").write_text(SOURCE + "    token: {file: pagerduty}")
    config("apply", "secrets/lowtide.yaml", "--org", "acme")
    assert Source.of(organization).get().options["token"] == "hidden" + "0" * 26
    apply(SOURCE + "    token_path: secrets/pagerduty")
    assert Source.of(organization).get().options["token_path"] == f"{tmp_path}/secrets/pagerduty"


def test_the_file_may_come_on_standard_input(organization):
    config("apply", "-", "--org", "acme", input="thresholds: {cap_minutes: 5}")
    assert thresholds_for(organization).cap_minutes == 5


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Nothing yet.\n", "is empty"),
        ("[" * 100_000, "nest"),
        ("#" * (4 * 2**20 + 1), "is over 4 MiB"),
        (
            f"x-a: &a [{'a,' * 2000}]\nx-b: &b {{kind: azure, include: *a}}\n"
            f"sources: [{'*b,' * 1000}]",
            "counting aliases",
        ),
    ],
    ids=["empty", "deep", "large", "aliases"],
)
def test_a_file_past_the_limits_is_refused(text, said):
    assert said in apply(text, code=2)
