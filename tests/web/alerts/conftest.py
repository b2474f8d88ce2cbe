from tests.alerts.conftest import fleet, receiver

__all__ = ["fleet", "receiver"]
