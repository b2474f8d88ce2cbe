import pytest

from lowtide.changes.verdicts import judge_now
from lowtide.fleet.models import Workload
from lowtide.units import HOUR, iso
from tests.support.api import Script, batch
from tests.support.changes import FIXED_ON_DAY_4, annotated, day, deployed
from tests.support.stored import write


@pytest.fixture
def fixed(organization):
    return write(organization, deployed(FIXED_ON_DAY_4))


def test_a_time_is_judged_without_storing_anything(api, fixed):
    question = {"workload": "api", "at": day(4)}
    (result,) = api.send("comparisons", question)["comparisons"]
    assert (result["verdict"], round(result["change_percent"])) == ("improved", -33)
    assert "**Improved.**" in api.send("comparisons?format=markdown", question)
    assert ",verdict,,improved" in api.send("comparisons?format=csv", question)
    assert api.items("comparisons") == []


def test_a_verdict_follows_new_samples_without_waiting_for_a_worker(api, other_organization):
    history = deployed(FIXED_ON_DAY_4)
    api.send("samples", batch(history.between(0, day(4) + HOUR // 2)))
    api.send("annotations", {"workload": "api", "start": day(4), "key": "fix"}, 201)
    assert (
        api.send("comparisons", {"annotation": "fix"})["comparisons"][0]["verdict"] == "too_early"
    )
    (listed,) = api.items("comparisons", workload="api")

    api.send("samples", batch(history))
    full = api.get(f"comparisons/{listed['id']}")
    (listed,) = api.items("comparisons", verdict="improved", annotation=full["annotation_id"])
    assert listed["interval_percent"] == full["interval_percent"]
    assert full["sentence"] in api.get(f"comparisons/{listed['id']}", format="markdown")
    Script(other_organization).get(f"comparisons/{listed['id']}", 404)
    Script(other_organization).send("comparisons", {"annotation": full["annotation_id"]}, 404)


def test_variants_are_chosen_by_release_or_by_replicas(api, fixed):
    variants = [{"name": "old", "release": "v3"}, {"name": "new", "replicas": ["api-v4-*"]}]
    (result,) = api.send("comparisons", {"workload": "api", "variants": variants})["comparisons"]
    assert (result["after"]["name"], round(result["change_percent"])) == ("new", -33)


@pytest.mark.parametrize(
    ("question", "says"),
    [
        ({"workload": "api"}, "one of at"),
        ({"at": day(4)}, "Name the workload"),
        ({"workload": "api", "at": day(40)}, "outside the samples"),
        ({"workload": "api", "variants": [{"name": "alone"}]}, "two"),
        ({"workload": "api", "at": day(4), "after": {"start": day(6), "end": day(5)}}, "window"),
        (
            {"workload": "api", "at": day(4), "after": {"start": day(1), "end": day(2)}},
            "lies before",
        ),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(api, fixed, question, says):
    assert says in api.send("comparisons", question, 422)


def test_a_time_is_judged_as_on_the_page_of_the_annotation_there(api, fixed):
    def ask(**question):
        return api.send("comparisons", {"workload": "api", **question})["comparisons"][0]

    annotated(fixed, "config", day(1))
    assert ask(at=day(4))["before"]["start"] == iso(day(1))
    mark = annotated(fixed, "allocator", day(2) + 20)
    page = judge_now(mark, fixed, {"after": (day(2), day(3))})
    assert ask(at=day(2)) == page.result | {"simulated": False}
    narrower = ask(at=day(2), before={"start": day(1), "end": day(1.9)})
    assert narrower["set_by_hand"] == ["before", "after"]
    assert "activation_unverified" in [one["kind"] for one in narrower["warnings"]]


@pytest.mark.parametrize("form", ["markdown", "csv"])
def test_exports_say_simulated(api, fixed, form):
    Workload.of(fixed.organization).update(simulated=True)
    variants = [{"name": key, "release": key} for key in ("v3", "v4")]
    mark = annotated(fixed, "config", day(4))
    for question in ({"at": day(2)}, {"variants": variants}, {"annotation": mark.pk}):
        assert "simulated" in api.send(
            f"comparisons?format={form}", {"workload": "api", **question}
        )
