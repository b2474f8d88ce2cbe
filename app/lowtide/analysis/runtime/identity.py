"""Which runtime a workload runs on."""

from lowtide.types import History, Runtime


def runtime_of(history: History) -> Runtime | None:
    return history.profile.runtime
