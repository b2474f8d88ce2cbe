"""Organizations and who belongs to them. None is ever left without an owner."""

import secrets

from django.conf import settings
from django.db import transaction
from django.utils.text import slugify

from lowtide.accounts.audit import record
from lowtide.accounts.links import LOCAL_OWNER
from lowtide.accounts.models import Invitation, Membership, Organization, Role, User
from lowtide.units import InputError

MAX_OWNED = 100  # Organizations that one person can make, each with its own quota of workloads.


@transaction.atomic
def create_organization(name: str, owner: User) -> Organization:
    if owner.memberships.filter(role=Role.OWNER).count() >= MAX_OWNED:
        raise InputError(f"One person can own {MAX_OWNED} organizations.")
    stem = slug = slugify(name)[:40].strip("-_") or "organization"
    while True:
        organization, made = Organization.objects.get_or_create(slug=slug, defaults={"name": name})
        if made:
            set_role(organization, owner, Role.OWNER)
            return organization
        slug = f"{stem}-{secrets.token_hex(2)}"


@transaction.atomic
def set_role(organization: Organization, user: User, role: str) -> None:
    if role != Role.OWNER:
        _step_down(organization, user)
    Membership.of(organization).update_or_create(
        organization=organization, user=user, defaults={"role": role}
    )


@transaction.atomic
def remove_member(organization: Organization, user: User) -> None:
    _step_down(organization, user)
    Membership.of(organization).filter(user=user).delete()


def _step_down(organization: Organization, user: User) -> None:
    # Locked, or two owners who leave at once would each count on the other.
    Organization.objects.select_for_update(no_key=True).get(pk=organization.pk)
    owners = Membership.of(organization).filter(role=Role.OWNER, user__is_active=True)
    if settings.PRODUCTION:
        owners = owners.exclude(user__email=LOCAL_OWNER)
    if list(owners.values_list("user", flat=True)) == [user.pk]:
        raise InputError(
            f"{user.email} is the last owner of {organization}. Make another owner first."
        )
    for membership in Membership.of(organization).filter(user=user):
        end_grants(membership)


def end_grants(membership: Membership) -> None:
    """Stop an owner's API tokens and invitations, since either is a way back in."""
    organization, user = membership.organization, membership.user
    Invitation.of(organization).filter(invited_by=user).delete()
    for token in membership.tokens.all():
        record(organization, "Lowtide", f"Stopped the API token “{token}” of {user.email}")
    membership.tokens.update(holder=None)
