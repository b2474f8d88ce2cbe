"""The fields of Kubernetes objects that Lowtide reads. The rest is dropped while parsing."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from lowtide.sources.container_spec import is_relevant_variable
from lowtide.sources.overrides import setting_named
from lowtide.units import parse_quantity, parse_time, quantity_bytes

MAX_AMOUNT = 2**50  # More than any node has. Kubernetes accepts sizes that no 64-bit sum survives.
REVISIONS = ("deployment.kubernetes.io/revision", "rollout.argoproj.io/revision")  # Annotations.


def _number(read: Callable[[str], int]) -> BeforeValidator:
    """Nonsense is read as unknown, so that one odd object cannot stop a cluster's collection."""

    def lenient(value: object) -> int | None:
        try:
            number = read(str(value))
        except ValueError:
            return None
        return number if 0 <= number <= MAX_AMOUNT else None

    return BeforeValidator(lenient)


# A container that never started is dated 1970.
Time = Annotated[int | None, _number(parse_time), AfterValidator(lambda time: time or None)]
Bytes = Annotated[int | None, _number(quantity_bytes)]
Microcores = Annotated[int | None, _number(lambda text: round(parse_quantity(text) * 10**6))]
Item = TypeVar("Item")
# Go writes an empty list as null unless the field is optional.
Items = Annotated[list[Item], BeforeValidator(lambda items: items or [])]


class KubernetesModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, hide_input_in_errors=True)


class Reference(KubernetesModel):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    controller: bool = False


class Metadata(KubernetesModel):
    namespace: str = ""
    name: str
    generation: int = 1
    creation_timestamp: Time = None
    deletion_timestamp: Time = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Reference] = []

    @field_validator("annotations")
    @classmethod
    def _drop_other_annotations(cls, said: dict[str, str]) -> dict[str, str]:
        return {name: said[name] for name in said if name in REVISIONS or setting_named(name)}

    @property
    def controller(self) -> Reference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Object(KubernetesModel):
    metadata: Metadata

    @property
    def id(self) -> tuple[str, str]:
        return self.metadata.namespace, self.metadata.name


class PageMetadata(KubernetesModel):
    next: str = Field("", alias="continue")


class Page(KubernetesModel, Generic[Item]):
    metadata: PageMetadata = PageMetadata.model_construct()
    items: list[Item] | None  # Not Items, which would turn even unread fields into objects.


class Quantities(KubernetesModel):
    memory: Bytes = None
    cpu: Microcores = None


class Resources(KubernetesModel):
    limits: Quantities = Quantities()
    requests: Quantities = Quantities()


class Variable(KubernetesModel):
    name: str
    value: str = ""
    value_from: Any = None


class Container(KubernetesModel):
    name: str
    image: str | None = None
    command: list[str] = []
    args: list[str] = []
    env: list[Variable] = []
    resources: Resources = Resources()
    restart_policy: str = ""
    has_liveness_probe: Annotated[bool, BeforeValidator(bool)] = Field(False, alias="livenessProbe")
    has_startup_probe: Annotated[bool, BeforeValidator(bool)] = Field(False, alias="startupProbe")

    @field_validator("env")
    @classmethod
    def _drop_other_variables(cls, env: list[Variable]) -> list[Variable]:
        return [variable for variable in env if is_relevant_variable(variable.name)]


class StateDetails(KubernetesModel):
    """A container's `running` or `terminated` state."""

    started_at: Time = None
    finished_at: Time = None
    exit_code: int = 0
    reason: str = ""


class State(KubernetesModel):
    running: StateDetails | None = None
    terminated: StateDetails | None = None


class ContainerStatus(KubernetesModel):
    name: str
    state: State = State()
    last_state: State = State()
    resources: Resources = Resources()


class Condition(KubernetesModel):
    type: str
    status: str
    last_transition_time: Time = None


class PodSpec(KubernetesModel):
    containers: list[Container]
    init_containers: list[Container] = []
    node_name: str | None = None
    resources: Resources = Resources()

    @property
    def lasting_containers(self) -> list[Container]:
        """The containers and native sidecars, without init containers that run once."""
        sidecars = [one for one in self.init_containers if one.restart_policy == "Always"]
        return self.containers + sidecars


class Named(KubernetesModel):
    name: str = ""


class OwnerSpec(KubernetesModel):
    """Any level of an owner's spec, on the way down to the names of its pod's containers."""

    spec: "OwnerSpec | None" = None
    job_template: "OwnerSpec | None" = None
    template: "OwnerSpec | None" = None
    containers: Items[Named] = []
    init_containers: Items[Named] = []

    @property
    def container_names(self) -> set[str]:
        if inner := self.spec or self.job_template or self.template:
            return inner.container_names
        return {one.name for one in self.containers + self.init_containers}


class Controller(Object):
    """A Deployment, CronJob or other object that has a pod template."""

    spec: OwnerSpec | None = None


class PodStatus(KubernetesModel):
    phase: str = ""
    reason: str = ""
    message: str = ""
    host_ip: str = Field("", alias="hostIP")
    start_time: Time = None
    conditions: list[Condition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(Object):
    spec: PodSpec
    status: PodStatus = PodStatus.model_construct()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def created_at(self) -> int:
        """The API server's clock and the node's can differ."""
        times = self.metadata.creation_timestamp, self.status.start_time
        return min(filter(None, times), default=0)

    def status_of(self, container: Container) -> ContainerStatus:
        statuses = self.status.container_statuses + self.status.init_container_statuses
        found = next((status for status in statuses if status.name == container.name), None)
        return found or ContainerStatus(name=container.name)


class ContainerUsage(KubernetesModel):
    name: str
    usage: Quantities = Quantities()


class PodMetrics(Object):
    timestamp: Time = None
    containers: Items[ContainerUsage] = []


class ClusterEvent(Object):
    involved_object: Reference
    message: str = ""
    first_timestamp: Time = None
    last_timestamp: Time = None


class MetricTarget(KubernetesModel):
    average_utilization: int | None = None
    average_value: Bytes = None


class ResourceMetric(KubernetesModel):
    name: str
    container: str = ""
    target: MetricTarget


class AutoscalerMetric(KubernetesModel):
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class AutoscalerSpec(KubernetesModel):
    scale_target_ref: Reference
    metrics: list[AutoscalerMetric] = []


class Autoscaler(Object):
    spec: AutoscalerSpec


class KubeletMemory(KubernetesModel):
    time: Time = None
    rss_bytes: Bytes = None


class KubeletContainer(KubernetesModel):
    name: str
    memory: KubeletMemory = KubeletMemory()


class KubeletPod(KubernetesModel):
    pod_ref: Reference
    containers: Items[KubeletContainer] = []


class KubeletSummary(KubernetesModel):
    pods: Items[KubeletPod]
