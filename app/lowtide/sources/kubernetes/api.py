"""Paged lists from the API server, and what its refusals mean."""

import time
from typing import NamedTuple, TypeVar

import httpx
from pydantic import ValidationError

from lowtide.sources.base import SourceError
from lowtide.sources.http import retry_after
from lowtide.sources.kubernetes.kubeconfig import Cluster
from lowtide.sources.kubernetes.objects import Object, Page
from lowtide.units import GIB, MINUTE

PAGE_SIZE = 500  # As kubectl asks.
MAX_OBJECTS = 200_000  # Kubernetes supports 150,000 pods in a cluster.
MAX_POLL_BYTES = 2 * GIB  # That many pods, at 10 KiB each.
MAX_POLL_SECONDS = 5 * MINUTE  # After this, the first page's token may have expired anyway.
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

Listed = TypeVar("Listed", bound=Object)


class Resource(NamedTuple):
    group: str
    version: str
    plural: str
    field_selector: str = ""

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}".rstrip(".")

    def path(self, namespace: str) -> str:
        root = f"/apis/{self.group}" if self.group else "/api"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}/{self.version}{scope}/{self.plural}"


PODS = Resource("", "v1", "pods")
NAMESPACES = Resource("", "v1", "namespaces")
KILLING_EVENTS = Resource("", "v1", "events", "reason=Killing,involvedObject.kind=Pod")
POD_METRICS = Resource("metrics.k8s.io", "v1beta1", "pods")
REPLICA_SETS = Resource("apps", "v1", "replicasets")
JOBS = Resource("batch", "v1", "jobs")
AUTOSCALERS = Resource("autoscaling", "v2", "horizontalpodautoscalers")
WORKLOADS = {  # By kind. They are listed for their annotations and pod templates.
    "Deployment": Resource("apps", "v1", "deployments"),
    "StatefulSet": Resource("apps", "v1", "statefulsets"),
    "DaemonSet": Resource("apps", "v1", "daemonsets"),
    "CronJob": Resource("batch", "v1", "cronjobs"),
    "Rollout": Resource("argoproj.io", "v1alpha1", "rollouts"),
}


class NotOfferedError(SourceError):
    """The role does not allow this list, or the cluster does not have it."""


class Api:
    """The API server, for the length of one poll."""

    def __init__(self, client: httpx.Client, cluster: Cluster) -> None:
        self._client = client
        self._cluster = cluster
        self._deadline = time.monotonic() + MAX_POLL_SECONDS
        self._bytes_read = 0

    def list(self, resource: Resource, model: type[Listed], namespace: str) -> list[Listed]:
        """Every object in a namespace, or in all if it is empty."""
        found: list[Listed] = []
        token, started_over = "", False
        while True:
            self._check_limits(resource, len(found))
            response = self._get(resource, namespace, token, metadata_only=model is Object)
            if response.status_code == httpx.codes.GONE and not started_over:  # The token expired.
                found, token, started_over = [], "", True
                continue
            if not response.is_success:
                raise _refusal(response, resource, namespace)
            page = _parse(response, resource, model)
            found += page.items or []
            if not page.metadata.next:
                return found
            if page.metadata.next == token:
                message = f"The list of {resource} repeats a page. Check any proxy in between."
                raise SourceError(message, retry=True)
            token = page.metadata.next

    def _get(
        self, resource: Resource, namespace: str, token: str, *, metadata_only: bool
    ) -> httpx.Response:
        query = {
            "limit": str(PAGE_SIZE),
            "continue": token,
            "fieldSelector": resource.field_selector,
        }
        response = self._client.get(
            self._cluster.server.rstrip("/") + resource.path(namespace),
            params={name: value for name, value in query.items() if value},
            headers={"Accept": METADATA_ONLY if metadata_only else "application/json"},
            extensions={"sni_hostname": self._cluster.tls_server_name or None},
        )
        self._bytes_read += len(response.content)
        return response

    def _check_limits(self, resource: Resource, count: int) -> None:
        too_large = count > MAX_OBJECTS or self._bytes_read > MAX_POLL_BYTES
        if too_large or time.monotonic() > self._deadline:
            raise SourceError(
                f"The cluster is too {'large' if too_large else 'slow'} for one poll, which "
                f"stopped at {resource}. Split it into sources by namespace.",
                retry=not too_large,
            )


def _parse(response: httpx.Response, resource: Resource, model: type[Listed]) -> Page[Listed]:
    try:
        return Page[model].model_validate_json(response.content)  # type: ignore[valid-type]
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))[:100] or "its JSON"
        raise SourceError(
            f"The reply is not a list of {resource}: {field} is missing or wrong. Check that the "
            "URL is the API server's.",
            retry=True,
        ) from None


def _refusal(response: httpx.Response, resource: Resource, namespace: str) -> SourceError:
    status = response.status_code
    if status == httpx.codes.UNAUTHORIZED:
        message = (
            "The cluster rejected the credentials. Replace the token if it has expired. On EKS, "
            "check the access key, the cluster's name and its access entries."
        )
        return SourceError(message, retry=False)
    if status == httpx.codes.FORBIDDEN:
        where = f"in {namespace}" if namespace else "across the cluster"
        message = f"The role may not list {resource} {where}. Apply deploy/kubernetes/rbac.yaml."
        return NotOfferedError(message, retry=False)
    if status == httpx.codes.NOT_FOUND:
        fix = "Install metrics-server." if resource is POD_METRICS else "Check the URL."
        return NotOfferedError(f"The cluster does not serve {resource}. {fix}", retry=False)
    if status == httpx.codes.TOO_MANY_REQUESTS:
        message = "The API server is limiting requests. Lowtide will ask again."
    else:
        suspect = "metrics-server" if resource is POD_METRICS else "the API server"
        message = f"Listing {resource} failed with HTTP {status}. Check that {suspect} is healthy."
    return SourceError(message, retry=True, retry_after=retry_after(response))
