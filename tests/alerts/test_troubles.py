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
