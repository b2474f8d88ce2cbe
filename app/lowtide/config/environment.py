"""Reads the environment with django-environ, correcting line breaks and SMTP ports."""

from typing import Any

import environ

# A key keeps any final line break, since stored credentials were encrypted with it.
_READ_WHOLE = ("LOWTIDE_SECRET_KEY", "LOWTIDE_OLD_SECRET_KEYS")
STARTTLS_PORT, TLS_PORT = 587, 465


class _Variables(environ.FileAwareMapping):  # type: ignore[misc]
    def __getitem__(self, name: str) -> str:
        """`echo` and editors end a file with a line break, which is no part of the value."""
        value: str = super().__getitem__(name)
        return value if name in _READ_WHOLE else value.rstrip("\r\n")


class Environment(environ.Env):  # type: ignore[misc]
    ENVIRON = _Variables()


def email_settings(url: str) -> dict[str, Any]:
    """Django would try port 25 for every scheme, and STARTTLS on 465, where TLS comes first."""
    found = {
        name: value
        for name, value in Environment.email_url_config(url).items()
        if value is not None
    }
    if found.get("EMAIL_USE_SSL"):
        found.setdefault("EMAIL_PORT", TLS_PORT)
    elif found.get("EMAIL_USE_TLS") and found.setdefault("EMAIL_PORT", STARTTLS_PORT) == TLS_PORT:
        found |= {"EMAIL_USE_TLS": False, "EMAIL_USE_SSL": True}
    return found
