"""Container apps, their revisions and replicas, for the Azure stand-in to serve."""

import math
from dataclasses import dataclass, field

from lowtide.units import HOUR, MIB, MINUTE

SUBSCRIPTION = "33333333-3333-3333-3333-333333333333"
JEMALLOC = "/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"


def container(name="web", memory="1Gi", cpu=0.5, image="shop/web:1", **environment):
    variables = [
        {"name": key, **(value if isinstance(value, dict) else {"value": value})}
        for key, value in environment.items()
    ]
    resources = {"cpu": cpu, "memory": memory}
    return {"name": name, "image": image, "env": variables, "resources": resources}


@dataclass
class Replica:
    """Values are by minute. Memory is a number, or (average, maximum)."""

    name: str
    revision: str
    memory: dict
    restarts: dict = field(default_factory=dict)
    nanocores: int = 250_000_000
    failed: dict = field(default_factory=dict)  # An execution's count in that state.
    java: list = field(default_factory=list)  # Each is (metric, dimensions, values by minute).


@dataclass
class App:
    name: str
    group: str = "Shop-Prod"
    subscription: str = SUBSCRIPTION
    location: str = "East US"
    tags: dict = field(default_factory=dict)
    workload_profile: str | None = None
    scale_rules: list = field(default_factory=list)
    requests: dict = field(default_factory=dict)  # By minute.
    revisions: list = field(default_factory=list)  # Each is (name, created, containers).
    replicas: list = field(default_factory=list)
    java_metrics: bool = False
    trigger: str | None = None  # Makes it a job, whose replicas are its executions.
    kept_executions: int = 100
    environment_id: str | None = None

    @property
    def id(self):
        group = f"/subscriptions/{self.subscription}/resourceGroups/{self.group}"
        kind = "jobs" if self.trigger else "containerapps"
        return f"{group}/providers/Microsoft.App/{kind}/{self.name}"

    def deploy(self, at, *containers):
        name = f"{self.name}--{len(self.revisions):07d}"
        self.revisions.append((name, at, list(containers) or [container()]))
        return name

    def run(self, memory, **more):
        """Add a replica of the newest revision."""
        revision = self.revisions[-1][0]
        pod_hash = f"{self.subscription[:4]}d99fd5"
        name = f"{revision}-{pod_hash}-r{len(self.replicas):04d}"
        if self.trigger:
            name = f"{self.name}-{29_000_000 + len(self.replicas)}"
        self.replicas.append(Replica(name, revision, memory, **more))
        return self.replicas[-1]


def add_rollout(azure, end, hours=6):
    """`checkout` sits at its 1 GiB limit for `hours`, then runs on jemalloc for as long.

    An hour before the rollout its first replica is OOM killed. Half an hour later the second ends
    with a bare exit code 137, which is how captured logs show running out of memory.
    """
    end = end // MINUTE * MINUTE
    rollout, start = end - hours * HOUR, end - 2 * hours * HOUR
    app = azure.add("checkout", tags={"Team": "payments", "Environment": "production"})
    app.requests = dict.fromkeys(range(start, end + 1, MINUTE), 600)

    def memory(born, until, level):
        ages = range(0, until - born, MINUTE)
        means = {born + age: level - 300 * math.exp(-age / 600) + age % 7 for age in ages}
        return {at: (round(mean * MIB), round((mean + 8) * MIB)) for at, mean in means.items()}

    app.deploy(start, container(DATABASE_PASSWORD="never-stored"))
    for ago, reason in ((HOUR, "OOMKilled"), (HOUR // 2, "ProcessExited")):
        killed = rollout - ago
        lives = memory(start, killed, 990) | memory(killed, rollout, 990)
        replica = app.run(lives, restarts=dict.fromkeys(range(killed, rollout, MINUTE), 1))
        azure.log_end(killed, replica, reason=reason)
    app.deploy(rollout, container(image="shop/web:2", LD_PRELOAD=JEMALLOC))
    for _ in range(2):
        app.run(memory(rollout, end + 1, 600))
    return app
