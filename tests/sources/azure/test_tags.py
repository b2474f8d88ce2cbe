from lowtide.fleet.models import SourceKind
from lowtide.ingest.overrides import overrides_of
from lowtide.relay import messages
from tests.sources.azure.polling import Poll, running
from tests.support.overrides import in_force
from tests.support.stored import write


def test_tags_of_an_app_and_a_job_override_through_a_relays_messages(azure, organization):
    tags = {
        "Team": "web",
        "Lowtide-Team": "Payments",
        "lowtide_cap_percent": "80%",
        "key": "s3cret",
    }
    app = running(azure, "web", tags=tags)
    running(azure, "export", trigger="Schedule", tags={"LOWTIDE-POLCY": "tight"})

    def poll():
        upload = messages.Upload(messages.Sender("azure", "a"), False, Poll(azure).histories)
        body = messages.encode(upload)
        assert b"s3cret" not in body
        histories = messages.decode(body, messages.Upload).histories
        return {one.key.name: write(organization, one, SourceKind.AZURE) for one in histories}

    found = poll()
    assert in_force(found["web"]) == {"team": "Payments", "cap_percent": 80}
    assert in_force(found["export"]) == {"policy": "cautious"}
    assert "Did you mean lowtide-policy?" in overrides_of(found["export"]).mistakes[0]
    app.tags = {"Team": "web"}
    web = poll()["web"]
    assert (web.team, in_force(web)) == ("web", {})
