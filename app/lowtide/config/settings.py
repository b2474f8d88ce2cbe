"""Settings, all from the environment. docs/operation.md describes each variable."""

import os
import secrets
import tempfile
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from lowtide.config import single_sign_on
from lowtide.config.environment import Environment, email_settings
from lowtide.config.port import last_port

django_stubs_ext.monkeypatch()
env = Environment()

_USER_DATA = Path(env.str("XDG_DATA_HOME", "") or "~/.local/share")
DATA_DIR = Path(env.str("LOWTIDE_DATA_DIR", "") or _USER_DATA / "lowtide").expanduser().resolve()
DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)

# With no address of its own, Lowtide serves one machine, on loopback.
PRODUCTION = bool(env.str("LOWTIDE_SITE_URL", ""))
PORT = env.int("LOWTIDE_PORT", last_port(DATA_DIR))
SITE_URL = env.str("LOWTIDE_SITE_URL", "").rstrip("/") or f"http://127.0.0.1:{PORT}"
EMBEDDED = not env.str("DATABASE_URL", "")
ALLOW_PRIVATE_ADDRESSES = env.bool("LOWTIDE_ALLOW_PRIVATE_ADDRESSES", EMBEDDED and not PRODUCTION)
MAX_WORKLOADS = env.int("LOWTIDE_MAX_WORKLOADS", 100_000)  # Not counting retired workloads.
MAX_REPLICAS = env.int("LOWTIDE_MAX_REPLICAS", 250_000)  # Pushed in a day, by an organization.
API_REQUESTS_PER_MINUTE = env.int("LOWTIDE_API_REQUESTS_PER_MINUTE", 20_000)  # For each token.
WEB_PROCESSES = env.int("LOWTIDE_WEB_PROCESSES", 2)
WORKER_PROCESSES = env.int("LOWTIDE_WORKER_PROCESSES", 4)  # More than cores: polls mostly wait.
WORKER_QUEUES = env.list("LOWTIDE_WORKER_QUEUES", default=[])
LEASE_SECONDS = max(env.int("LOWTIDE_LEASE_SECONDS", 30), 2)  # How long a dead worker holds a job.
RAW_DAYS = max(env.int("LOWTIDE_RAW_DAYS", 35), 1)
ROLLUP_DAYS = max(env.int("LOWTIDE_ROLLUP_DAYS", 400), RAW_DAYS)
_HISTORY_DAYS = env.int("LOWTIDE_HISTORY_DAYS", ROLLUP_DAYS)
HISTORY_DAYS = max(_HISTORY_DAYS, ROLLUP_DAYS) if _HISTORY_DAYS > 0 else None  # None is for ever.
AUDIT_DAYS = max(env.int("LOWTIDE_AUDIT_DAYS", 400), 1)
EMAIL_DAYS = max(env.int("LOWTIDE_EMAIL_DAYS", 400), 7)  # An email is retried for a week.
METRICS_TOKEN = env.str("LOWTIDE_METRICS_TOKEN", "").strip()


def _local_secret() -> str:
    if PRODUCTION:
        raise ImproperlyConfigured("Set LOWTIDE_SECRET_KEY, such as to `openssl rand -hex 32`.")
    path = DATA_DIR / "secret-key"
    if not path.exists():
        # Linked into place, so that two first runs at once agree on one whole key.
        with tempfile.NamedTemporaryFile(dir=DATA_DIR, buffering=0) as draft:
            draft.write(secrets.token_hex(32).encode())
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_text()


SECRET_KEY = env.str("LOWTIDE_SECRET_KEY", "") or _local_secret()
SECRET_KEY_FALLBACKS = env.list("LOWTIDE_OLD_SECRET_KEYS", default=[])
# The same rule as Django's `check --deploy`.
if PRODUCTION and (len(SECRET_KEY) < 50 or len(set(SECRET_KEY)) < 5):
    raise ImproperlyConfigured(
        "LOWTIDE_SECRET_KEY needs 50 or more random characters, as from `openssl rand -hex 32`."
    )
DEBUG = False
ALLOWED_HOSTS = [urlsplit(SITE_URL).hostname, "127.0.0.1", "localhost"]
ALLOWED_HOSTS += [  # Django would never match a host written with its scheme or port.
    urlsplit("//" + host.strip().rpartition("//")[2].replace("*.", ".")).hostname
    for host in env.list("LOWTIDE_ALLOWED_HOSTS", default=[])
    if host.strip()
]
SERVICE_NAME = env.str("LOWTIDE_SERVICE_NAME", "").lower()
CSRF_TRUSTED_ORIGINS = [SITE_URL]
HTTPS = urlsplit(SITE_URL).scheme == "https"
PROXY_COUNT = max(env.int("LOWTIDE_PROXY_COUNT", 1 if HTTPS else 0), 0)
NINJA_NUM_PROXIES = 0  # The edge middleware has already put the client's address in REMOTE_ADDR.
SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = HTTPS
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if HTTPS else 0
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = HTTPS
MAX_UPLOAD_BYTES = 64 * 2**20  # Spooled to disk, which may be a container's memory.

_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": DATA_DIR / "lowtide.sqlite3",
    # On Django's defaults, writers in three processes fail with "database is locked".
    "OPTIONS": {
        "transaction_mode": "IMMEDIATE",
        "timeout": 60,
        # Without a limit, the log stays as large as the largest import ever made it.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
        f"PRAGMA journal_size_limit={64 * 2**20};",
    },
}
_DATABASE: dict[str, Any] = _SQLITE if EMBEDDED else env.db_url("DATABASE_URL")
if not EMBEDDED:  # Without a timeout, a health probe would wait minutes for a dead server.
    _DATABASE["OPTIONS"] = {"connect_timeout": 5, **_DATABASE.get("OPTIONS", {})}
DATABASES = {"default": {"CONN_MAX_AGE": 300, "CONN_HEALTH_CHECKS": True, **_DATABASE}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
BROKER_URL = env.str("REDIS_URL", "")  # With none, see workers/broker.py.
_LOCAL_CACHE = {
    "BACKEND": "lowtide.config.cache.LocalCache",
    "LOCATION": DATA_DIR / "cache",
    "OPTIONS": {"MAX_ENTRIES": 2000},
}
# A separate cache, so that form submissions cannot evict the counters of rate limits.
_LOCAL_SUBMISSIONS = _LOCAL_CACHE | {
    "BACKEND": "lowtide.web.middleware.submissions.SweptCache",
    "LOCATION": DATA_DIR / "submissions",
}
_SHARED_CACHE = {
    "BACKEND": "lowtide.config.cache.SharedCache",
    "LOCATION": [BROKER_URL],
    "KEY_PREFIX": "lowtide",
    "OPTIONS": {"socket_connect_timeout": 1, "socket_timeout": 1},
}
CACHES = {
    "template_fragments": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "LOCATION": "fragments",
        "OPTIONS": {"MAX_ENTRIES": 2000},
    },
    "default": _SHARED_CACHE if env.str("REDIS_URL", "") else _LOCAL_CACHE,
    "local": _LOCAL_CACHE,
    "submissions": _SHARED_CACHE if env.str("REDIS_URL", "") else _LOCAL_SUBMISSIONS,
}

SMTP_CONFIGURED = env.str("EMAIL_URL", "").lower().startswith("smtp")
# With no EMAIL_URL, mail is dropped: Django's default would try port 25 of this machine.
_EMAIL = email_settings(env.str("EMAIL_URL", "") or "dummymail://")
globals().update(_EMAIL)
EMAIL_TIMEOUT = env.int("LOWTIDE_EMAIL_TIMEOUT", 30)
_EMAIL_DOMAIN = urlsplit(SITE_URL).hostname if PRODUCTION else "localhost"
DEFAULT_FROM_EMAIL = env.str("LOWTIDE_EMAIL_FROM", "") or f"Lowtide <lowtide@{_EMAIL_DOMAIN}>"

_APPS = [
    "accounts",
    "jobs",
    "fleet",
    "store",
    "imports",
    "findings",
    "reclaim",
    "reports",
    "changes",
    "api",
    "snapshots",
    "alerts",
    "totals",
    "incidents",
]
MIGRATION_MODULES = {app: f"lowtide.migrations.{app}" for app in _APPS}
INSTALLED_APPS = [
    *(f"lowtide.{app}" for app in _APPS),
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
MIDDLEWARE = [
    "lowtide.web.health.probes.answer_probes",
    "lowtide.web.middleware.edge.behind_proxies",
    "lowtide.web.middleware.edge.known_hosts",
    "lowtide.api.middleware.api_conventions",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "lowtide.web.middleware.double_submits.RunFormsOnce",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "lowtide.web.middleware.time_zone.viewer_time_zone",
    "lowtide.web.middleware.edge.limit_bodies",
    "lowtide.web.middleware.audit.audit_changes",
    "lowtide.web.middleware.outages.ExplainOutages",
]
ROOT_URLCONF = "lowtide.web.urls"
USE_I18N = False
TIME_ZONE = "UTC"

_FRONTEND = Path(str(files("lowtide.frontend")))
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_FRONTEND / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "lowtide.web.common.tags",
                "lowtide.web.changes.tags",
                "django.templatetags.static",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
STATIC_URL = "/static/"
STATICFILES_DIRS = [_FRONTEND / "static"]
WHITENOISE_USE_FINDERS = True
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "object-src": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["lowtide.accounts.adapters.Backend"]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "lowtide.accounts.adapters.AccountAdapter"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "none"  # No account gets a password but through a link: see people.py.
ACCOUNT_EMAIL_UNKNOWN_ACCOUNTS = False
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_LOGIN_ON_PASSWORD_RESET = True
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_RATE_LIMITS = {
    "login": "60/m/ip",
    "login_failed": "10/m/ip,5/5m/key",
    "reset_password": "10/m/ip,3/15m/key",
    "invite": "100/h/user",
}
SESSION_COOKIE_AGE = 7 * 24 * 3600
PASSWORD_RESET_TIMEOUT = 24 * 3600  # Also of the link that `serve` prints.
_VALIDATORS = "django.contrib.auth.password_validation"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"{_VALIDATORS}.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": f"{_VALIDATORS}.UserAttributeSimilarityValidator"},
    {"NAME": f"{_VALIDATORS}.CommonPasswordValidator"},
    {"NAME": f"{_VALIDATORS}.NumericPasswordValidator"},
]
SIGN_UP = env.bool("LOWTIDE_SIGN_UP", False)
PASSWORDS = env.bool("LOWTIDE_PASSWORDS", True)
SSO_DOMAINS = [domain.strip().lower() for domain in env.list("LOWTIDE_SSO_DOMAINS", default=[])]
SOCIALACCOUNT_ADAPTER = "lowtide.accounts.single_sign_on.SingleSignOnAdapter"
SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": single_sign_on.providers(env)}}

_JSON_LOGS = env.str("LOWTIDE_LOG_FORMAT", "json" if PRODUCTION else "plain").lower() == "json"
_PASSWORDS = [_DATABASE.get("PASSWORD"), _EMAIL.get("EMAIL_HOST_PASSWORD")]
_PASSWORDS += [one["secret"] for one in SOCIALACCOUNT_PROVIDERS["openid_connect"]["APPS"]]
_LOG_FORMATTER = {
    "()": f"lowtide.config.logs.{'Json' if _JSON_LOGS else 'Plain'}Formatter",
    "secrets": [SECRET_KEY, *SECRET_KEY_FALLBACKS, METRICS_TOKEN, *filter(None, _PASSWORDS)],
}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"redacting": _LOG_FORMATTER},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "lowtide": {"level": env.str("LOWTIDE_LOG_LEVEL", "WARNING").upper()},
        "lowtide.audit": {"level": "INFO" if PRODUCTION else "WARNING"},
        "azure.identity": {"level": "ERROR"},  # Its warnings repeat a source's own error.
        "gunicorn.error": {"handlers": [], "propagate": True},
    },
}
