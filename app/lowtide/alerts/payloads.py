"""A message in each service's format. Names only go where no markup is read."""

import hmac
import html
import json
from base64 import b64decode, b64encode
from typing import Any

from django.conf import settings
from django.urls import reverse

from lowtide.alerts.models import Message
from lowtide.alerts.wording import AlertItem
from lowtide.units import iso

MAX_LISTED = 10  # What a person reads in a chat, and well within Slack's 50 blocks.
MAX_TEAMS_BYTES = 24_000  # Teams refuses 28 KB, and a workflow wraps the card.


def slack_payload(message: Message) -> dict[str, Any]:
    def paragraph(title: str, url: str, text: str = "") -> dict[str, Any]:
        parts = [{"type": "link", "url": url, "text": title, "style": {"bold": True}}]
        parts += [{"type": "text", "text": f"\n{text}"}] if text else []
        return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": parts}]}

    title = {"type": "plain_text", "text": message.title, "emoji": False}
    header = [] if len(message.items) == 1 else [{"type": "header", "text": title}]
    return {
        "text": html.escape(message.title, quote=False),  # For the notification.
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [*header, *(paragraph(*entry) for entry in _entries(message, MAX_LISTED))],
    }


def teams_payload(message: Message, listed: int = MAX_LISTED) -> dict[str, Any]:
    def paragraph(text: str, **look: object) -> dict[str, Any]:
        # A TextBlock would read Markdown. A TextRun does not.
        return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **look}]}

    header = paragraph(message.title, size="Medium", weight="Bolder")
    body = [] if len(message.items) == 1 else [header]
    for title, url, text in _entries(message, listed):
        action = {"type": "Action.OpenUrl", "url": url}
        body.append(paragraph(title, weight="Bolder", selectAction=action))
        body += [paragraph(text) | {"spacing": "None"}] if text else []
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": body,
    }
    if listed and len(json.dumps(card)) > MAX_TEAMS_BYTES:
        return teams_payload(message, listed - 1)
    kind = "application/vnd.microsoft.card.adaptive"
    attachment = {"contentType": kind, "contentUrl": None, "content": card}
    return {"type": "message", "attachments": [attachment]}


def webhook_payload(message: Message) -> dict[str, Any]:
    organization = message.organization.slug
    return {
        "type": "alerts" if message.items else "test",
        "timestamp": iso(message.created_at),
        "data": {"organization": organization, "title": message.title, "alerts": message.items},
    }


def signature_headers(secret: str, message_id: str, at: int, body: bytes) -> dict[str, str]:
    """Sign as the Standard Webhooks specification says, so that its libraries can verify."""
    key = b64decode(secret.removeprefix("whsec_"))
    digest = hmac.digest(key, f"{message_id}.{at}.".encode() + body, "sha256")
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(at),
        "webhook-signature": f"v1,{b64encode(digest).decode()}",
    }


def email_subject(message: Message) -> str:
    # Mail programs would decode a name that is spelt like an encoded word.
    return f"[Lowtide] {message.title}".replace("=?", "= ?")


def email_text(message: Message) -> str:
    entries = _entries(message, len(message.items))
    paragraphs = ["\n".join(filter(None, (title, text, url))) for title, url, text in entries]
    footer = f"-- \nTo change who gets these: {alerts_page(message)}\n"
    return "\n\n".join([*paragraphs, footer])


def _entries(message: Message, listed: int) -> list[tuple[str, str, str]]:
    """The title, link and text of each paragraph."""
    items: list[AlertItem] = message.items
    entries = [(item["title"], item["url"], item["text"]) for item in items[:listed]]
    if len(items) > listed:
        entries.append((f"And {len(items) - listed:,} more", alerts_page(message), ""))
    return entries or [("Alert settings", alerts_page(message), "Nothing needs doing.")]


def alerts_page(message: Message) -> str:
    return f"{settings.SITE_URL}{reverse('alerts', args=[message.organization.slug])}"
