import pytest
from django.core.cache import cache


@pytest.fixture(autouse=True)
def _fresh_limits_and_quick_hashes(settings):
    cache.clear()
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


@pytest.fixture
def mail(settings, mailoutbox):
    settings.SMTP_CONFIGURED = True
    return mailoutbox


@pytest.fixture
def broken_mail(settings):
    from tests.support.programs import free_port

    settings.SMTP_CONFIGURED = True
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", free_port()
