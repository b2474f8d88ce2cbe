import pytest
from django.apps import apps

from lowtide.accounts.models import Owned
from lowtide.fleet.models import Alias, Source, Workload
from tests.support.stored import flat, write


def test_every_table_but_people_and_organizations_belongs_to_an_organization():
    models = [model for model in apps.get_models() if model.__module__.startswith("lowtide.")]
    assert {model.__name__ for model in models if not issubclass(model, Owned)} == {
        "User",
        "Organization",
    }
    assert not [model for model in models if issubclass(model, Owned) and hasattr(model, "objects")]


def test_the_same_workload_in_two_organizations_is_two(organization, other_organization):
    ours, theirs = write(organization, flat()), write(other_organization, flat())
    assert list(Workload.of(organization)) == [ours] != [theirs]


def test_a_row_cannot_refer_to_another_organizations(organization, other_organization):
    write(organization, flat())
    theirs, source = write(other_organization, flat()), Source.of(organization).get()
    with pytest.raises(ValueError, match="another organization"):
        Alias(organization=organization, source=source, workload=theirs, name="x").save()


def test_nor_can_it_by_id_whether_it_is_new_or_changed(organization, other_organization):
    write(organization, flat())
    theirs, alias = write(other_organization, flat()), Alias.of(organization).get()
    ids = {"organization_id": organization.pk, "source_id": alias.source_id}
    moved = Alias.of(organization).get()
    alias.workload_id, moved.organization_id = theirs.pk, other_organization.pk
    for row in (Alias(**ids, workload_id=theirs.pk, name="x"), alias, moved):
        with pytest.raises(ValueError, match="another organization"):
            row.save()


def test_the_check_costs_no_query_for_a_row_at_hand_or_a_stored_reference(
    organization, django_assert_num_queries
):
    workload, source = write(organization, flat()), Source.of(organization).get()
    stored = Alias.of(organization).get()
    for row in (Alias(organization=organization, source=source, workload=workload), stored):
        with django_assert_num_queries(1):
            row.save()
