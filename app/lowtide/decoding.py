"""Turns a file's bytes into text, and spots JSON that is too costly to parse."""

from charset_normalizer import CharsetMatch, from_bytes

from lowtide.units import MIB, InputError


class NotTextError(InputError):
    def __init__(self) -> None:
        super().__init__(
            "it is not text in one of UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )


def read_text(content: bytes) -> CharsetMatch:
    """`str()` of it is the text, and it names the encoding."""
    # One accent among numbers is too little to tell a language by, and a log's colours look like
    # damage. So there are few candidates, and being valid throughout decides, not style.
    match = from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise NotTextError
    return match


def is_json_filler(content: bytes) -> bool:
    """Whether it is large and mostly such as `[],` or `0,`, which take 20 times their size parsed.

    The densest real data is Prometheus's `[1775433600,"0"],`: about half as dense as this allows.
    """
    return len(content) > MIB and (
        content.count(b"[") + content.count(b"{") > len(content) // 8
        or content.count(b",") > len(content) // 5
    )
