"""The Markdown files of docs/, which ship in the package, as HTML."""

import posixpath
import re
from collections import Counter
from functools import cache
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from markdown_it import MarkdownIt
from markdown_it.token import Token

FOLDER = Path(str(files("lowtide") / "docs"))
MARKDOWN = MarkdownIt("js-default")  # With tables. HTML in the text is escaped.


class Article(NamedTuple):
    title: str
    html: str


@cache
def file_names() -> frozenset[str]:
    """All that may be served, such as `findings/leak.md`."""
    found = (path for path in FOLDER.rglob("*") if path.suffix in (".md", ".png"))
    return frozenset(path.relative_to(FOLDER).as_posix() for path in found)


@cache
def article(name: str) -> Article:
    tokens = MARKDOWN.parse((FOLDER / name).read_text("utf-8"))
    anchors: Counter[str] = Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            token.attrSet("id", _anchor(tokens[index + 1], anchors))
        # The content security policy forbids inline styles.
        if token.attrs.pop("style", None) == "text-align:right":
            token.attrSet("class", "number")
        if token.type in ("table_open", "fence"):
            token.attrSet("tabindex", "0")  # So that a keyboard can scroll a wide one.
        if token.type == "paragraph_open" and tokens[index + 1].content.startswith("!["):
            token.attrs |= {"class": "picture", "tabindex": "0"}
        if token.children:
            _unlink_source_files(token.children, name)
    _label_cells(tokens)
    return Article(_text(tokens[1]), MARKDOWN.renderer.render(tokens, MARKDOWN.options, {}))


def _text(inline: Token) -> str:
    return "".join(child.content for child in inline.children or [])


def _anchor(heading: Token, used: Counter[str]) -> str:
    """Build a heading's anchor as GitHub does, so that one link works in both places."""
    anchor = re.sub(r"[^\w\- ]", "", _text(heading).lower()).replace(" ", "-")
    repeats = used[anchor]
    used[anchor] += 1
    return f"{anchor}-{repeats}" if repeats else anchor


def _label_cells(tokens: list[Token]) -> None:
    """Give each cell its column's heading, to show where a narrow screen stacks the rows."""
    headings: list[str] = []
    for token, following in pairwise(tokens):
        if token.type == "table_open":
            headings = []
        elif token.type == "th_open":
            headings.append(_text(following))
        elif token.type == "tr_open":
            labels = iter(headings)
        elif token.type == "td_open" and (label := next(labels)):
            token.attrSet("data-label", label)


def _unlink_source_files(inline: list[Token], name: str) -> None:
    """Files outside docs/ are not installed, so a link to one gives way to its path."""
    path = ""
    for token in inline:
        if token.type == "link_open" and not (url := urlsplit(str(token.attrs["href"]))).scheme:
            path = posixpath.normpath(posixpath.join("docs", posixpath.dirname(name), url.path))
            if f"{path}/".startswith("docs/"):
                path = ""
            else:
                token.type = "text"
        elif token.type == "link_close" and path:
            token.type, token.content, path = "text", f" ({path} in Lowtide’s source)", ""
