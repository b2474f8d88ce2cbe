"""A workload's advice, with what a patch must know of where the workload is declared."""

from dataclasses import dataclass

from lowtide.analysis.advice.model import Advice, Setting, SettingChange
from lowtide.patches.wording import flag_steps
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.sources.sidecars import INJECTORS, Injector
from lowtide.types import ContainerRole, WorkloadKey
from lowtide.units import format_quantity

_TEMPLATE = ("spec", "template")
# Each kind's API version, and the way to its pod template. A Job's cannot be changed.
KINDS = {
    "Deployment": ("apps/v1", _TEMPLATE),
    "StatefulSet": ("apps/v1", _TEMPLATE),
    "DaemonSet": ("apps/v1", _TEMPLATE),
    "ReplicaSet": ("apps/v1", _TEMPLATE),
    "CronJob": ("batch/v1", ("spec", "jobTemplate", *_TEMPLATE)),
    "Rollout": ("argoproj.io/v1alpha1", _TEMPLATE),
}
SECTIONS = {Setting.REQUEST: "requests", Setting.LIMIT: "limits"}


@dataclass(frozen=True, slots=True)
class Target:
    key: WorkloadKey
    advice: Advice
    role: ContainerRole | None = None  # Files and pushed samples do not say.
    environment: str = ""
    url: str = ""  # The workload's page.
    subscription: str | None = None
    containers: tuple[str, ...] = ()  # A Container App's containers, which are sized together.

    @property
    def changes(self) -> list[SettingChange]:
        """The changes to the memory request and limit."""
        return [change for change in self.advice.changes if change.setting in SECTIONS]

    @property
    def has_changes(self) -> bool:
        return bool(self.changes or self.advice.heap_flags)

    @property
    def variables(self) -> dict[str, str]:
        """The advised environment variables whose whole value is the heap's size."""
        whole = (flag for flag in self.advice.heap_flags if flag.is_whole_value)
        return {x.variable: x.after for x in whole if x.variable and x.variable != COMMAND_LINE}

    @property
    def needs_flags_by_hand(self) -> bool:
        """The other words beside a flag may be secrets and are not kept, so no patch can set it."""
        flags = self.advice.heap_flags
        return len(flags) > len(self.variables) or bool(flags and self.injector)

    @property
    def resources(self) -> dict[str, dict[str, str]]:
        return {SECTIONS[x.setting]: {"memory": format_quantity(x.after)} for x in self.changes}

    @property
    def injector(self) -> Injector | None:
        if self.role is ContainerRole.INJECTED:
            return INJECTORS.get(self.key.container, Injector())
        return None if self.role else INJECTORS.get(self.key.container)

    @property
    def annotations(self) -> dict[str, str]:
        """The pod annotations that size an injected sidecar."""
        names = {x.setting: getattr(self.injector, x.setting, "") for x in self.changes}
        return {
            names[x.setting]: format_quantity(x.after) for x in self.changes if names[x.setting]
        }

    @property
    def list_name(self) -> str:
        return "initContainers" if self.role is ContainerRole.NATIVE_SIDECAR else "containers"

    @property
    def is_patchable(self) -> bool:
        if self.injector and (self.injector.caution or not self.annotations):
            return False
        is_known = self.key.kind in KINDS and bool(self.key.container)
        return is_known and self.has_changes and not self.needs_flags_by_hand

    @property
    def marker(self) -> str:
        return "/".join((self.key.scope, self.key.namespace, self.key.name, self.key.container))

    @property
    def by_hand(self) -> str:
        """The values that change, for where no patch can be made."""
        flags = "".join(f"; {step}" for step in flag_steps(self.advice))
        if self.injector and self.annotations:
            values = ", ".join(f"{name}: {size}" for name, size in self.annotations.items())
            return f"the pod annotation {values}{flags}. {self.injector.caution}".strip()
        values = ", ".join(self.sizes_in_words) or "the same sizes"
        return f"{values}, in its injector's settings{flags}" if self.injector else values + flags

    @property
    def sizes_in_words(self) -> list[str]:
        return [
            f"cpu {x.after / 1000:g}"
            if x.setting is Setting.CPU
            else f"memory {x.setting} {format_quantity(x.after)}"
            for x in self.advice.changes
            if x.setting is not Setting.HEAP
        ]
