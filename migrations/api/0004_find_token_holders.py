"""A token's author was only text: a member's address, or a phrase for the command line."""

from typing import Any

from django.db import migrations
from django.db.models import OuterRef, Subquery


def find_holders(apps: Any, _: Any) -> None:
    owners = apps.get_model("accounts", "Membership")._base_manager.filter(
        organization=OuterRef("organization"),
        user__email=OuterRef("author"),
        user__is_active=True,
        role="owner",
    )
    made_by_members = apps.get_model("api", "Token")._base_manager.filter(author__contains="@")
    made_by_members.update(personal=True, holder=Subquery(owners.values("pk")))


class Migration(migrations.Migration):
    dependencies = [("api", "0003_token_holders")]

    operations = [migrations.RunPython(find_holders, migrations.RunPython.noop)]
