import re

from lowtide.findings.models import Finding


def test_a_kills_alert_says_when_how_near_and_how_often_and_links_to_its_page(fleet, viewer):
    fleet.channel()
    fleet.report(hours=24)
    fleet.run(killed=True)
    workload = fleet.run(killed=True)
    (first,) = fleet.receiver.accepted[0]["data"]["alerts"]
    assert re.match(
        r"api OOMKilled at \d\d:\d\d UTC( on \d+ \w+)?; limit 1 GiB, last seen at 300 MiB\. "
        r"Spike between scrapes\. ",
        first["text"],
    )
    assert first["text"].endswith("the true peak is unknown.")
    assert "Spike between scrapes" in viewer.get(first["url"]).text
    assert Finding.of(fleet.organization).get(workload=workload).label == "OOMKilled"


def test_each_recurring_kill_reaches_the_channel_until_the_limit_is_raised(fleet):
    fleet.channel()
    fleet.report(hours=24)
    for _ in range(4):
        fleet.run(killed=True)
        fleet.run(killed=True)  # The same bad day is told once.
        fleet.run(hours=60)
        fleet.run(hours=10)
    # After the first, nothing yet says that it recurs.
    assert fleet.heard == [["firing kills"], ["resolved kills"], *[["firing kills"]] * 3]
    assert "; seventh in 9 days. " in fleet.receiver.accepted[-1]["data"]["alerts"][0]["text"]
    kills = Finding.of(fleet.organization).filter(kind="kills", withdrawn=False)
    assert [(one.open, one.evidence["oom_kill"]) for one in kills] == [(True, 8)]
    fleet.run(limit=2**31)
    assert not kills.get().open
