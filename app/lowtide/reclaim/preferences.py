"""An organization's prices, policy and exclusions."""

from typing import Annotated, Any, Literal

from django.db import transaction
from pydantic import BaseModel, Field

from lowtide.accounts.models import Organization
from lowtide.analysis.advice.money import Prices
from lowtide.analysis.advice.policy import Policy, Rules
from lowtide.fleet.models import Workload
from lowtide.ingest.override_values import POLICY
from lowtide.ingest.overrides import overrides_of
from lowtide.ingest.rules import HELP
from lowtide.jobs import queue
from lowtide.jobs.models import JobKind
from lowtide.reclaim.models import StoredPreferences
from lowtide.sources.base import Multiline

_LIST_PRICES = Prices()
Price = Annotated[float, Field(ge=0, le=1e6, allow_inf_nan=False)]


class Preferences(BaseModel, frozen=True):
    policy: Literal["cautious", "balanced", "tight"] = Field(
        "balanced",
        title="Policy",
        description="A request is 30% above the peak for cautious, which also waits for 14 days"
        " of history, 15% for balanced and 10% for tight. A limit is at least 25% above it, and"
        " more for spiky workloads.",
    )
    requests_only: bool = Field(
        False,
        title="Cut requests alone",
        description="On Kubernetes, leave the limit even where it equals the request. Such pods"
        " go from Guaranteed to Burstable.",
    )
    exclusions: Annotated[str, Multiline] = Field(
        "",
        max_length=10_000,
        title="Exclusions",
        description=f"These stay out of the totals and the patches. {HELP}",
    )
    trivial_mib: int = Field(
        64,
        ge=0,
        le=2**20,
        title="Hide savings under (MiB)",
        description="Across replicas. They count in the totals, and are patched once accepted.",
    )
    node_gib: float = Field(
        8,
        ge=0.5,
        le=2**16,
        title="A node’s allocatable memory (GiB)",
        description="As kubectl describe node gives it. Advice says how many pods fit on one.",
    )
    currency: str = Field(
        _LIST_PRICES.currency,
        pattern="^[A-Za-z]{3}$",
        title="Currency",
        description="A code such as EUR. Nothing is converted: give the three prices in it.",
    )
    capacity_gib_hour: Price = Field(
        _LIST_PRICES.capacity_gib_hour,
        title="A GiB on a node, an hour",
        description="For Kubernetes, Dedicated and files. The default is OpenCost’s, in USD.",
    )
    consumption_gib_hour: Price = Field(
        _LIST_PRICES.consumption_gib_hour,
        title="A GiB on Consumption, an hour",
        description="The default is Azure Container Apps’ active list price, in USD.",
    )
    consumption_vcpu_hour: Price = Field(
        _LIST_PRICES.consumption_vcpu_hour,
        title="A vCPU on Consumption, an hour",
        description="From the same list. Idle rates and the free grant make real savings smaller.",
    )

    @property
    def rules(self) -> Rules:
        return Rules(Policy(self.policy), self.requests_only)

    @property
    def prices(self) -> Prices:
        return Prices(
            self.currency.upper(),
            self.capacity_gib_hour,
            self.consumption_gib_hour,
            self.consumption_vcpu_hour,
        )


def preferences_of(organization: Organization | int) -> Preferences:
    stored = StoredPreferences.of(organization).values_list("values", flat=True).first()
    return Preferences(**stored or {})


def rules_for(workload: Workload) -> Rules:
    """The organization's rules, with any policy that the workload's annotations or tags set."""
    rules = preferences_of(workload.organization_id).rules
    own = overrides_of(workload).settings.get(POLICY)
    return rules._replace(policy=Policy(str(own.value))) if own else rules


@transaction.atomic
def save_preferences(organization: Organization, values: dict[str, Any]) -> None:
    """Prices and exclusions apply at once. A new policy has every workload advised again."""
    if Preferences(**values).rules != preferences_of(organization).rules:
        ids = Workload.of(organization).values_list("pk", flat=True)
        queue.request(organization.pk, JobKind.DETECT, dict.fromkeys(ids, queue.now()))
    StoredPreferences.of(organization).update_or_create(
        organization=organization, defaults={"values": values}
    )
