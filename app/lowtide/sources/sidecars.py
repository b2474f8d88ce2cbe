"""Containers that an admission webhook adds to a pod, and so are in no manifest."""

import re
from typing import NamedTuple

from lowtide.types import ContainerRole, WorkloadKey


class Injector(NamedTuple):
    """The pod annotations that size its container, where it has any."""

    request: str = ""
    limit: str = ""
    caution: str = ""  # Why a person must review the annotations before they are added.


INJECTORS = {  # By the name of the container.
    "istio-proxy": Injector(
        "sidecar.istio.io/proxyMemory",
        "sidecar.istio.io/proxyMemoryLimit",
        "Istio drops all of its default resources once one annotation is set, so set "
        "proxyCPU, proxyCPULimit, proxyMemory and proxyMemoryLimit together.",
    ),
    "linkerd-proxy": Injector(
        "config.linkerd.io/proxy-memory-request", "config.linkerd.io/proxy-memory-limit"
    ),
    "daprd": Injector("dapr.io/sidecar-memory-request", "dapr.io/sidecar-memory-limit"),
    "vault-agent": Injector(
        "vault.hashicorp.com/agent-requests-mem", "vault.hashicorp.com/agent-limits-mem"
    ),
    **dict.fromkeys(
        ("consul-dataplane", "envoy-sidecar", "kuma-sidecar", "otc-container", "azwi-proxy"),
        Injector(),
    ),
    "gke-gcsfuse-sidecar": Injector(),
}


def container_role(
    key: WorkloadKey, *, is_init: bool, is_alone: bool, is_added: bool = False
) -> ContainerRole:
    """`is_added` says that the owner's pod template is known, and lacks the container."""
    # An Istio gateway is a proxy alone in its pod, and is in the manifest.
    is_gateway = is_alone and re.search("gateway|istio", key.name)
    if is_added or (key.container in INJECTORS and not is_gateway):
        return ContainerRole.INJECTED
    return ContainerRole.NATIVE_SIDECAR if is_init else ContainerRole.ORDINARY
