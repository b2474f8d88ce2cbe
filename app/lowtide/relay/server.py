"""A relay's requests to its server, and what each kind of refusal means."""

import gzip
from contextlib import suppress

import httpx
import msgspec

from lowtide.relay.messages import Message, decode, encode
from lowtide.sources.http import retry_after

TIMEOUT = httpx.Timeout(30, connect=10)
_BAD_BODY = (400, 413, 422)


class ServerError(Exception):
    pass


class UnavailableError(ServerError):
    """The same request may work later."""

    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RejectedError(ServerError):
    """This body is refused, but another may be taken."""


class Server:
    def __init__(self, url: str, token: str) -> None:
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        self.client = httpx.Client(
            base_url=f"{url.rstrip('/')}/api/v1/relay/",
            headers={"Authorization": f"Bearer {token}", **headers},
            timeout=TIMEOUT,
        )
        self._ever_answered = False

    def post(self, route: str, body: bytes, model: type[Message]) -> Message:
        try:
            reply = self.client.post(route, content=body)
        except httpx.HTTPError as error:
            why = f"The server cannot be reached ({type(error).__name__})."
            raise UnavailableError(why) from None
        if reply.is_success:
            with suppress(msgspec.DecodeError):
                answer = decode(reply.content, model)
                self._ever_answered = True
                return answer
        raise self._error(reply)

    def _error(self, reply: httpx.Response) -> ServerError:
        status, reason = reply.status_code, ""
        with suppress(ValueError, KeyError, TypeError):
            reason = str(reply.json()["error"]["message"])[:500]
        if reason and status in (401, 403):
            return ServerError(f"The server refused the token. {reason}")
        if reason and status == 409:
            return ServerError(reason)
        message = f"The server answered {status}. {reason}".strip()
        if status in _BAD_BODY and (reason or self._ever_answered):
            return RejectedError(message)
        # After a first success, an odd status most likely comes from a proxy during a restart.
        if status in (408, 429) or reply.is_server_error or self._ever_answered:
            return UnavailableError(message, retry_after(reply) or 0)
        return ServerError(f"{message} Check its address, and that it is as new as this relay.")


def pack(message: object) -> bytes:
    return gzip.compress(encode(message), compresslevel=3)
