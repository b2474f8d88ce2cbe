"""`lowtide user`: accounts, for the operator."""

import json
from typing import TYPE_CHECKING

import click

from lowtide.cli.stored import ensure_organization, org_option, organization_named, start
from lowtide.units import InputError, plural

if TYPE_CHECKING:
    from lowtide.accounts.models import User


@click.group()
def command() -> None:
    """Add, list and disable people."""


@command.command()
@click.argument("email")
@org_option
@click.option(
    "--role",
    type=click.Choice(["owner", "editor", "viewer"], case_sensitive=False),
    help="By default a member keeps theirs, the first is an owner, and others are viewers.",
)
def add(email: str, org: str | None, role: str | None) -> None:
    """Make EMAIL a member, and print a link that sets their password once.

    The organization is made if need be. Run it again for a forgotten password.
    """
    start()
    from django.conf import settings
    from django.core.exceptions import ValidationError
    from django.db import transaction

    from lowtide.accounts import audit
    from lowtide.accounts.links import password_link
    from lowtide.accounts.members import set_role
    from lowtide.accounts.models import Membership, User
    from lowtide.accounts.people import account_for, hand_to_holder

    try:
        email = User._meta.get_field("email").clean(email.strip(), None)
    except ValidationError as error:
        raise InputError(" ".join(error.messages)) from None
    with transaction.atomic():
        if org and ensure_organization(org):
            click.echo(f"Made the organization {org}.", err=True)
        organization, user = organization_named(org), account_for(email)
        roles = dict(Membership.of(organization).values_list("user", "role"))
        role = role or roles.get(user.pk) or ("viewer" if roles else "owner")
        held = _tokens_held(user)
        set_role(organization, user, role)
        if hand_to_holder(user):
            click.echo("Their password came from a copied invitation, and is dropped.", err=True)
        User.objects.filter(pk=user.pk).update(is_active=True)
        audit.record(organization, audit.OPERATOR, f"Gave {user.email} the {role} role")
    click.echo(f"{user.email} has the {role} role in {organization.slug}.", err=True)
    _report_stopped(held - _tokens_held(user))
    if settings.PASSWORDS:
        click.echo("This link sets their password once, within a day:", err=True)
    click.echo(password_link(user) if settings.PASSWORDS else settings.SITE_URL)


@command.command("list")
def list_() -> None:
    """Print every account with its roles, as JSON."""
    start()
    from lowtide.accounts.models import User
    from lowtide.units import iso, to_time

    users = [
        {
            "email": user.email,
            "disabled": not user.is_active,
            "last_sign_in": iso(to_time(user.last_login)) if user.last_login else None,
            "roles": {one.organization.slug: one.role for one in user.memberships.all()},
        }
        for user in User.objects.order_by("email").prefetch_related("memberships__organization")
    ]
    click.echo(json.dumps({"users": users}, indent=2))


@command.command()
@click.argument("email")
def disable(email: str) -> None:
    """End EMAIL's sessions and API tokens, and refuse their sign-ins until the next `add`."""
    start()
    from lowtide.accounts import audit
    from lowtide.accounts.members import end_grants
    from lowtide.accounts.models import User

    if not (user := User.objects.filter(email=email.strip().lower()).first()):
        raise InputError(f"{email} has no account.")
    held = _tokens_held(user)
    user.is_active = False
    user.set_unusable_password()  # Otherwise enabling the account would revive its sessions.
    user.save()
    for membership in user.memberships.all():
        end_grants(membership)
        audit.record(membership.organization, audit.OPERATOR, f"Disabled {user.email}")
    click.echo(f"{user.email} is disabled.", err=True)
    _report_stopped(held)


def _tokens_held(user: "User") -> int:
    return user.memberships.filter(tokens__isnull=False).count()


def _report_stopped(count: int) -> None:
    if count:
        stopped = f"That stopped {plural(count, 'API token')} of theirs"
        click.echo(f"{stopped}, which an owner can keep under Settings → API tokens.", err=True)
