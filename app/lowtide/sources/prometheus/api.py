"""The HTTP query API. A query that is too big for the server is halved until it fits."""

import re
from collections.abc import Callable, Iterable

import httpx
import msgspec
import numpy as np

from lowtide.sources.base import SourceError
from lowtide.sources.http import ReplyTooLargeError, ReplyTooSlowError, retry_after
from lowtide.sources.prometheus import google
from lowtide.sources.prometheus.rows import LARGEST_VALUE, Row, group, merge
from lowtide.units import HOUR, LAST_TIME, MINUTE

MAX_STEPS = 11_000  # Prometheus refuses more in one query; other servers allow at least this.
SLOW_SPAN = 3 * HOUR  # If less than this times out, the server is ill and halving will not help.
MAX_QUOTE = 300  # Characters of a server's message that are shown.

# Thanos would hide a missing store. VictoriaMetrics would shift times and hide the newest 30 s.
_ALWAYS = {"partial_response": "false", "nocache": "1"}
# Google refuses any parameter that it does not know, and names it.
_UNKNOWN = re.compile(r"unknown (?:name|parameter|field)\W+(\w+)", re.I)
_OVER_A_LIMIT = re.compile(
    r"too many|too large|exceed|more than|limit (of|hit)|enough memory", re.I
)
# VictoriaMetrics repeats the query in its errors, several times.
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_TIMED_OUT = re.compile(r"timeout|timed out|deadline", re.I)
_NOT_THE_API = (
    "The URL does not lead to a Prometheus query API. Give the part before /api/v1, with any "
    "prefix, such as /prometheus for Mimir or /select/0/prometheus for a VictoriaMetrics cluster."
)
_FIXES = {
    401: "Prometheus refused the credentials. Check the token or password, and the tenant.",
    403: "Prometheus does not let these credentials query. Give them read access: Monitoring Data "
    "Reader on Azure, Monitoring Viewer on Google Cloud, aps:QueryMetrics on AWS.",
    404: _NOT_THE_API,
}


class QueryError(SourceError):
    """The server is there, but would not run this query. Others may still work."""


class TooMuchError(QueryError):
    """The query is over one of the server's limits."""


class _Result(msgspec.Struct):
    metric: dict[str, str] = {}
    # Left as text, since NumPy reads it without making an object of each sample.
    values: msgspec.Raw = msgspec.Raw()
    value: msgspec.Raw = msgspec.Raw()


class _Data(msgspec.Struct):
    result: list[_Result] | None = None


class _Reply(msgspec.Struct, rename="camel"):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False


class _Reason(msgspec.Struct):
    message: str


class _Failure(msgspec.Struct):
    error: str | _Reason  # Google and Azure give an object.
    status: str = ""


class Api:
    def __init__(self, client: httpx.Client, *, is_google: bool = False) -> None:
        self._client, self.is_google = client, is_google
        self._use_get = False
        self._always = _ALWAYS
        self.warnings: list[str] = []
        self.partial = False  # Whether the server said that some reply lacked data.

    def apart(self, timeout: int | None = None) -> "Api":
        """A copy for optional queries, whose warnings and partial replies are tracked apart."""
        other = Api(self._client, is_google=self.is_google)
        other._use_get = self._use_get
        other._always = {**self._always, "timeout": f"{timeout}s"} if timeout else self._always
        return other

    def by_cluster(self, label: str) -> str:
        """The labels that a `by` clause needs to keep clusters apart."""
        return ",".join(google.LABELS) if self.is_google else label

    def samples(self, selector: str, start: int, end: int, scale: int = 1) -> list[Row]:
        """The samples as scraped: no peak is skipped, and no value outlives its series."""

        def ask(first: int, last: int) -> list[Row]:
            # A second wider on each side, since servers differ on whether the edges count.
            rows = self._ask(
                "query", scale, query=f"{selector}[{last - first + 2}s]", time=last + 1
            )
            return [row.between(first, last) for row in rows]

        return _join(_halving(ask, start, end, 1))

    def steps(self, query: str, start: int, end: int, step: int) -> list[Row]:
        """The query's values at multiples of `step`, so that overlapping windows agree."""

        def ask(first: int, last: int) -> list[Row]:
            return self._ask("query_range", query=query, start=first, end=last, step=step)

        start, end = start + -start % step, end - end % step
        return _join(
            row
            for first in range(start, end + 1, MAX_STEPS * step)
            for row in _halving(ask, first, min(end, first + (MAX_STEPS - 1) * step), step)
        )

    def over(self, query: Callable[[str], str], start: int, end: int) -> list[Row]:
        """One value a series for the whole window, or one for each part if it had to be split.

        `query` is given the range to put after its selectors, such as [60s].
        """

        def ask(first: int, last: int) -> list[Row]:
            return self._ask("query", query=query(f"[{last - first + 2}s]"), time=last + 1)

        return _join(_halving(ask, start, end, 1))

    def _ask(self, path: str, scale: int = 1, **parameters: str | int) -> list[Row]:
        response = self._send(f"api/v1/{path}", {**parameters, **self._always})
        while unknown := _unknown_parameters(response) & self._always.keys():
            self._always = {name: self._always[name] for name in self._always.keys() - unknown}
            response = self._send(f"api/v1/{path}", {**parameters, **self._always})
        if not response.is_success:
            raise _refusal(response)
        try:
            reply = msgspec.json.decode(response.content, type=_Reply)
            rows = [_row(result, scale) for result in (reply.data or _Data()).result or ()]
        except (msgspec.DecodeError, ValueError, RecursionError):
            if response.content.startswith(b'{"status":"success"'):
                message = "A reply from Prometheus was cut short or garbled. Check any proxy."
                raise SourceError(message, retry=True) from None
            raise SourceError(_NOT_THE_API, retry=False) from None
        if reply.status != "success":
            raise QueryError(f"Prometheus failed a query: {reply.error[:MAX_QUOTE]}", retry=True)
        for warning in reply.warnings or ():
            self.warnings.append(f"Prometheus warns: {warning[:MAX_QUOTE]}")
            self.partial |= not warning.startswith("PromQL")  # PromQL notes lose no data.
        self.partial |= reply.is_partial
        if self.is_google:
            return [row._replace(labels=google.with_full_name(row.labels)) for row in rows]
        return rows

    def _send(self, path: str, parameters: dict[str, str | int]) -> httpx.Response:
        if not self._use_get:
            response = self._client.post(path, data=parameters)
            if response.status_code != httpx.codes.METHOD_NOT_ALLOWED:
                return response
            self._use_get = True  # A read-only proxy.
        return self._client.get(path, params=parameters)


def _halving(ask: Callable[[int, int], list[Row]], first: int, last: int, step: int) -> list[Row]:
    try:
        return ask(first, last)
    except ReplyTooSlowError:
        if last - first < SLOW_SPAN:
            raise
    except (TooMuchError, ReplyTooLargeError) as error:
        if last - first < MINUTE:
            fix = "Raise that limit, or narrow the query."
            raise TooMuchError(f"Even a minute is too much. {error} {fix}", retry=False) from None
    middle = first + (last - first) // step // 2 * step
    return _halving(ask, first, middle, step) + _halving(ask, middle + step, last, step)


def _unknown_parameters(response: httpx.Response) -> set[str]:
    if response.status_code != httpx.codes.BAD_REQUEST:
        return set()
    names = set(_UNKNOWN.findall(response.text))
    return names | _ALWAYS.keys() if names & _ALWAYS.keys() else names


def _reason(response: httpx.Response) -> str:
    """Only the API's own errors are quoted: a proxy's page may echo our headers."""
    try:
        failure = msgspec.json.decode(response.content, type=_Failure)
    except (msgspec.DecodeError, RecursionError):
        return ""
    if isinstance(failure.error, str):
        return failure.error if failure.status and response.status_code not in _FIXES else ""
    said = failure.error.message
    credential = response.request.headers.get("Authorization", "").rpartition(" ")[2]
    return (said.replace(credential, "…") if credential else said)[:MAX_QUOTE]


def _refusal(response: httpx.Response) -> SourceError:
    status = response.status_code
    said = _QUOTED.sub(lambda text: text[0] if len(text[0]) < 40 else "…", _reason(response))
    said = said.rstrip(".")
    if status in _FIXES:
        return SourceError(_FIXES[status] + (f" It said: {said}." if said else ""), retry=False)
    quoted = said if len(said) <= MAX_QUOTE else f"…{said[-MAX_QUOTE:]}"  # The cause comes last.
    message = f"Prometheus answered HTTP {status}{': ' if said else ''}{quoted}."
    if status == 429:
        message += " It is limiting the rate of queries."
    elif status == 504 or _TIMED_OUT.search(said):
        return ReplyTooSlowError(f"{message} Check its load and its query timeout.", retry=True)
    elif status == 413 or _OVER_A_LIMIT.search(said or response.text[:MAX_QUOTE]):
        return TooMuchError(message, retry=False)
    elif status >= 500 or status == 408:
        message += " Check that it is up."
    elif said:
        return QueryError(message, retry=False)
    else:
        return SourceError(f"{message} Check the URL, and http:// against https://.", retry=False)
    return SourceError(message, retry=True, retry_after=retry_after(response))


def _row(result: _Result, scale: int) -> Row:
    text = bytes(result.values or result.value).translate(None, b'[]" \n\t\r')
    times, values = np.fromstring(text, sep=",").reshape(-1, 2).T
    # NaN fails every comparison.
    usable = (values >= 0) & (values < np.inf) & (times >= 0) & (times < LAST_TIME)
    rounded = (np.minimum(values[usable], LARGEST_VALUE / scale) * scale).round().astype(np.int64)
    return Row(result.metric, times[usable].astype(np.int64), rounded)


def _join(rows: Iterable[Row]) -> list[Row]:
    parts = group(
        (row for row in rows if len(row.times)), lambda row: frozenset(row.labels.items())
    )
    return [merge(same) for same in parts.values()]
