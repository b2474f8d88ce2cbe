"""Runs the scans that the server asks for. The server alone keeps the watermark and the backlog."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from lowtide.ingest import rules
from lowtide.ingest.scans import Scan, ScanResult, run_scan
from lowtide.relay import messages
from lowtide.relay.messages import CheckIn, Message, Orders, Receipt, Sender, Settings, Upload
from lowtide.relay.server import RejectedError, Server, ServerError, UnavailableError, pack
from lowtide.sources.base import Collector, SourceError
from lowtide.types import History
from lowtide.units import MIB, MINUTE, plural

MAX_BUFFER_BYTES = 64 * MIB  # Gzipped.
TRIES_ONCE = 5  # With --once. The pauses between them add up to 15 seconds.
FLUSH_SECONDS = 10  # Kubernetes kills a pod 30 seconds after asking it to stop.


class Relay:
    def __init__(
        self,
        server: Server,
        sender: Sender,
        settings: Settings,
        collector: Collector[Any],
        admitted: Callable[..., bool],
        say: Callable[[str], None],
    ) -> None:
        self._server, self._sender, self._settings = server, sender, settings
        self._collector, self._say = collector, say
        # The relay's own rules always apply, so they bound what leaves the network.
        self._own_rules = admitted
        self._server_rules = rules.admits("", "")
        self._paused = self._once = False
        self._buffer: deque[bytes] = deque()  # Polls of a source with no history, oldest first.
        self._buffered_bytes = self._dropped = 0
        self._polled_at = float("-inf")
        self._said: set[str] = set()

    def run(self, *, once: bool) -> bool:
        """Relay until interrupted or, with `once`, caught up. Returns whether the source works."""
        self._once = once
        orders = self._check_in(None, starting=True)
        self._say(f"Relaying {self._sender.name}.")
        while True:
            done = None
            if orders.scan:
                done = orders.scan, self._scan(orders.scan)
            elif once:
                self._say("It is paused on the server.")
                return True
            else:
                time.sleep(orders.wait_seconds)
            orders = self._check_in(done)
            result = done[1] if done else None
            if done and result and (result.error or not done[0].backfill):  # Old days may be empty.
                self._report_new([result.error or orders.error, *result.warnings])
            if once and result and (result.error or not (orders.scan and orders.scan.backfill)):
                return not result.error and orders.has_samples

    def flush(self) -> None:
        """Try once more to send the buffer, at shutdown."""
        deadline = time.monotonic() + FLUSH_SECONDS
        self._server.client.timeout = FLUSH_SECONDS
        with suppress(ServerError):
            while self._buffer and time.monotonic() < deadline:
                self._server.post("batches", self._buffer[0], Receipt)
                self._buffer.popleft()
        if self._buffer:
            self._say(f"{plural(len(self._buffer), 'buffered request')} could not be sent.")

    def _check_in(self, done: tuple[Scan, ScanResult] | None, *, starting: bool = False) -> Orders:
        body = pack(CheckIn(self._sender, self._settings, starting, done))
        orders = self._post("check-in", body, Orders)
        self._paused = orders.paused
        self._server_rules = rules.admits(orders.include, orders.exclude)
        return orders

    def _scan(self, scan: Scan) -> ScanResult:
        if self._collector.history_seconds:
            result = self._read(scan, lambda batch: self._send(batch, scan.backfill))
        else:
            result = self._poll_into_buffer(scan)
            self._drain(result)
        return result

    def _read(self, scan: Scan, store: Callable[[list[History]], list[str]]) -> ScanResult:
        def admitted(key: object) -> bool:
            return self._own_rules(key) and self._server_rules(key)

        return run_scan(self._collector, scan, admitted, store, ServerError)

    def _bodies(self, histories: list[History], backfill: bool) -> list[bytes]:
        return [pack(Upload(self._sender, backfill, part)) for part in messages.parts(histories)]

    def _send(self, histories: list[History], backfill: bool) -> list[str]:
        return [text for body in self._bodies(histories, backfill) for text in self._upload(body)]

    def _upload(self, body: bytes) -> list[str]:
        try:
            return self._post("batches", body, Receipt).warnings
        except RejectedError as error:
            raise SourceError(str(error), retry=False) from None

    def _poll_into_buffer(self, scan: Scan) -> ScanResult:
        def keep(histories: list[History]) -> list[str]:
            for body in self._bodies(histories, backfill=False):
                self._buffer.append(body)
                self._buffered_bytes += len(body)
            while self._buffered_bytes > MAX_BUFFER_BYTES:
                self._take_oldest()
                self._dropped += 1
            return []

        result = self._read(scan, keep)
        self._polled_at = time.monotonic()
        return result

    def _take_oldest(self) -> bytes:
        self._buffered_bytes -= len(body := self._buffer.popleft())
        return body

    def _drain(self, result: ScanResult) -> None:
        warnings = []
        while self._buffer:
            self._wait(0)  # Hours of polls take minutes to send.
            body = self._take_oldest()
            try:
                warnings += self._upload(body)
            except SourceError as error:
                result.fail(error)
            except KeyboardInterrupt:
                self._buffer.appendleft(body)
                raise
        if self._dropped:
            warnings.insert(0, "The server was away so long that the oldest polls were dropped.")
        result.warnings, self._dropped = list(dict.fromkeys(warnings + result.warnings)), 0

    def _post(self, route: str, body: bytes, model: type[Message]) -> Message:
        """Every request is safe to repeat, so an outage only delays it."""
        attempt = 0
        while True:
            attempt += 1
            try:
                answer = self._server.post(route, body, model)
            except UnavailableError as error:
                if self._once and attempt == TRIES_ONCE:
                    raise
                if attempt == 1:
                    self._say(f"{error} Trying again until it answers.")
                self._wait(max(min(2 ** (attempt - 1), MINUTE), error.retry_after))
            else:
                if attempt > 1:
                    self._say("The server is back.")
                return answer

    def _wait(self, seconds: int) -> None:
        """Sleep, but keep polling a source with no history, since it cannot be backfilled."""
        until = time.monotonic() + seconds
        polling = not (self._collector.history_seconds or self._paused or self._once)
        while polling and (due := self._polled_at + self._collector.poll_seconds) < until:
            time.sleep(max(0, due - time.monotonic()))
            now = int(time.time())
            if error := self._poll_into_buffer(Scan(now, now)).error:
                self._report_new([error])
            if time.monotonic() >= until:
                break
        time.sleep(max(0, until - time.monotonic()))

    def _report_new(self, problems: list[str]) -> None:
        """Print each problem when it first appears, not at every poll."""
        for text in dict.fromkeys(filter(None, problems)):
            if text not in self._said:
                self._say(text)
        self._said = set(problems)
