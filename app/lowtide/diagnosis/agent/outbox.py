"""Keeps readings until the server has them."""

import time
from array import array
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import httpx

from lowtide.diagnosis.agent.watcher import Replica
from lowtide.diagnosis.sampler import Reading
from lowtide.units import InputError, plural

MAX_READINGS = 300_000  # 12 hours of 100 replicas every 15 s, in about 6 MB.
MAX_ROUNDS = 20_000  # Over 3 days of a few replicas, in about as much.
READINGS_PER_REQUEST = 10_000  # Two samples each: far under the API's limit, and a proxy's 1 MB.
REQUESTS_PER_SEND = 5  # A backlog drains over several rounds, so that sampling goes on.
TIMEOUT_SECONDS = 10
MAX_PAUSE_SECONDS = 600  # The cap on a server's Retry-After.
_BAD_BATCH = (400, 413, 422)  # Sending the same again cannot help.
_UNKNOWN = -1


class Round(NamedTuple):
    at: int
    replicas: tuple[Replica, ...]
    sizes: "array[int]"  # Each replica's RSS, then its PSS.


class Outbox:
    def __init__(
        self, url: str, token: str, scope: str, limit_bytes: int | None, warn: Callable[[str], None]
    ) -> None:
        self._url = f"{url.rstrip('/')}/api/v1/samples"
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {token}"}, timeout=TIMEOUT_SECONDS
        )
        self._scope, self._limit_bytes, self._warn = scope, limit_bytes, warn
        self._rounds: deque[Round] = deque()
        self._replicas: tuple[Replica, ...] = ()
        self._not_before = 0.0
        self._ever_accepted = False
        self._problem: str | None = None
        self.waiting = 0  # Readings.
        self.lost = 0

    def add(self, at: int, readings: dict[Replica, Reading]) -> None:
        pairs = list(readings.items())
        for start in range(0, len(pairs), READINGS_PER_REQUEST):
            part = dict(pairs[start : start + READINGS_PER_REQUEST])
            if tuple(part) != self._replicas:  # Rounds share these, which keeps them small.
                known = {replica: replica for replica in self._replicas}
                self._replicas = tuple(known.get(replica, replica) for replica in part)
            sizes = [s for r in part.values() for s in (r.rss_bytes, r.pss_bytes or _UNKNOWN)]
            self._rounds.append(Round(at, self._replicas, array("q", sizes)))
            self.waiting += len(part)
        while self.waiting > MAX_READINGS or len(self._rounds) > MAX_ROUNDS:
            self.lost += self._remove(1)

    def send(self) -> None:
        for _ in range(REQUESTS_PER_SEND):
            if not self._rounds or time.monotonic() < self._not_before or not self._send_batch():
                return

    def _send_batch(self) -> bool:
        count = readings = 0
        for round_ in self._rounds:
            readings += len(round_.replicas)
            if readings > READINGS_PER_REQUEST:
                break
            count += 1
        try:
            reply = self._client.post(self._url, json=self._body(list(islice(self._rounds, count))))
        except httpx.HTTPError as error:
            return self._keep(f"The server cannot be reached ({type(error).__name__}).")
        if reply.is_success:
            self._remove(count)
            self._ever_accepted = True
            if self._problem:
                self._warn(f"The server is back; {plural(self.lost, 'reading')} lost so far.")
                self._problem = None
            return True
        answer = f"The server answered {reply.status_code}{_message(reply)}."
        if reply.status_code in (408, 429) or reply.is_server_error:
            pause = reply.headers.get("Retry-After", "")
            if pause.isdecimal():
                self._not_before = time.monotonic() + min(float(pause), MAX_PAUSE_SECONDS)
            return self._keep(answer)
        if not self._ever_accepted:
            raise InputError(f"{answer} Check --url and --token.")
        if reply.status_code not in _BAD_BATCH:  # A revoked token or a wrong route may be fixed.
            return self._keep(answer)
        self.lost += (dropped := self._remove(count))
        self._warn(f"{answer} Dropped {plural(dropped, 'reading')}.")
        return True

    def _keep(self, problem: str) -> bool:
        if problem != self._problem:
            self._warn(f"{problem} Keeping readings until it takes them.")
        self._problem = problem
        return False

    def _remove(self, rounds: int) -> int:
        readings = sum(len(self._rounds.popleft().replicas) for _ in range(rounds))
        self.waiting -= readings
        return readings

    def _body(self, rounds: list[Round]) -> dict[str, Any]:
        workloads: dict[str, dict[str, Any]] = {}
        series: dict[tuple[str, str, int], list[dict[str, Any]]] = {}
        for at, replicas, sizes in rounds:
            for index, (name, replica, started_at, allocator, runtime) in enumerate(replicas):
                if name not in workloads:
                    key = {"scope": self._scope, "namespace": "", "kind": "Process", "name": name}
                    workloads[name] = {**key, "container": "", "allocator": None, "replicas": []}
                workload = workloads[name]
                workload["allocator"] = allocator or workload["allocator"]
                if runtime not in (None, "php"):  # The API names only runtimes with metrics.
                    workload["runtime"] = runtime
                if (life := (name, replica, started_at)) not in series:
                    series[life] = [
                        {"metric": m, "times": [], "values": []} for m in ("rss", "pss")
                    ]
                    workload["replicas"].append(
                        {
                            "name": replica,
                            "started_at": started_at,
                            "limit_bytes": self._limit_bytes,
                            "series": series[life],
                        }
                    )
                for one, size in zip(series[life], sizes[2 * index : 2 * index + 2], strict=True):
                    if size != _UNKNOWN:
                        one["times"].append(at)
                        one["values"].append(size)
        return {"source": "agent", "workloads": list(workloads.values())}


def _message(reply: httpx.Response) -> str:
    try:
        return f": {str(reply.json()['error']['message'])[:300].rstrip('.')}"
    except (ValueError, KeyError, TypeError):
        return ""
