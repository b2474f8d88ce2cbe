"""The cache, which holds the counters of rate limits and is shared by all processes."""

import fcntl
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.filebased import FileBasedCache
from django.core.cache.backends.redis import RedisCache
from redis import RedisError

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5  # Without a pause, each request would wait for a dead Redis several times.


class LocalCache(FileBasedCache):
    """Files on this machine. Django's own `add` and `incr` race between processes."""

    def add(self, *args: Any, **kwargs: Any) -> bool:
        with _locked():
            return super().add(*args, **kwargs)

    def incr(self, *args: Any, **kwargs: Any) -> int:
        with _locked():
            return super().incr(*args, **kwargs)


@contextmanager
def _locked() -> Iterator[None]:
    with (settings.DATA_DIR / "cache-lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _or_local(name: str) -> Callable[..., Any]:
    def call(cache: "SharedCache", *args: Any, **kwargs: Any) -> Any:
        if time.monotonic() >= cache.retry_at:
            try:
                return getattr(RedisCache, name)(cache, *args, **kwargs)
            except RedisError as error:
                cache.retry_at = time.monotonic() + RETRY_SECONDS
                logger.warning("Rate limits count on this machine alone. Redis says: %s", error)
        return getattr(caches["local"], name)(*args, **kwargs)

    return call


class SharedCache(RedisCache):
    """Redis, falling back to the local cache while Redis is down, so that rate limits hold."""

    retry_at = 0.0

    add = _or_local("add")
    get = _or_local("get")
    set = _or_local("set")
    incr = _or_local("incr")
    touch = _or_local("touch")
    delete = _or_local("delete")
    has_key = _or_local("has_key")
    get_many = _or_local("get_many")
    set_many = _or_local("set_many")
    delete_many = _or_local("delete_many")
