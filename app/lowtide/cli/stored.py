"""What the commands on stored data share.

Such a command imports models inside its function, after `organization_named` has started Django,
so that its --help and its usage errors need no database.
"""

import fcntl
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click
from rich.console import Console
from rich.progress import track

from lowtide.units import InputError, plural

if TYPE_CHECKING:
    from lowtide.accounts.models import Organization

LOCK_WAIT_SECONDS = 60

Item = TypeVar("Item")
org_option = click.option("--org", metavar="SLUG", help="The organization, if there are several.")


def start() -> None:
    from lowtide.config.outages import limit_lock_waits
    from lowtide.config.startup import start_django

    with _starting():
        start_django()
    limit_lock_waits(LOCK_WAIT_SECONDS)  # Not before: another process may be migrating.


def data_folder() -> Path:
    """The data folder, found without opening the database."""
    with _starting():
        from lowtide.config.settings import DATA_DIR

    return DATA_DIR


@contextmanager
def sole_use_of_data_folder(doing: str, way_out: str) -> Iterator[None]:
    """Lock the data folder. The kernel drops the lock however this process ends."""
    folder = data_folder()
    with (folder / "serve-lock").open("a+b", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise InputError(
                f"Lowtide is already running on the data folder {folder}{lock.read().decode()}."
                f" {way_out}"
            ) from None
        lock.truncate(0)
        with suppress(OSError):  # A full disk is better explained by what follows.
            lock.write(f", as process {os.getpid()} {doing}".encode())
        yield


@contextmanager
def _starting() -> Iterator[None]:
    """From here to the command's end, an outage gives a sentence and no traceback."""
    from django.core.exceptions import ImproperlyConfigured

    if context := click.get_current_context(silent=True):
        context.with_resource(_outages_explained())
    try:
        with _outages_explained():
            yield
    except (ImproperlyConfigured, OSError) as error:
        raise InputError(str(error)) from error


@contextmanager
def _outages_explained() -> Iterator[None]:
    from lowtide.config.outages import outage

    try:
        yield
    except (click.ClickException, InputError):
        raise
    except Exception as error:
        if reason := outage(error):
            raise click.ClickException(f"{reason} ({' '.join(str(error).split())})") from error
        raise


def organization_named(slug: str | None) -> "Organization":
    """The organization with this slug or, with none, the only one. The first is made on demand."""
    start()
    from lowtide.accounts.models import Organization

    if not slug and not Organization.objects.exists():
        Organization.objects.get_or_create(slug="default", defaults={"name": "Default"})
    every = Organization.objects.order_by("slug")
    found = every.filter(slug=slug) if slug else every
    if len(found) != 1:
        names = ", ".join(one.slug for one in every) or "there are none yet"
        raise InputError(f"Name an organization with --org: {names}.")
    return found[0]


def ensure_organization(slug: str) -> bool:
    """Create the organization if it is missing. Returns whether it was created."""
    from django.core.exceptions import ValidationError

    from lowtide.accounts.models import Organization

    try:
        Organization._meta.get_field("slug").clean(slug, None)
    except ValidationError as error:
        raise InputError(" ".join(error.messages)) from None
    new = {"slug": slug, "name": slug}
    return Organization.objects.get_or_create(slug__iexact=slug, defaults=new)[1]


def with_progress(items: Iterable[Item], total: int | None, description: str) -> Iterable[Item]:
    console = Console(stderr=True, markup=False)
    if console.is_terminal:
        return track(items, description, total, console=console, transient=True)
    console.print(f"{description}…")
    return items


def detect_all(organization: "Organization", workload_ids: Collection[int]) -> None:
    from lowtide.pipeline.handlers import detect_now

    if ids := set(workload_ids):
        description = f"Analyzing {plural(len(ids), 'workload')}"
        list(with_progress(detect_now(organization, ids), len(ids), description))
