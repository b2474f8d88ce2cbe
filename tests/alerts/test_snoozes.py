from lowtide.findings.models import Action
from lowtide.findings.thread import Author, add_entry


def test_a_snoozed_warning_alerts_when_it_turns_urgent(fleet):
    fleet.channel()
    (at_cap,) = fleet.run(6, mib=990).findings.all()
    add_entry(at_cap, Author.user(1, "sre@example.com"), Action.SNOOZED, "")
    fleet.run(mib=990, killed=True)
    assert "firing at_cap" in fleet.heard[0]
