"""Handing mail to the server. A failure says whether trying again can help."""

import logging
import smtplib
from contextlib import suppress
from email.utils import parseaddr

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.core.mail.backends.smtp import EmailBackend
from django.utils.encoding import punycode

from lowtide.sources.base import SourceError

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10  # Someone may be waiting.
LONGEST_REASON = 500


class ServerUnavailableError(SourceError):
    """The mail server accepts no message at all: it is down, or refuses the password."""


def sender_domain() -> str:
    return punycode(_sender().rpartition("@")[2])


def send_message(message: bytes, address: str) -> None:
    """Send from a job, which records the failure and retries."""
    backend = EmailBackend()
    try:
        try:
            backend.open()
        except OSError as error:
            raise ServerUnavailableError(_reply(error)[1], retry=True) from error
        assert backend.connection
        backend.connection.sendmail(_sender(), [address], message)
    except OSError as error:
        code, reason = _reply(error)
        # A refused sender is a fault of the settings, which someone can fix.
        is_final = code >= 500 and not isinstance(error, smtplib.SMTPSenderRefused)
        raise SourceError(reason, retry=not is_final) from error
    finally:
        with suppress(OSError):  # The server has the message, so a failed QUIT is no failure.
            backend.close()


def try_to_send(message: EmailMessage) -> bool:
    """Send from a web request. Returns False on failure, so a broken mail server breaks no page."""
    if not settings.SMTP_CONFIGURED:
        return False
    try:
        return bool(get_connection(timeout=TIMEOUT_SECONDS).send_messages([message]))
    except (OSError, ValueError) as error:  # The second is for an address that SMTP cannot carry.
        logger.error("Could not send %r: %s", message.subject, error)
        return False


def _sender() -> str:
    return parseaddr(settings.DEFAULT_FROM_EMAIL)[1]


def _reply(error: OSError) -> tuple[int, str]:
    """The server's code, or 0 if it gave none, and the reason in words."""
    words: bytes | str
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        ((code, words),) = error.recipients.values()
    elif isinstance(error, smtplib.SMTPResponseException):
        code, words = error.smtp_code, error.smtp_error
    else:
        return 0, str(error)[:LONGEST_REASON] or type(error).__name__
    text = words.decode(errors="replace") if isinstance(words, bytes) else words
    return code, f"{code} {text}"[:LONGEST_REASON].replace("\0", "")
