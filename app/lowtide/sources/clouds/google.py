"""Google access tokens, from a service account's key or the server's own identity."""

import re
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import google.auth
import httpx
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request
from google.oauth2 import service_account

from lowtide.sources.base import SourceError
from lowtide.sources.clouds.options import read_google_key
from lowtide.sources.guard import parse_url
from lowtide.sources.http import retry_after


class GoogleToken:
    """A callable that returns a current token. With no key, it uses the server's identity."""

    def __init__(self, key: str, scopes: Sequence[str], client: httpx.Client) -> None:
        self._key, self._scopes, self._client = key, scopes, client
        self._credentials: Any = None

    def __call__(self) -> str:
        try:
            self._credentials = self._credentials or self._load()
            if not self._credentials.valid:
                # The server's identity bypasses the guard, which refuses the metadata address.
                self._credentials.refresh(self._send if self._key else Request())
        except (GoogleAuthError, ValueError, TypeError, OverflowError):
            message = (
                "Google gave no token. If this lasts, make a new key."
                if self._key
                else "The server's own Google identity gave no token. Attach a service account "
                "to it, set GOOGLE_APPLICATION_CREDENTIALS, or give a key."
            )
            raise SourceError(message, retry=True) from None
        return str(self._credentials.token)

    def _load(self) -> Any:
        if not self._key:
            return google.auth.default(self._scopes)[0]
        try:
            return service_account.Credentials.from_service_account_info(  # type: ignore[no-untyped-call]
                read_google_key(self._key), scopes=self._scopes
            )
        except (GoogleAuthError, ValueError, TypeError):
            message = "The Google key's private_key is damaged. Enter the whole file again."
            raise SourceError(message, retry=False) from None

    def _send(self, url: str, body: bytes, headers: Mapping[str, str], **_: Any) -> Any:
        """Raises for a refusal, since the library would sleep and retry, and quote the reply."""
        reply = self._client.post(parse_url(url), content=body, headers=headers)
        if reply.is_success:
            return SimpleNamespace(status=reply.status_code, data=reply.content)
        if reply.is_server_error or reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
            message = f"Google gave no token (HTTP {reply.status_code}). Lowtide will try again."
            raise SourceError(message, retry=True, retry_after=retry_after(reply))
        code = re.search(r'"error"\s*:\s*"([a-z_]{1,40})"', reply.text)
        raise SourceError(
            f"Google refused the key ({code[1] if code else f'HTTP {reply.status_code}'}). Check "
            "that it and its service account are still enabled, and the server's clock.",
            retry=False,
        )
