"""The fields of Kubernetes objects that Lowtide reads. The rest is dropped while parsing."""

from collections.abc import Callable
from typing import Annotated, Any, Generic, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from lowtide.sources.container_spec import matters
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


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, hide_input_in_errors=True)


class Reference(Model):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    controller: bool = False


class Metadata(Model):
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


class Object(Model):
    metadata: Metadata

    @property
    def id(self) -> tuple[str, str]:
        return self.metadata.namespace, self.metadata.name


class PageMetadata(Model):
    next: str = Field("", alias="continue")


class Page(Model, Generic[Item]):
    metadata: PageMetadata = PageMetadata.model_construct()
    items: list[Item] | None  # Not Items, which would turn even unread fields into objects.


class Quantities(Model):
    memory: Bytes = None
    cpu: Microcores = None


class Resources(Model):
    limits: Quantities = Quantities()
    requests: Quantities = Quantities()


class Variable(Model):
    name: str
    value: str = ""
    value_from: Any = None


class Container(Model):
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
        return [variable for variable in env if matters(variable.name)]


class Life(Model):
    """A container's `running` or `terminated` state."""

    started_at: Time = None
    finished_at: Time = None
    exit_code: int = 0
    reason: str = ""


class State(Model):
    running: Life | None = None
    terminated: Life | None = None


class ContainerStatus(Model):
    name: str
    state: State = State()
    last_state: State = State()
    resources: Resources = Resources()


class Condition(Model):
    type: str
    status: str
    last_transition_time: Time = None


class PodSpec(Model):
    containers: list[Container]
    init_containers: list[Container] = []
    node_name: str | None = None
    resources: Resources = Resources()

    @property
    def lasting_containers(self) -> list[Container]:
        """With native sidecars, and without init containers that run once."""
        sidecars = [one for one in self.init_containers if one.restart_policy == "Always"]
        return self.containers + sidecars


class PodStatus(Model):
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


class ContainerUsage(Model):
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


class Target(Model):
    average_utilization: int | None = None
    average_value: Bytes = None


class ResourceMetric(Model):
    name: str
    container: str = ""
    target: Target


class AutoscalerMetric(Model):
    resource: ResourceMetric | None = None
    container_resource: ResourceMetric | None = None


class AutoscalerSpec(Model):
    scale_target_ref: Reference
    metrics: list[AutoscalerMetric] = []


class Autoscaler(Object):
    spec: AutoscalerSpec


class KubeletMemory(Model):
    time: Time = None
    rss_bytes: Bytes = None


class KubeletContainer(Model):
    name: str
    memory: KubeletMemory = KubeletMemory()


class KubeletPod(Model):
    pod_ref: Reference
    containers: Items[KubeletContainer] = []


class KubeletSummary(Model):
    pods: Items[KubeletPod]
