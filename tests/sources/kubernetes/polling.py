from lowtide.sources.base import Access, CollectedBatch, SourceError
from lowtide.sources.kubernetes.collector import KubernetesCollector
from lowtide.sources.kubernetes.options import KubernetesOptions

TENANT = Access(private_addresses=True)  # The servers in these tests are on loopback.
OPERATOR = Access(operator=True, private_addresses=True)


def attempt(access=TENANT, **options):
    """All that one poll yields, and the error that ends it."""
    whole = CollectedBatch()
    try:
        for batch in KubernetesCollector("prod", KubernetesOptions(**options), access).collect(
            0, 1
        ):
            whole.histories += batch.histories
            whole.warnings += batch.warnings
    except SourceError as error:
        return whole, error
    return whole, None


def poll(cluster, namespace, /, **options):
    whole, error = attempt(**cluster.options(**options))
    assert error is None
    assert whole.warnings == []
    return [history for history in whole.histories if history.key.namespace == namespace]


def samples(history):
    return {(one.metric, int(one.times[0]), int(one.values[0])) for one in history.series}
