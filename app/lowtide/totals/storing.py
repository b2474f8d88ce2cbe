from lowtide.fleet.models import Workload
from lowtide.types import History


def store_totals(workload: Workload, history: History) -> None:
    pass
