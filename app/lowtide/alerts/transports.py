"""One attempt to hand over a message. A failure is a SourceError that holds no secret."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.core.mail import EmailMessage

from lowtide.accounts.mail import send_message, sender_domain
from lowtide.alerts import payloads
from lowtide.alerts.models import Channel, ChannelKind, Message
from lowtide.alerts.pager_payloads import alertmanager_alert, pagerduty_event, test_item
from lowtide.alerts.paging import without_shared_ends
from lowtide.alerts.wording import AlertItem
from lowtide.jobs import queue
from lowtide.sources.base import Access, SourceError
from lowtide.sources.guard import check_url, parse_url
from lowtide.sources.http import guarded_client, retry_after, tls_context
from lowtide.sources.proxy import check_destination
from lowtide.units import MIB, capitalized

MAX_SECONDS = 20
PAGERDUTY_US = "https://events.pagerduty.com/v2/enqueue"
PAGERDUTY_EU = "https://events.eu.pagerduty.com/v2/enqueue"
_PAYLOADS = {
    ChannelKind.SLACK: payloads.slack_payload,
    ChannelKind.TEAMS: payloads.teams_payload,
    ChannelKind.WEBHOOK: payloads.webhook_payload,
}
_FIXES: dict[str, str] = {
    ChannelKind.ALERTMANAGER: "Check the path prefix, the credentials and the tenant.",
    ChannelKind.PAGERDUTY: "Check the routing key, and whether the account is in the EU.",
}
_SLACK_ERROR = re.compile(r"[a-z_]{1,60}")  # Such as channel_is_archived.


def check_address(url: str, *, operator: bool = False) -> None:
    parsed, access = parse_url(url), _access(operator)
    if parsed.scheme != "https" and not access.private_addresses:
        raise SourceError("The address must start with https://.", retry=False)
    if operator:  # Its name may not exist yet, so it is only looked up on sending.
        check_url(parsed, access, resolver=lambda _: ["127.0.0.1"])
    elif url not in (PAGERDUTY_US, PAGERDUTY_EU):
        check_destination(parsed, access)


def transmit(channel: Channel, message: Message) -> str:
    """Send a message. Returns any partial failure, such as one Alertmanager member being down."""
    if channel.is_pager:
        return transmit_items(channel, message.items or [test_item(channel, message)])
    if channel.kind == ChannelKind.EMAIL:
        _mail(channel, message)
        return ""
    body, headers = json.dumps(_PAYLOADS[ChannelKind(channel.kind)](message)).encode(), {}
    with _decrypting():
        if channel.kind == ChannelKind.WEBHOOK:
            headers = payloads.signature_headers(channel.secret, message.key.hex, queue.now(), body)
        _post(channel, channel.url, body, headers)
    return ""


def transmit_items(channel: Channel, items: Sequence[AlertItem]) -> str:
    """Send alerts to a pager. Returns any partial failure, as `transmit` does."""
    if channel.kind == ChannelKind.ALERTMANAGER:
        items = without_shared_ends(channel, items)
    return post_to_pager(channel, items)


def post_to_pager(channel: Channel, items: Sequence[AlertItem]) -> str:
    """Makes no database query, so any thread may call it."""
    with _decrypting():
        if channel.kind == ChannelKind.ALERTMANAGER:
            return _post_to_members(channel, items) if items else ""
        for item in items:
            body = json.dumps(pagerduty_event(item, channel.secret)).encode()
            _post(channel, channel.url, body, {})
    return ""


@contextmanager
def _decrypting() -> Iterator[None]:
    try:
        yield
    except InvalidToken:
        fix = "Enter this channel's address again, and any secret."
        raise SourceError(f"The server's secret key has changed. {fix}", retry=True) from None


def _access(operator: bool) -> Access:
    return Access(operator, operator or settings.ALLOW_PRIVATE_ADDRESSES)


def _post_to_members(channel: Channel, items: Sequence[AlertItem]) -> str:
    """Post to every Alertmanager member. One success is enough: resends reach the others."""
    body = json.dumps([alertmanager_alert(item) for item in items]).encode()
    headers = {"X-Scope-OrgID": channel.tenant} if channel.tenant else {}
    if channel.username:
        pair = b64encode(f"{channel.username}:{channel.secret}".encode())
        headers["Authorization"] = f"Basic {pair.decode()}"
    elif channel.secret:
        headers["Authorization"] = f"Bearer {channel.secret}"
    with ThreadPoolExecutor() as pool:  # So that one that hangs does not hold up the others.
        posts = {
            url: pool.submit(_post, channel, f"{url}/api/v2/alerts", body, headers)
            for url in channel.urls
        }
    errors = {}
    for url, post in posts.items():
        try:
            post.result()
        except SourceError as error:
            errors[url] = error
    problem = " ".join(f"{url}: {error}" for url, error in errors.items())
    if len(errors) == len(posts):
        wait = min(error.retry_after or 0 for error in errors.values())
        raise SourceError(problem, retry=any(x.retry for x in errors.values()), retry_after=wait)
    return problem


def _post(channel: Channel, address: str, body: bytes, headers: dict[str, str]) -> None:
    """Post once. For a pager, every failure is retryable unless the message itself is refused."""
    url = parse_url(address)
    try:
        with guarded_client(
            _access(channel.operator),
            ssl_context=tls_context(channel.ca_certificate) if channel.ca_certificate else None,
            max_bytes=MIB,
            max_seconds=MAX_SECONDS,
            headers={"Content-Type": "application/json", "User-Agent": "Lowtide"},
        ) as client:
            reply = client.post(url, content=body, headers=headers)
    except SourceError as error:  # Some services keep the secret in the host's name.
        host = re.escape(url.raw_host.decode())
        reason = re.sub(rf"(https?://)?\[?{host}\]?(:\d+)?", "the receiver", str(error))
        raise SourceError(capitalized(reason), retry=error.retry or channel.is_pager) from None
    if not reply.is_success:
        status = reply.status_code
        is_code = channel.kind == ChannelKind.SLACK and _SLACK_ERROR.fullmatch(reply.text)
        is_passing = status in (408, 429) or status >= 500
        fix = _FIXES.get(channel.kind, "Check that the webhook still exists and takes posts.")
        raise SourceError(
            f"The receiver answered {status}{f' ({reply.text})' if is_code else ''}."
            + ("" if is_passing else f" {fix}"),
            retry=is_passing or (channel.is_pager and status not in (400, 413, 422)),
            retry_after=retry_after(reply),
        )


def _mail(channel: Channel, message: Message) -> None:
    if message.recipient not in channel.recipients:
        raise SourceError("The address was taken off the channel.", retry=False)
    if not settings.SMTP_CONFIGURED:
        raise SourceError("No mail server is set. Set EMAIL_URL on the server.", retry=False)
    message_id = f"<{message.key.hex}@{sender_domain()}>"
    email = EmailMessage(
        payloads.email_subject(message),
        payloads.email_text(message),
        to=[message.recipient],
        headers={"Message-ID": message_id, "Auto-Submitted": "auto-generated"},
    )
    try:
        send_message(email.message().as_bytes(linesep="\r\n"), message.recipient)
    except SourceError as error:
        raise type(error)(f"The mail server did not take it: {error}", retry=error.retry) from None
