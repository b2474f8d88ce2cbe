"""What an automatic annotation is made from."""

from typing import NamedTuple


class Mark(NamedTuple):
    """An annotation, and the keys that it may have been stored under while less was known."""

    keys: list[str]
    kind: str
    start: int
    end: int | None
    title: str
    text: str = ""
