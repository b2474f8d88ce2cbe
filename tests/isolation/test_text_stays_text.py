"""One awkward text as every name and note, and all that the pages and the API make of it."""

import csv
import io
import json
import re
import subprocess
from email import message_from_bytes, policy
from html.parser import HTMLParser

from django.test import Client

from lowtide.alerts.models import Channel
from lowtide.alerts.payloads import email_subject
from tests.isolation.calls import API, PAGES, get
from tests.isolation.walking import Visit, places
from tests.isolation.world import World

TEXT = """=1+1"'></script><evil a="$(evil)`evil`;evil\r\nBcc: e@vil.example\n"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.blocks, self._open = set(), [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}
        if tag in ("pre", "script"):
            self.blocks.append(block := {"tag": tag, "text": "", **dict(attributes)})
            self._open = block

    def handle_data(self, data):
        if self._open:
            self._open["text"] += data

    def handle_endtag(self, tag):
        self._open = None


def check_page(html, seen):
    page = Page(html)
    assert not any("evil" in name or "bcc" in name for name in page.names)
    seen["page"] += "&lt;evil" in html
    for block in page.blocks:
        if block.get("type") == "application/json":
            seen["chart"] += "<evil" in str(json.loads(block["text"]))
        elif "evil" in block["text"] and re.search(r"(?m)^(kubectl|az) ", block["text"]):
            check_shell(block["text"])
            seen["shell"] += 1


def check_shell(snippet):
    """Run for real, with no program on the path and a stand-in for each one that it names."""
    tools = "kubectl() { echo called >&3; }; az() { kubectl; }; evil() { echo evil >&3; };"
    script = f"exec 3>&1 >/dev/null; PATH=; date() {{ echo 0; }}; {tools}\n{snippet}"
    ran = subprocess.run(["bash", "-c", script], capture_output=True, text=True, input="")
    assert set(ran.stdout.split()) == {"called"}, snippet


def check_csv(text, seen):
    cells = [cell for row in csv.reader(io.StringIO(text.lstrip("\ufeff"))) for cell in row]
    assert not any(cell.startswith("=") for cell in cells)
    seen["csv"] += any("<evil" in cell for cell in cells)


def check_mail(content, seen):
    message = message_from_bytes(content, policy=policy.default)
    assert "Bcc" not in message
    assert not message.defects
    seen["mail"] += 1
    for part in message.walk():
        if check := {"text/html": check_page, "text/csv": check_csv}.get(part.get_content_type()):
            check(part.get_content(), seen)


def test_awkward_names_and_notes_stay_text(
    organization, settings, mailoutbox, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # A snippet may write a file.
    settings.SMTP_CONFIGURED = True
    world = World(organization, TEXT)
    seen = dict.fromkeys(("page", "chart", "shell", "csv", "mail"), 0)
    reads = [(world.people["owner"], "/o/acme/", call) for call in PAGES]
    reads += [(world.tokens["owner"], "/api/v1/", call) for call in API]
    reads += [(Client(), world.shared_url, get(query)) for query in ("", "?export=csv")]
    for client, root, call in reads:
        if call.method != "GET":
            continue
        visit = Visit(client, root, call, [world.ids[name] for name in places(call)])
        assert visit.status < 400, visit.url
        match visit.response["Content-Type"].partition(";")[0]:
            case "text/html":
                check_page(visit.content.decode(), seen)
            case "text/csv":
                check_csv(visit.content.decode(), seen)
            case "message/rfc822":
                check_mail(visit.content, seen)
            case "application/json" if "/api/" not in visit.url:  # The chart's tables are HTML.
                if "tables" in (document := visit.response.json()):
                    check_page(document["tables"], seen)
    (invitation,) = mailoutbox
    check_mail(invitation.message().as_bytes(), seen)
    assert "\n" not in email_subject(Channel.of(organization).get().messages.get())
    assert all(seen.values()), seen
