"""Deletes an organization and all that it owns, in bounded memory and short transactions."""

from graphlib import TopologicalSorter

from django.apps import apps
from django.db.models import QuerySet

from lowtide.accounts.models import Membership, Organization, Owned

ROWS_AT_ONCE = 500
WORKLOADS_AT_ONCE = 5  # Each takes up to 400 days of samples with it.


def delete_organization(organization: Organization) -> None:
    """Call outside a transaction.

    Members go last, so an owner can retry an interrupted deletion.
    """
    sources, workloads = (apps.get_model("fleet", name) for name in ("Source", "Workload"))
    # First, so that nothing is collected or pushed meanwhile.
    sources.of(organization).update(deleted=True, encrypted_options="")
    apps.get_model("api", "Token").of(organization).delete()
    # The big tables are indexed by workload alone, so they go by its cascade.
    delete_in_batches(workloads.of(organization), WORKLOADS_AT_ONCE)
    for model in _dependents_first():
        if model is not Membership:
            delete_in_batches(model.of(organization))
    organization.delete()


def delete_in_batches(rows: QuerySet[Owned], size: int = ROWS_AT_ONCE) -> None:
    while batch := list(rows.values_list("pk", flat=True)[:size]):
        rows.filter(pk__in=batch).delete()


def _dependents_first() -> list[type[Owned]]:
    owned = [model for model in apps.get_models() if issubclass(model, Owned)]
    dependents = {
        model: [
            other
            for other in owned
            if other is not model and any(f.related_model is model for f in other._meta.fields)
        ]
        for model in owned
    }
    return list(TopologicalSorter(dependents).static_order())
