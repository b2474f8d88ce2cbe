"""A backup is gzipped JSON lines, the same whichever database made it.

    {"lowtide_backup": 2, "migrations": [[app, name], ...], "key_check": "..."}
    {"table": "changes.share", "columns": ["id", ...], "encrypted": ["token"]}
    [1, ...]                                             a line for each row
    {"rows": 1234}                                       the total, last of all

Bytes are base64, and times and UUIDs are text. Any change of meaning needs a new version.
Version 1 had sessions, and no encrypted columns.
"""

from django.apps.registry import Apps
from django.db.models import Model

VERSION = 2
ROWS_AT_ONCE = 100  # One row can hold a whole import of a workload.
# Nothing in a backup may grant access by itself. A session's key is its cookie.
LEFT_OUT = ("sessions.session",)
# Secrets that the database holds in the clear. A backup holds them under the secret key.
ENCRYPTED = {
    "changes.share": ["token"],
    "reports.recipient": ["token"],
    # Lowtide stores nothing in these three of allauth's.
    "account.emailconfirmation": ["key"],
    "socialaccount.socialapp": ["secret", "key"],
    "socialaccount.socialtoken": ["token", "token_secret"],
}


def tables(apps: Apps) -> dict[str, type[Model]]:
    """Every model with a table of its own, by its label."""
    return {
        model._meta.label_lower: model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.managed and not model._meta.proxy
    }
