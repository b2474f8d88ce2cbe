"""Histories with annotations, and what they leave in force."""

from lowtide.ingest.overrides import overrides_of
from lowtide.types import Declared, Level


def annotated(history, at=None, **levels):
    """Each level's settings, by the name that follows lowtide.io/."""
    said = {
        Level(level): {f"lowtide.io/{name}": value for name, value in own.items()}
        for level, own in levels.items()
    }
    history.declared = Declared(said, at)
    return history


def in_force(workload):
    workload.refresh_from_db()
    return {name: one.value for name, one in overrides_of(workload).settings.items()}
