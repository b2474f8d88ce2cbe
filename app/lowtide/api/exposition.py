"""Prometheus's text format.

prometheus_client would sort and escape a workload's labels again for each of its dozen series.
"""

from collections.abc import Mapping

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def labels(**values: str) -> str:
    """Each has a comma before it, so that two such strings can be joined.

    Empty ones are written too. Under `honor_labels`, that keeps the scraped pod's own namespace
    and container off a workload that has none.
    """
    return "".join([f',{name}="{_escaped(value)}"' for name, value in values.items()])


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


class Gauges:
    def __init__(self, prefix: str, meanings: Mapping[str, str]) -> None:
        self._prefix = prefix
        self._lines = {
            name: [f"# HELP {prefix}{name} {meaning}\n# TYPE {prefix}{name} gauge\n"]
            for name, meaning in meanings.items()
        }

    def add(self, name: str, labels: str, value: float | None) -> None:
        """Add a series, unless its value is unknown."""
        if value is not None:
            self._lines[name].append(f"{self._prefix}{name}{{{labels[1:]}}} {value}\n")

    def text(self) -> str:
        return "".join([line for lines in self._lines.values() for line in lines])
