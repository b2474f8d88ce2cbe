from lowtide.fleet.models import SourceKind, Workload
from lowtide.ingest.intake import source_named
from lowtide.ingest.polling import store
from lowtide.types import ContainerRole, Profile, WorkloadKey
from tests.support.stored import analyzed, flat, write

KUBERNETES = {"kind": SourceKind.KUBERNETES, "name": "api-server"}


def keyed(history, **key):
    history.key = history.key._replace(**key)
    return history


def poll_azure(organization, source, **namespaces):
    """Polls an app of one group and name in each subscription. Returns who holds each key."""
    histories = [flat(hours=1, profile=Profile(subscription=one)) for one in namespaces]
    for history, namespace in zip(histories, namespaces.values(), strict=True):
        history.key = WorkloadKey("shop", namespace, "ContainerApp", "web")
    store(source_named(organization, SourceKind.AZURE, source), histories, backfill=False)
    return {one.namespace: one.profile.get("subscription") for one in Workload.of(organization)}


def test_an_app_of_the_same_group_and_name_in_another_subscription_is_kept_apart(organization):
    as_released = keyed(flat(hours=1), scope="shop", namespace="", kind="ContainerApp")
    write(organization, keyed(as_released, name="web", container=""), SourceKind.AZURE, "a")
    assert poll_azure(organization, "a", prod="") == {"": "prod"}
    for _ in range(2):
        assert poll_azure(organization, "b", test="") == {"": "prod", "test": "test"}
    assert poll_azure(organization, "again", prod="") == {"": "prod", "test": "test"}


def test_an_app_keeps_its_workload_when_an_older_namesake_appears_or_it_is_left_alone(organization):
    poll_azure(organization, "a", prod="")
    assert poll_azure(organization, "a", test="", prod="prod") == {"": "prod", "test": "test"}
    assert poll_azure(organization, "a", test="") == {"": "prod", "test": "test"}


def test_one_shared_pod_shows_that_two_names_are_one_cluster(organization):
    analyzed(organization, flat(hours=1))
    nightly = analyzed(organization, keyed(flat("nightly", hours=1), kind="CronJob"))
    write(organization, keyed(flat(hours=1), scope="aks"), **KUBERNETES)
    next_run = keyed(flat("nightly", hours=1, replica="next"), scope="aks", kind="CronJob")
    assert write(organization, next_run, **KUBERNETES) == nightly
    new = write(organization, keyed(flat("new", hours=1), scope="aks"), **KUBERNETES)
    assert new == write(organization, flat("new", hours=1))
    elsewhere = keyed(flat(hours=1, replica="other"), scope="staging")
    assert write(organization, elsewhere, SourceKind.KUBERNETES, "staging").scope == "staging"


def test_prometheus_does_not_undo_that_the_cluster_showed_a_sidecar_to_be_injected(organization):
    write(organization, flat(hours=1, profile=Profile(role=ContainerRole.INJECTED)), **KUBERNETES)
    guess = flat(hours=1, profile=Profile(role=ContainerRole.ORDINARY))
    assert write(organization, guess).profile["role"] == ContainerRole.INJECTED
