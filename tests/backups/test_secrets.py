"""Whoever reads a backup gets in nowhere without the secret key or a password."""

import gzip
import io
import re

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.test import Client

from lowtide.accounts.invitations import invite
from lowtide.accounts.rotation import PREFIX
from lowtide.api.models import create_token
from lowtide.backups.dump import write_backup
from lowtide.backups.layout import ENCRYPTED, LEFT_OUT, tables
from lowtide.changes.models import Rollout, Share
from lowtide.reports.models import Recipient
from tests.backups.test_backups import backup_of, lines_of, restore

# A new table or column fails here until someone has asked whether it lets its reader in. If it
# does, it belongs in LEFT_OUT or ENCRYPTED.
REVIEWED_TABLES = {
    "account": "emailaddress emailconfirmation",
    "accounts": "auditentry invitation membership organization user",
    "alerts": "alert channel message notice watch",
    "api": "token",
    "auth": "group group_permissions permission",
    "changes": "comparison difference member rollout setup share switch",
    "contenttypes": "contenttype",
    "findings": "finding restartcount summary threadentry thresholdoverrides",
    "fleet": "alias annotation coverage scanpart source workload",
    "imports": "import",
    "incidents": "explainedkill linktemplate",
    "jobs": "job",
    "reclaim": "prediction storedadvice storedpreferences tally",
    "reports": "delivery recipient report subscription",
    "sessions": "session",
    "snapshots": "appliedremedy snapshot snapshotfile",
    "socialaccount": "socialaccount socialapp socialtoken",
    "store": "chunk fresh replica rollup storedevent storedrelease storedspan",
    "totals": "block latest",
}
LOOKS_SECRET = re.compile("token|secret|key|passw|digest|hash|credential|cookie|nonce|url|link")
HARMLESS_COLUMNS = {
    "hashes": "user.password token.digest invitation.token_digest membership.invitation_digest",
    "fingerprints of settings": "alias.digest source.relay_digest",
    "names of things": "alert.key annotation.key difference.key message.key rollout.key"
    " storedrelease.keys threadentry.author_key",
    "what every member sees": "annotation.link linktemplate.url",
}


def test_every_table_has_been_reviewed():
    reviewed = {f"{app}.{one}" for app, names in REVIEWED_TABLES.items() for one in names.split()}
    assert tables(apps).keys() - reviewed == set()


def test_every_column_that_looks_secret_is_left_out_encrypted_or_known_to_be_harmless():
    in_the_clear = {
        f"{model._meta.model_name}.{field.name}"
        for label, model in tables(apps).items()
        for field in model._meta.fields
        if LOOKS_SECRET.search(field.name) and not field.name.startswith(PREFIX)
        if label not in LEFT_OUT and field.name not in ENCRYPTED.get(label, [])
    }
    assert in_the_clear - set(" ".join(HARMLESS_COLUMNS.values()).split()) == set()
    for label, columns in ENCRYPTED.items():
        assert set(columns) <= {field.name for field in tables(apps)[label]._meta.fields}


@pytest.mark.django_db(transaction=True)
def test_links_are_hidden_and_come_back_with_the_key_and_sessions_never_do(
    owner, organization, settings
):
    own = {"organization": organization}
    rollout = Rollout.of(organization).create(**own, name="jemalloc")
    share = Share.of(organization).create(**own, rollout=rollout)
    recipient = Recipient.of(organization).create(**own, address="sre@example.com")
    invitation = invite(organization, "new@example.com", "owner", owner.user).rpartition("/")[2]
    session = Session.objects.get()
    secrets = [session.pk, share.token, recipient.token, invitation]
    secrets.append(create_token(organization, "CI"))
    write_backup(file := io.BytesIO())
    text = gzip.decompress(file.getvalue()).decode()
    assert [one for one in secrets if one in text] == []

    *lines, total = lines_of(file.getvalue())  # Release 0.1.0 wrote its sessions too.
    heading = {
        "table": "sessions.session",
        "columns": ["session_key", "session_data", "expire_date"],
    }
    row = [session.pk, session.session_data, str(session.expire_date)]
    restore(backup_of([*lines, heading, row, {"rows": total["rows"] + 1}]))
    assert owner.get("/o/acme/").url.startswith("/accounts/login/")
    links = [f"/shared/{share.token}", f"/unsubscribe/{recipient.token}"]
    assert [Client().get(link).status_code for link in links] == [200, 200]

    settings.SECRET_KEY = "another"
    restore(file.getvalue(), check_key=False)
    assert [Client().get(link).status_code for link in links] == [404, 404]
    assert Share.of(organization).get().token not in text
