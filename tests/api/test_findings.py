from tests.support.api import Script
from tests.support.stored import analyzed, flat


def test_a_snoozed_finding_stops_needing_attention(api, organization, other_organization):
    analyzed(organization, flat("full", 1000))
    analyzed(organization, flat("calm"))
    (finding,) = api.items("findings", needs_attention=True)
    assert (finding["workload"], finding["kind"]) == ("full", "at_cap")
    assert api.items("findings", workload="calm") == api.items("findings", kind="leak") == []

    route = f"findings/{finding['id']}/respond"
    Script(other_organization).send(route, {"response": "expected"}, 404)
    snoozed = api.send(route, {"response": "snoozed", "note": "Soon"})
    assert snoozed == api.get(f"findings/{finding['id']}")
    assert api.items("findings", needs_attention=True) == []
    assert api.send(route, {"response": None})["note"] == "Soon"
    assert len(api.items("findings", needs_attention=True)) == 1


def test_each_token_keeps_its_own_entries_in_the_thread(api, organization):
    analyzed(organization, flat("full", 1000, hours=6))
    route, namesake = f"findings/{api.items('findings')[0]['id']}", Script(organization)
    api.send(f"{route}/respond", {"response": "snoozed", "note": "Soon"})
    finding = namesake.send(f"{route}/thread", {"note": "Why?"})
    first, second = finding["thread"]
    assert (finding["response"], finding["note"]) == ("snoozed", "Why?")
    assert (first["action"], first["note"], second["action"]) == ("snoozed", "Soon", "commented")
    api.send(f"{route}/thread", {"note": " "}, 422)

    entry = f"{route}/thread/{first['id']}"
    namesake.send(entry, {"note": "Never"}, 403, method="PATCH")
    namesake.send(entry, status=403, method="DELETE")
    assert api.send(entry, {"note": "Friday"}, method="PATCH")["thread"][0]["note"] == "Friday"
    assert (
        namesake.send(f"{route}/respond", {"response": "snoozed", "note": ""})["note"] == "Friday"
    )
    api.send(entry, status=204, method="DELETE")
    assert api.get(route)["note"] == ""
