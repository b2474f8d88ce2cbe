"""Whether all that may set a container's heap is in a form that is understood."""

import re
import shlex
from collections.abc import Mapping, Sequence

from lowtide.analysis.runtime.identity import runtime_of_image
from lowtide.patches.checkout.flags import HEAP_FLAG, Flag, kind_of, split_flag
from lowtide.patches.checkout.manifests import ENV_FROM, IMAGE, Value
from lowtide.patches.checkout.matching import UncertainError
from lowtide.sources.container_spec import COMMAND_LINE
from lowtide.types import Runtime

# Variables and Helm keys that hold the main process's options, without their punctuation.
_OPTIONS = re.compile(
    r"(?i)(extra|additional|jdk|es|opensearch|ls|kafka|server)?(java|jvm|heap|catalina|node)+"
    r"(tool|extra)?(opts|options|args|flags)(append)?"
)
_READ_BY_JAVA = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_SIZES_HEAP = re.compile(
    r"(?i)heap(?!.?dump)|xm[sxn]|max.?ram|old.?space|memlimit|(java|jvm).*(mem|m(in|ax)$)"
)
_JAVA = re.compile(r"(?i)(?<![a-z])(java(?!script)|jvm|catalina)|\.jar\b|-X(X:|m[sxn])")
_ENDS_OPTIONS = re.compile(r"-jar|.*\.[cm]?js|--?[\w-]*(opts|options|args|flags)")


def is_jvm(values: Sequence[Value], configs: Mapping[str, str]) -> bool:
    image = next((node.text for name, node in values if name == IMAGE), "")
    said = [
        node.text if name == COMMAND_LINE else " ".join([name, *HEAP_FLAG.findall(node.text)])
        for name, node in values
    ]
    said += [x for _, text in _configs(values, configs) for x in HEAP_FLAG.findall(text or "")]
    return runtime_of_image(image) is Runtime.JVM or any(map(_JAVA.search, said))


def is_about_heap(value: Value) -> bool:
    name, node = value
    return bool(_holds_options(name) or _SIZES_HEAP.search(name) or HEAP_FLAG.search(node.text))


def check_values(values: Sequence[Value]) -> None:
    """Raise unless every heap flag is the main process's, and nothing else may size the heap."""
    command = [node.text for name, node in values if name == COMMAND_LINE]
    _check_flags("its command", " ".join(command), _command_options(command))
    passed_on = " ".join([*command, *(node.text for name, node in values if _holds_options(name))])
    for name, node in (one for one in values if one[0] not in (COMMAND_LINE, ENV_FROM, IMAGE)):
        source = node.parent["valueFrom"] if node.parent is not None else None
        if source and not source["resourceFieldRef"] and not source["fieldRef"]:
            is_word = re.search(rf"(?<!\S)\"?\$[({{]?{re.escape(name)}\b", passed_on)
            if is_word or is_about_heap((name, node)):
                raise UncertainError(f"{name} comes from a ConfigMap or a Secret")
        elif _holds_options(name):
            if re.search(r"(?<!\S){{", node.text):
                raise UncertainError(f"{name} holds a template")
            _check_flags(name, node.text, _words(node.text.replace("\n", " ")))
        elif not kind_of(f"{name}="):
            _check_flags(name, node.text, [])
            if _SIZES_HEAP.search(name) and re.match(r"[\d${]", node.text):
                raise UncertainError(f"it has {name}, which may also size the heap")


def check_configs(values: Sequence[Value], configs: Mapping[str, str], *, strictly: bool) -> None:
    """Raise if `envFrom` may set the heap or, if `strictly`, cannot be read in the checkout."""
    for name, text in _configs(values, configs):
        if text is None and strictly:
            raise UncertainError(f"it takes variables from {name}, which cannot be read here")
        keys = re.findall(r"(\w+)[\"']?[:=]", text or "") if strictly else []
        if HEAP_FLAG.search(text or "") or any(map(_SIZES_HEAP.search, filter(str.isupper, keys))):
            raise UncertainError(f"it takes variables from {name}, which may set the heap")
        if name.startswith("Secret") and any(map(_holds_options, keys)):
            raise UncertainError(f"it takes its runtime's options from {name}")


def check_read(values: Sequence[Value], flags: Sequence[Flag]) -> None:
    """Raise if java is run without the variable: only start scripts read JAVA_OPTS."""
    command = " ".join(node.text for name, node in values if name == COMMAND_LINE)
    for name in {one.variable for one in flags} - {COMMAND_LINE, *_READ_BY_JAVA}:
        if name.isupper() and name not in command and re.search(r"(^|[\s/])java\s", command):
            raise UncertainError(f"its command runs java without {name}")


def _configs(values: Sequence[Value], configs: Mapping[str, str]) -> list[tuple[str, str | None]]:
    names = []
    for node in (node for name, node in values if name == ENV_FROM):
        secret = node.at("secretRef", "name").text
        other = node.at("configMapRef", "name").text or node.text
        names.append(f"Secret {secret}" if secret else f"ConfigMap {other}")
    return [(name, configs.get(name)) for name in names]


def _holds_options(name: str) -> bool:
    return bool(_OPTIONS.fullmatch(re.sub(r"[\W_]", "", name)))


def _check_flags(where: str, text: str, options: list[str]) -> None:
    plain = re.sub(r"(--max[\w-]+) (?=\d)", r"\1=", " ".join(x for x in options if " " not in x))
    understood = [word for word in plain.split() if kind_of(split_flag(word)[0])]
    if len(found := HEAP_FLAG.findall(text)) > len(understood):
        flag = next((x for x in found if x not in understood), found[0])
        raise UncertainError(f"{flag} in {where} is not plainly the heap of its main process")


def _command_options(items: list[str]) -> list[str]:
    """The words that reach the runtime. Of a script, only its exports and its last command."""
    text = ""
    for item in items:
        is_script = not text or re.search(r"(^|sh\s.*)-\w*c $", text.lstrip("; "))
        text += f"; {item} " if is_script else f"{shlex.quote(item)} "
    commands: list[list[str]] = [[]]
    for word in _words(re.sub(r"(?m)(?<!\S)#.*", "", text).replace("\\\n", " ")):
        if word.strip(";|&\n"):
            commands[-1].append(word)
        elif word:
            commands.append([])
    *earlier, last = [one for one in commands if one] or [[]]
    options = []
    for word in [*(x for one in earlier if one[0] == "export" for x in one), *last]:
        if _ENDS_OPTIONS.fullmatch(word):
            break
        name, _, value = word.partition("=")
        options += value.split() if name.isupper() and _holds_options(name) else [word]
    return options


def _words(text: str) -> list[str]:
    """Split text into words as a shell does. Empty if a quote is left open."""
    words = shlex.shlex(re.sub(r"\d?>&\d", "", text), posix=True, punctuation_chars=";|&\n")
    words.whitespace, words.whitespace_split, words.commenters = " \t\r", True, ""
    try:
        return list(words)
    except ValueError:
        return []
