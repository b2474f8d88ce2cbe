"""What a token may do. No Django here, so that `lowtide token --help` needs no database."""

from enum import StrEnum


class Scope(StrEnum):
    READ = "read"
    ANNOTATE = "annotate"
    RESPOND = "respond"
    PUSH = "push"
    WEBHOOKS = "webhooks"
    CANARY = "canary"
    DELETE = "delete"


PURPOSES = {
    Scope.READ: "Read everything, and run comparisons",
    Scope.ANNOTATE: "Make, edit and delete annotations",
    Scope.RESPOND: "Acknowledge and snooze findings",
    Scope.PUSH: "Push samples, as the agent and a relay do",
    Scope.WEBHOOKS: "Report alerts from Alertmanager or Azure Monitor",
    Scope.CANARY: "Check a canary, as Argo Rollouts and Flagger do",
    Scope.DELETE: "Delete imports, workloads and samples",
}
MAX_TOKEN_DAYS = 3660
