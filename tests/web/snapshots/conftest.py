from tests.snapshots.conftest import fragmented, workload

__all__ = ["fragmented", "workload"]
