"""What to check before applying a list of advice, for the Reclaim page and the email."""

from collections.abc import Mapping
from typing import NamedTuple

from lowtide.analysis.advice.model import Advice
from lowtide.units import WEEK, parse_time


class Cautions(NamedTuple):
    shared: list[str]  # Warnings that apply to the whole list, to be shown once.
    own: dict[int, list[str]]  # The others, by workload.


def cautions(advice: Mapping[int, Advice], at: int) -> Cautions:
    every = {pk: [*_out_of_date(one, at), *one.warnings] for pk, one in advice.items()}
    first = next(iter(every.values())) if len(every) > 1 else []
    shared = [warning for warning in first if all(warning in own for own in every.values())]
    return Cautions(shared, {pk: [x for x in own if x not in shared] for pk, own in every.items()})


def _out_of_date(advice: Advice, at: int) -> list[str]:
    """Warn of samples over a week old. Their advice still counts: files are not exported daily."""
    end = advice.based_on_end
    return [f"Its samples end on {end[:10]}."] if end and parse_time(end) <= at - WEEK else []
