import tracemalloc

from lowtide.accounts.deletion import delete_organization
from lowtide.accounts.models import Organization
from lowtide.fleet.models import Annotation
from tests.support.populated import owned_models, populate


def rows_of(organization_id):
    """In order, since PostgreSQL's own changes once it has analyzed a table."""
    return {one: list(one.of(organization_id).order_by("pk").values()) for one in owned_models()}


def test_every_row_goes_and_no_other_organizations(organization, other_organization):
    populate(organization)
    populate(other_organization)
    gone, others = organization.pk, rows_of(other_organization.pk)
    assert all(rows_of(gone).values())
    delete_organization(organization)
    assert not any(rows_of(gone).values())
    assert not Organization.objects.filter(pk=gone).exists()
    assert rows_of(other_organization.pk) == others


def test_memory_does_not_grow_with_the_organization(organization, other_organization):
    def peak_bytes(organization, annotations):
        Annotation.of(organization).bulk_create(
            Annotation(organization=organization, start=0, text="x" * 2000)
            for _ in range(annotations)
        )
        tracemalloc.start()
        try:
            delete_organization(organization)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(organization, 4000) < 2 * peak_bytes(other_organization, 500)
