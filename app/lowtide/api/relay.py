"""What a relay asks for and sends. Nothing in its bodies is trusted."""

from collections.abc import Iterator

import msgspec
import numpy as np
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from ninja import Router

from lowtide.accounts.models import Organization
from lowtide.api import samples
from lowtide.api.access import ApiRequest, BearerToken
from lowtide.api.replies import ApiError, reply
from lowtide.api.scopes import Scope
from lowtide.fleet.models import Source
from lowtide.ingest import rules, watermark
from lowtide.ingest.collectors import start_collecting
from lowtide.ingest.intake import MAX_NAME_LENGTH, name_fault
from lowtide.ingest.polling import store
from lowtide.ingest.scans import MAX_WARNINGS, Scan, ScanResult
from lowtide.jobs import queue
from lowtide.relay.messages import CheckIn, Message, Orders, Receipt, Sender, Upload, decode
from lowtide.types import History
from lowtide.units import DAY, LAST_TIME, MINUTE, InputError

MAX_TEXT = 10_000  # Such as an error, or a JVM's options.
LONGEST_WAIT = 20  # Seconds between check-ins, so that a button on its page acts soon.

router = Router(tags=["Relay"], auth=BearerToken(Scope.PUSH))


# These two change with the relay, so they are not in the published schema.
@router.post("/relay/check-in", include_in_schema=False)
def check_in(request: ApiRequest) -> HttpResponse:
    body, now = _body(request, CheckIn), queue.now()
    source = _register(request.auth.organization, body)
    just_polled = body.done is not None and not body.done[0].backfill
    if body.done:
        _record(source, *body.done)
    scan = watermark.due_scan(source, just_polled=just_polled)
    due = min(source.poll_after, watermark.next_backfill(source))
    wait = LONGEST_WAIT if source.paused else int(min(max(due - now, 1), LONGEST_WAIT))
    state = (source.paused, source.include, source.exclude, source.error)
    return reply(Orders(scan, wait, *state, source.newest_sample is not None))


@router.post("/relay/batches", include_in_schema=False)
def push_batch(request: ApiRequest) -> HttpResponse:
    body, organization = _body(request, Upload), request.auth.organization
    source = _heard_from(organization, body.sender)
    if not source:
        raise InputError("The source was deleted.")
    _check_size(body.histories)
    admitted = rules.admits(source.include, source.exclude)
    wanted = [one for one in body.histories if admitted(one.key) and not source.paused]
    names = {item.replica for one in wanted for item in one.series}
    names |= {span.replica for one in wanted for span in one.spans}
    samples.check_replicas(organization, {name for name in names if "\0" not in name})
    return reply(Receipt(store(source, wanted, body.backfill, _fault)[:MAX_WARNINGS]))


def _body(request: ApiRequest, model: type[Message]) -> Message:
    try:
        return decode(request.body, model)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{str(error)[:300]}. Is the relay newer than the server?") from None


def _sources(organization: Organization) -> QuerySet[Source]:
    return Source.of(organization).filter(deleted=False)


def _heard_from(organization: Organization, sender: Sender) -> Source | None:
    named = _sources(organization).filter(kind=sender.kind, name=sender.name)
    named.filter(relayed=True).update(relay_seen_at=queue.now())
    source = named.first()
    if source and not source.relayed:
        raise ApiError(409, f"The server reads {source} itself. Give the relay another --name.")
    return source


@transaction.atomic
def _register(organization: Organization, body: CheckIn) -> Source:
    """Apply settings only as a relay starts, or two of one name would overwrite each other."""
    source = _heard_from(organization, body.sender)
    if not source:
        if _sources(organization).filter(relayed=True).count() >= samples.MAX_SOURCES:
            raise InputError(f"There can be {samples.MAX_SOURCES} relays. Delete one's source.")
        source = Source(organization=organization, relayed=True, relay_seen_at=queue.now())
        source.kind, source.name = body.sender.kind, body.sender.name
        body.done = None  # It was for a source that has been deleted.
    if body.starting or not source.pk:
        source.relay_digest = body.settings.digest
        start_collecting(source, body.settings.history_days)
    return source


def _record(source: Source, scan: Scan, result: ScanResult) -> None:
    now = queue.now()
    if scan.backfill or now - DAY < scan.end <= now + MINUTE:
        result.error = _text(result.error)
        result.warnings = [_text(one) for one in result.warnings[:MAX_WARNINGS]]
        watermark.record(source, scan, result)


def _text(text: str) -> str:
    return text[:MAX_TEXT].replace("\0", "")


def _check_size(histories: list[History]) -> None:
    items = sum(len(one.series) + len(one.spans) + len(one.events) + 1 for one in histories)
    count = sum(len(series.times) for one in histories for series in one.series)
    if count > samples.MAX_SAMPLES or items > samples.MAX_BATCH_REPLICAS:
        most = f"{samples.MAX_SAMPLES:,} samples in {samples.MAX_BATCH_REPLICAS:,} series"
        raise ApiError(413, f"A batch can hold {most}. Send it in parts.")


def _fault(history: History) -> str | None:
    if fault := name_fault(history):
        return fault
    try:
        _check_series(history)
        _check_facts(history)
    except InputError as error:
        return f"{history.key.title}: {error}"
    return None


def _check_series(history: History) -> None:
    if len({(one.replica, one.metric, one.stat) for one in history.series}) < len(history.series):
        raise InputError("A series is given twice.")
    for one in history.series:
        if len(one.times) != len(one.values) or np.any(one.times[1:] <= one.times[:-1]):
            raise InputError(f"{one.metric} needs rising times, with one value for each.")
        if len(one.times):
            _check_times(int(one.times[0]), int(one.times[-1]))
            if one.values.min() < 0 or one.values.max() > samples.LARGEST_VALUE:
                raise InputError(f"{one.metric} has a value that is negative or too large.")


def _check_facts(history: History) -> None:
    facts = (history.spans, history.events, history.releases, history.profile)
    for value in _scalars(msgspec.to_builtins(facts)):
        if isinstance(value, str) and (len(value) > MAX_TEXT or "\0" in value):
            raise InputError(f"A text is over {MAX_TEXT:,} characters or holds a NUL.")
        if isinstance(value, int) and not 0 <= value <= samples.LARGEST_VALUE:
            raise InputError("A number is negative or too large.")
    for span in history.spans:
        if span.start > span.end:
            raise InputError(f"A run of {span.replica!r} ends before it starts.")
        _check_times(span.start, max(span.end, span.started_at or 0))
    for event in history.events:
        if len(event.replica) > MAX_NAME_LENGTH:
            raise InputError(f"A replica's name is over {MAX_NAME_LENGTH} characters.")
        _check_times(event.at, event.at)
    for release in history.releases:
        _check_times(samples.EARLIEST, release.at)


def _check_times(first: int, last: int) -> None:
    """Refuse times too far out to be formatted."""
    samples.check_times(max(first, 0), min(last, LAST_TIME - 1))


def _scalars(value: object) -> Iterator[object]:
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _scalars(item)
    else:
        yield value
