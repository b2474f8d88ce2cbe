"""What an automatic annotation is made from."""

from typing import NamedTuple


class Mark(NamedTuple):
    """A wanted annotation, with every key under which an earlier refresh may have stored it."""

    keys: list[str]
    kind: str
    start: int
    end: int | None
    title: str
    text: str = ""
