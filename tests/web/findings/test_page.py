from lowtide.changes.models import Member, Rollout
from lowtide.findings.models import Finding
from lowtide.units import DAY
from tests.support.fleet import lines
from tests.support.stored import MONDAY, analyzed, flat, write


def test_the_steps_of_one_rollout_are_one_entry_and_point_to_it(organization, viewer):
    for name in ("api", "web", "other"):
        write(organization, flat(name, hours=72))
        analyzed(organization, flat(name, 600, start=MONDAY + 3 * DAY, hours=48))
    own = {"organization": organization}
    rollout = Rollout.of(organization).create(**own, name="proxyv2 1.22 → 1.23", automatic=True)
    for step in Finding.of(organization).filter(kind="step").exclude(workload__name="other"):
        Member(**own, rollout=rollout, workload=step.workload, step=step, at=step.start).save()

    def entries(query=""):
        listed = viewer.get(f"/o/acme/findings/?{query}").context["findings"]
        return [[one.workload.name for one in findings] for _, findings, _ in listed]

    assert entries() == [["api", "web"], ["other"]]
    assert entries(f"rollout={rollout.pk}") == [["api"], ["web"]]
    assert "One change explains 2 steps" in viewer.get("/o/acme/findings/").text
    leads_there = [line["badges"][0].url == rollout.get_absolute_url() for line in lines(viewer)]
    assert leads_there == [True, False, True]
    Rollout.of(organization).update(dismissed=True)
    assert len(entries()) == 3
