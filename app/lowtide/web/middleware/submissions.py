"""What is remembered of a form that was sent, in the cache that all web processes share."""

import hashlib
import pickle
from base64 import urlsafe_b64encode
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, cast

from cryptography.fernet import Fernet
from django.conf import settings
from django.core.cache import BaseCache, caches
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import salted_hmac

from lowtide.config.cache import LocalCache
from lowtide.units import MINUTE

CLAIM_SECONDS = 10 * MINUTE  # Longer than any request, so only a killed process's claim expires.
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")


@dataclass(frozen=True)
class Submission:
    """Identifies a form post, so that a double click or reload compares equal.

    Stored as an HMAC.
    """

    token: str  # Django masks the CSRF token anew for each page that it renders.
    content: str  # A digest of the address, the fields and the files.
    session: str
    browser: str  # Its CSRF cookie.

    @classmethod
    def of(cls, request: HttpRequest) -> Self | None:
        browser = request.COOKIES.get(settings.CSRF_COOKIE_NAME)
        if not (browser and request.method == "POST" and request.content_type in _FORM_TYPES):
            return None
        token = request.POST.get("csrfmiddlewaretoken") or request.headers.get("X-CSRFToken")
        session = request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")
        return cls(token, _digest_content(request), session, browser) if token else None

    def claim(self) -> bool:
        """Take the lock, or return False while another request handles the same submission."""
        return _cache().add(self._key("claim"), True, CLAIM_SECONDS)

    def release(self) -> None:
        _cache().delete(self._key("claim"))

    def reply(self) -> HttpResponse | None:
        sealed = _cache().get(self._key("reply"))
        return cast(HttpResponse, pickle.loads(self._cipher().decrypt(sealed))) if sealed else None

    def remember(self, reply: HttpResponse, seconds: int) -> None:
        """Store the reply under the old and new cookies, since signing in or out changes them."""
        names = {"session": settings.SESSION_COOKIE_NAME, "browser": settings.CSRF_COOKIE_NAME}
        new = {
            one: reply.cookies[name].value for one, name in names.items() if name in reply.cookies
        }
        for one in {self, replace(self, **new)}:
            _cache().set(one._key("reply"), one._cipher().encrypt(pickle.dumps(reply)), seconds)
            latest = one._key("reply"), _mac("page", one.token).hex()
            _cache().set(_mac("latest", one.browser).hex(), latest, seconds)

    def is_latest(self) -> bool:
        """Whether its browser has done nothing else since."""
        return self._latest()[0] == self._key("reply")

    def shares_page_with_latest(self) -> bool:
        return self._latest()[1] == _mac("page", self.token).hex()

    def _latest(self) -> tuple[str, str]:
        return cast(tuple[str, str], _cache().get(_mac("latest", self.browser).hex(), ("", "")))

    def _key(self, purpose: str) -> str:
        return _mac(purpose, repr(self)).hex()

    def _cipher(self) -> Fernet:
        """Key the cipher by the request, since a stored reply can hold a new token or session."""
        return Fernet(urlsafe_b64encode(_mac("cipher", repr(self))))


class SweptCache(LocalCache):
    """Django leaves expired files until the folder is full, and then drops live ones too."""

    def _cull(self: Any) -> None:
        for name in self._list_cache_files():
            with suppress(FileNotFoundError), Path(name).open("rb") as file:
                self._is_expired(file)  # Deletes the file if it has expired.
        super()._cull()  # type: ignore[misc]


def _cache() -> BaseCache:
    return caches["submissions"]


def _mac(purpose: str, text: str) -> bytes:
    return salted_hmac(f"lowtide.submissions.{purpose}", text, algorithm="sha256").digest()


def _digest_content(request: HttpRequest) -> str:
    """Hash the parsed fields, since a multipart body has a new boundary each time."""
    digest = hashlib.sha256(ascii((request.get_full_path(), list(request.POST.lists()))).encode())
    for field in request.FILES:
        for file in request.FILES.getlist(field):
            digest.update(ascii((field, file.name, file.size)).encode())
            for chunk in file.chunks():
                digest.update(chunk)
            file.seek(0)
    return digest.hexdigest()
