"""What the commands that talk to a server share. Like the agent, it needs no NumPy or Django."""

import re
import time
from collections.abc import Callable
from typing import Any

import click
import httpx

from lowtide.units import MINUTE, InputError

TIMEOUT_SECONDS = 60  # A comparison is judged while its request waits.
PAUSES = (1, 4, 15)  # Seconds between tries, which outlast a restart of the server.
PAGE_SIZE = 10_000
_RETRY_STATUSES = (429, 502, 503, 504)

Command = Callable[..., None]


def server_options(*, required: bool) -> Callable[[Command], Command]:
    common: dict[str, Any] = {"required": required, "show_envvar": True}
    url = click.option("--url", envvar="LOWTIDE_URL", help="The server.", **common)
    token = click.option("--token", envvar="LOWTIDE_TOKEN", help="An API token.", **common)
    return lambda command: url(token(command))


def check_address(url: str, token: str) -> None:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise InputError("--url must be an address such as https://lowtide.example.com.")
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError("--token must be as `lowtide token create` printed it.")


def post(url: str, token: str, route: str, body: dict[str, Any]) -> Any:
    return _call(url, token, "POST", route, json=body)


def get(url: str, token: str, route: str) -> Any:
    return _call(url, token, "GET", route)


def get_all(url: str, token: str, route: str) -> list[Any]:
    """Every page of a list. The server's own links are not followed: the token goes to `url`."""
    items: list[Any] = []
    while True:
        page = _call(url, token, "GET", route, params={"limit": PAGE_SIZE, "offset": len(items)})
        if not isinstance(page, dict) or "items" not in page:
            raise InputError("The server did not answer as Lowtide does. Check --url.")
        items += page["items"]
        if not (page["items"] and page.get("next")):
            return items


def _call(url: str, token: str, method: str, route: str, **content: Any) -> Any:
    """Send an idempotent request, with retries. A failure exits 2, which no verdict uses."""
    check_address(url, token := token.strip())
    for pause in (*PAUSES, None):
        try:
            reply = httpx.request(
                method,
                f"{url.rstrip('/')}/api/v1/{route}",
                headers={"Authorization": f"Bearer {token}"},
                timeout=TIMEOUT_SECONDS,
                **content,
            )
        except httpx.HTTPError as error:
            problem, asked = f"The server cannot be reached ({type(error).__name__}).", ""
        else:
            if reply.status_code not in _RETRY_STATUSES:
                return _content(reply)
            problem = f"The server answered {reply.status_code}."
            asked = reply.headers.get("Retry-After", "")
        if pause is not None:
            click.echo(f"{problem} Trying again…", err=True)
            time.sleep(min(int(asked), MINUTE) if asked.isdecimal() else pause)
    raise InputError(problem)


def _content(reply: httpx.Response) -> Any:
    try:
        if reply.is_success:
            return reply.json()
        message = reply.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):
        message = f"The server answered {reply.status_code}, and not as Lowtide does. Check --url."
    raise InputError(message)
