"""The YAML in a checkout, and the blocks in it that a comment marks as a workload's."""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import yaml

from lowtide.units import MIB, InputError
from lowtide.yaml_nodes import File, Node, parse

KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MAX_FILES, MAX_FILE_BYTES = 100_000, 16 * MIB
_SUFFIXES = (".yaml", ".yml", ".json", ".yaml.gotmpl")
# A file with none of these declares no workload, patch, marker, GitOps source or heap.
_RELEVANT = re.compile(
    "ontainers|memory|-mem|workloadRef|lowtide:|fluxcd|argoproj|/metadata/name|-XX:|--max[-_]"
    r"|kind\W+(ConfigMap|\w*Secret)|[eE]nvFrom|(?i:heap|xm[sxn]|jvm|java.?(opt|tool)|memlimit)"
)
_MARKER = re.compile(r"(?m)^([^#\n]*?)#[ \t]*lowtide:[ \t]*([^#\r\n(]*)")
_RESOURCES = re.compile(r"(?i)(resources)[\"']?:")


class Checkout:
    """All of the Git checkout is read, since an overlay outside `folder` may share a base in it."""

    def __init__(self, folder: Path) -> None:
        folder = folder.resolve()
        self.top = next(
            (one for one in (folder, *folder.parents) if (one / ".git").exists()), folder
        )
        self._ignored = _ignored_by_git(self.top)
        if self._ignored.intersection((folder, *folder.parents)):
            self.top, self._ignored = folder, set()
        self.writable = folder.relative_to(self.top)
        self.documents: dict[Path, list[Node]] = {}
        self.kustomizations: dict[Path, Node] = {}  # By folder.
        self.marked: dict[str, list[Node]] = defaultdict(list)
        self.problems: list[str] = []
        links: list[Path] = []
        for count, path in enumerate(self._paths()):
            if count >= MAX_FILES:
                raise InputError(f"{self.top} holds over {MAX_FILES:,} YAML and JSON files.")
            (links.append if (self.top / path).is_symlink() else self._read)(path)
        for link in links:  # A file that is linked into two places is shared by them.
            if documents := self.documents.get(self.resolve(link.parent, link.name)):
                self.documents[link] = documents

    def resolve(self, folder: Path, reference: str) -> Path:
        """The path after following symlinks. It begins with `..` if it is outside the checkout."""
        return Path(os.path.relpath(os.path.realpath(self.top / folder / reference), self.top))

    def _paths(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self.top):
            unwanted = {".git", "node_modules", *(["templates"] if "Chart.yaml" in names else [])}
            folders[:] = sorted(
                x for x in set(folders) - unwanted if Path(folder, x) not in self._ignored
            )
            for name in sorted(names):
                path = Path(folder, name)
                is_wanted = name.lower().endswith(_SUFFIXES) or name in KUSTOMIZATIONS
                if is_wanted and path.is_file() and path not in self._ignored:
                    yield path.relative_to(self.top)

    def _read(self, path: Path) -> None:
        is_kustomization = path.name in KUSTOMIZATIONS
        try:
            if (self.top / path).stat().st_size > MAX_FILE_BYTES:
                raise OSError(f"it is over {MAX_FILE_BYTES // MIB} MiB")
            text = (self.top / path).read_bytes().decode()
            if not is_kustomization and not _RELEVANT.search(text):
                return
            documents = self.documents[path] = parse(File(path, text))
            self._find_markers(File(path, text), documents)
        except (OSError, UnicodeError, yaml.YAMLError) as error:
            problem = f"{path} cannot be read: {_in_words(error)}."
            if is_kustomization:
                raise InputError(f"{problem} Without it, no base is safe to change.") from None
            self.problems.append(problem)
            return
        if is_kustomization and documents:
            self.kustomizations[path.parent] = documents[0]

    def _find_markers(self, file: File, documents: list[Node]) -> None:
        for match in _MARKER.finditer(file.text) if "lowtide:" in file.text else ():
            name = "/".join(part.strip() for part in match[2].split("/"))
            key = _RESOURCES.search(file.text, *match.span(1))
            if key and (block := _value_of_key(documents, key.start())) is not None:
                self.marked[name].append(block)
            else:
                problem = f"the marker for {name} is not on the line of a resources block"
                self.problems.append(f"In {file.path}, {problem}.")


def _ignored_by_git(top: Path) -> set[Path]:
    """The paths that Git ignores, such as rendered copies: editing one reaches no commit."""
    if not (top / ".git").exists() or not shutil.which("git"):
        return set()
    command = "git ls-files -z --others --ignored --exclude-standard --directory"
    listed = subprocess.run(command.split(), cwd=top, capture_output=True).stdout
    return {top / os.fsdecode(name) for name in listed.split(b"\0") if name}


def _value_of_key(nodes: list[Node], position: int) -> Node | None:
    """The value of the key at a position in the text, searching literal blocks too."""
    seen: set[yaml.Node | None] = set()
    while nodes:
        for node in nodes:
            key = node.key
            if key and key.start_mark.index <= position - node.offset < key.end_mark.index:
                return node
        holders = [x for x in nodes if x.span[0] <= position < x.span[1] and x.raw not in seen]
        seen.update(one.raw for one in holders)
        nodes = [x for one in holders for x in _children(one)]
    return None


def _children(node: Node) -> list[Node]:
    return [*(value for _, value in node.entries()), *node, *node.inner()]


def _in_words(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    if isinstance(error, UnicodeError):
        return "it is not UTF-8"
    return getattr(error, "strerror", None) or str(error).partition("\n")[0]
