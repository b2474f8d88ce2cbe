import pytest

from lowtide.patches.target import Target
from lowtide.types import ContainerRole
from tests.sources.kubernetes.polling import poll
from tests.support.kubernetes import container
from tests.support.patches import cut


@pytest.mark.parametrize("kind", ["StatefulSet", "CronJob"])
def test_a_container_that_the_template_lacks_is_injected_and_not_patched(cluster, namespace, kind):
    own = [container(), container("exporter")]
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": own}}
    if kind == "CronJob":
        template["spec"]["restartPolicy"] = "Never"
        spec = {"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}
    else:
        spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    cluster.add("batch/v1" if kind == "CronJob" else "apps/v1", kind, namespace, "db", spec=spec)
    owner = "Job/db-29000000" if kind == "CronJob" else "StatefulSet/db"
    cluster.add_pod(namespace, "db-0", *own, container("acme-mesh"), owner=owner)
    histories = poll(cluster, namespace, namespaces=namespace)
    targets = [Target(one.key, cut("db").advice, one.profile.role) for one in histories]
    assert {one.key.container: (one.role, one.is_patchable) for one in targets} == {
        "app": (ContainerRole.ORDINARY, True),
        "exporter": (ContainerRole.ORDINARY, True),
        "acme-mesh": (ContainerRole.INJECTED, False),
    }
