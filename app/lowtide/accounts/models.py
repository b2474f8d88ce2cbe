"""People, organizations, and the base of every row that an organization owns."""

from collections.abc import Collection
from functools import cache
from typing import Any, ClassVar, Self

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

from lowtide.units import InputError


class User(AbstractBaseUser):
    email = models.EmailField(unique=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    USERNAME_FIELD = "email"

    objects: ClassVar[BaseUserManager[Self]] = BaseUserManager()


class Organization(models.Model):
    name = models.CharField(max_length=100)
    slug = models.SlugField(unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Owned(models.Model):
    """A row that belongs to one organization.

    There is no `objects`: rows are reached with `Model.of(organization)`. `unscoped` is for the
    scheduler and for looking up a secret that names its organization.

    `save()` refuses a reference to another organization's row. `bulk_create`, `update` and SQL
    do not: give them only ids that came from `of`.
    """

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")

    unscoped: ClassVar[models.Manager[Self]] = models.Manager()

    _stored_references: Collection[tuple[str, Any, Any]] = ()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        self._check_references()
        super().save(*args, **kwargs)
        self._stored_references = self._references()

    @classmethod
    def from_db(cls, *args: Any, **kwargs: Any) -> Self:
        row = super().from_db(*args, **kwargs)
        row._stored_references = row._references()
        return row

    @classmethod
    def of(cls, organization: Organization | int) -> models.QuerySet[Self]:
        return cls.unscoped.filter(organization=organization)

    def _references(self) -> list[tuple[str, Any, Any]]:
        """List (column, id, organization) for each foreign key.

        `vars` avoids loading deferred fields.
        """
        values = vars(self)
        organization_id = values.get("organization_id")
        return [(name, values.get(name), organization_id) for name in _foreign_keys(type(self))]

    def _check_references(self) -> None:
        """Refuse references to another organization's rows. Only new, unloaded ids cost a query."""
        for reference in self._references():
            column, pk, _ = reference
            field = _foreign_keys(type(self))[column]
            if related := field.get_cached_value(self, None):
                is_foreign = related.organization_id != self.organization_id
            elif pk is None or reference in self._stored_references:
                continue
            else:
                row = field.related_model.unscoped.filter(pk=pk)
                is_foreign = row.exclude(organization=self.organization_id).exists()
            if is_foreign:
                raise ValueError(f"{self!r} refers to a row of another organization.")


@cache
def _foreign_keys(model: type) -> dict[str, Any]:
    """Return the model's foreign keys to other owned models, by column."""
    fields = model._meta.concrete_fields  # type: ignore[attr-defined]
    return {
        one.attname: one
        for one in fields
        if one.related_model and issubclass(one.related_model, Owned)
    }


class Configurable(Owned):
    """A row that the configuration file may hold. While it does, the pages cannot change it."""

    managed = models.BooleanField(default=False, db_default=False)

    class Meta:
        abstract = True

    def refuse_if_managed(self) -> None:
        """Refuse an edit that the next `lowtide config apply` would silently undo."""
        if self.managed:
            raise InputError(f"The configuration file manages {self}. Change it there.")


class Role(models.TextChoices):
    """Each role can do all that the ones before it can."""

    VIEWER = "viewer"
    EDITOR = "editor"
    OWNER = "owner"


class Membership(Owned):
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)
    # The digest of the invitation that they accepted, so its link still leads to the organization.
    invitation_digest = models.CharField(max_length=64, blank=True, db_default="", db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint("organization", "user", name="one_membership")]

    def allows(self, role: Role) -> bool:
        return Role.values.index(self.role) >= Role.values.index(role)

    @property
    def can_edit(self) -> bool:
        return self.allows(Role.EDITOR)

    @property
    def is_owner(self) -> bool:
        return self.allows(Role.OWNER)


class Invitation(Owned):
    email = models.EmailField()
    role = models.CharField(max_length=10, choices=Role)
    token_digest = models.CharField(max_length=64, unique=True)
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="+")
    # Only the mailbox saw the link, so whoever opens it has shown that the address is theirs.
    emailed = models.BooleanField(default=False)
    expires_at = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint("organization", "email", name="one_invitation")]


class AuditEntry(Owned):
    """The actor is text, so that it outlives the account or the token."""

    at = models.BigIntegerField()
    actor = models.CharField(max_length=300)
    text = models.TextField()
    path = models.TextField(blank=True)
    address = models.CharField(max_length=45, blank=True)
    times = models.IntegerField(default=1)

    class Meta:
        indexes = [models.Index(fields=["organization", "at"], name="audit_by_time")]
