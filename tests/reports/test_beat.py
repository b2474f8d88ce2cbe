"""The whole way: EMAIL_URL, the real scheduler and worker, STARTTLS and a password."""

import queue
import ssl
import subprocess
import sys

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message
from aiosmtpd.smtp import AuthResult

from tests.support.installation import Installation
from tests.support.programs import free_port

SUBSCRIBE_LAST_WEEK = """
import time
from unittest.mock import patch
from lowtide.cli.stored import organization_named
organization = organization_named(None)
from lowtide.reports.models import Subscription
from lowtide.reports.subscriptions import save_subscription
with patch("lowtide.jobs.queue.now", return_value=int(time.time()) - 7 * 86400):
    save_subscription(Subscription(organization=organization, name="All"), ["sre@example.com"])
"""


class Inbox(Message):
    messages = queue.Queue()

    def handle_message(self, message):
        self.messages.put(message)


def check_password(server, session, envelope, mechanism, given):
    return AuthResult(success=given == (b"lowtide@example.com", b"p@ss/word"))


def test_beat_sends_the_email_that_fell_due_while_it_was_stopped(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    strict = {"require_starttls": True, "auth_required": True, "authenticator": check_password}
    server = Controller(
        Inbox(), "127.0.0.1", free_port(), ready_timeout=60, tls_context=tls, **strict
    )
    lowtide = Installation(
        tmp_path,
        EMAIL_URL=f"smtp+tls://lowtide%40example.com:p%40ss%2Fword@127.0.0.1:{server.port}",
        LOWTIDE_EMAIL_FROM="Memory <memory@example.com>",
        SSL_CERT_FILE=str(tmp_path / "ca.pem"),
        LOWTIDE_WORKER_PROCESSES="1",
        LOWTIDE_WEB_PROCESSES="1",
    )
    subprocess.run([sys.executable, "-c", SUBSCRIBE_LAST_WEEK], env=lowtide.environment, check=True)
    server.start()
    try:
        with lowtide.serving():
            message = Inbox.messages.get(timeout=120)
    finally:
        server.stop()
    assert (message["X-MailFrom"], message["X-RcptTo"]) == ("memory@example.com", "sre@example.com")
    assert message["List-Unsubscribe"].startswith(f"<{lowtide.url}/unsubscribe/")
