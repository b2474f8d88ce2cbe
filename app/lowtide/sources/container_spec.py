"""What may be kept of a container's spec. Environments and arguments hold secrets."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from lowtide.types import Release

COMMAND_LINE = "command line"  # The setting that holds heap flags given as arguments.
NOT_READ = "(not read)"  # Stands for a value that comes from a secret or a config map.
MAX_SETTING_LENGTH = 1000  # Characters; several times the longest real MALLOC_CONF.

# Releases stored at version 1 lack the settings that version 2 added. Digests treat those as
# version 1 did, so that reading more of a spec never makes it look changed.
SETTINGS_VERSION = 2
_ADDED_VARIABLE = r"GOGC|(DOTNET|COMPlus)_(GCHeapHardLimit(Percent)?|gcServer|GCConserveMemory)"
_ADDED_FLAG = r"-XX:[+-]ExitOnOutOfMemoryError"
_INLINE_HEAP = r"(GOMEMLIMIT|(DOTNET|COMPlus)_GCHeapHardLimit(Percent)?)=\S+"

_MEMORY_VARIABLE = re.compile(
    rf"LD_PRELOAD|MALLOC_\w+|GLIBC_TUNABLES|PYTHONMALLOC|GOMEMLIMIT|{_ADDED_VARIABLE}"
)
# These carry passwords and agent keys beside the heap flags.
_FLAG_VARIABLE = re.compile(
    r"NODE_OPTIONS|CATALINA_OPTS|(\w*_)?(JAVA|JVM|HEAP)_(TOOL_)?(OPTS|OPTIONS|ARGS)(_APPEND)?"
)
_AMOUNT = r"(\d+(\.\d+)?[kmgtKMGT]?|\$[({]?\w+[)}]?[kmgtKMGT]?)"
_HEAP_FLAG = re.compile(
    rf"""--max[-_](old[-_]space|semi[-_]space|heap)[-_]size([-_]percentage)?={_AMOUNT}
    | -X(mx|ms|mn|ss){_AMOUNT}
    | -XX:( (Max|Min|Initial)RAM(Percentage|Fraction)? | (Max|Min|Initial|SoftMax)HeapSize
          | (Max|Min)HeapFreeRatio | (Max)?(New|Metaspace)Size | NewRatio | MaxDirectMemorySize
          | ReservedCodeCacheSize | TrimNativeHeapInterval )={_AMOUNT}
    | -XX:[+-](Use(Serial|Parallel|G1|Z|Shenandoah)GC | UseContainerSupport | AlwaysPreTouch)
    | {_ADDED_FLAG}
    """,
    re.VERBOSE,
)
_WORKER_VARIABLES = (
    "GUNICORN_WORKERS",
    "UVICORN_WORKERS",
    "GRANIAN_WORKERS",
    "UWSGI_PROCESSES",
    "UWSGI_WORKERS",
    "CELERY_WORKER_CONCURRENCY",
    "WEB_CONCURRENCY",
    "WORKERS",
)
_WORKER_FLAGS = ("--workers", "--processes", "--concurrency")
# A short flag means something else to every other program.
_SHORT_WORKER_FLAGS = {
    "gunicorn": "-w",
    "hypercorn": "-w",
    "puma": "-w",
    "celery": "-c",
    "uwsgi": "-p",
    "pm2-runtime": "-i",
}
_COUNT = r"[1-9][0-9]{0,3}"


def describe_release(
    key: str,
    at: int,
    *,
    image: str | None,
    command: Sequence[str],
    environment: Mapping[str, str | None],
    limit_bytes: int | None = None,
    request_bytes: int | None = None,
) -> Release:
    """`command` includes the arguments. A variable that is set by reference has the value None."""
    words = _words(" ".join(command))
    # As in `sh -c "MALLOC_ARENA_MAX=2 exec gunicorn app"`.
    inline = {
        name: value
        for name, equals, value in (word.partition("=") for word in words)
        if equals and _is_setting(name)
    }
    settings = _settings({**environment, **inline})
    # A heap size set in the command overrides the environment's, so it must be changed there.
    in_script = [word for word in words if re.fullmatch(_INLINE_HEAP, word)]
    if flags := " ".join([_heap_flags(words), *in_script]).strip():
        settings[COMMAND_LINE] = flags
    # Without the settings, so that changing one is not also a change of command.
    rest = [
        word
        for word in words
        if re.fullmatch(rf"({_ADDED_VARIABLE})(=.*)?|{_ADDED_FLAG}", word)
        or not (_HEAP_FLAG.fullmatch(word) or word.partition("=")[0] in inline)
    ]
    return Release(
        key,
        at,
        image=image,
        command_digest=digest(" ".join(rest)),
        workers=_workers(words, environment),
        limit_bytes=limit_bytes,
        request_bytes=request_bytes,
        settings={name: value[:MAX_SETTING_LENGTH] for name, value in sorted(settings.items())},
    )


def comparable(release: Release) -> Release:
    """The release without the settings that version 2 added, to compare with older ones."""
    if release.settings is None:
        return release
    kept = {
        name: re.sub(rf" ({_ADDED_FLAG}|{_INLINE_HEAP})", "", f" {value}").strip()
        for name, value in release.settings.items()
        if not re.fullmatch(_ADDED_VARIABLE, name)
    }
    return replace(release, settings={name: value for name, value in kept.items() if value})


def is_relevant_variable(variable: str) -> bool:
    """Whether `describe_release` would look at this variable."""
    return variable in (*_WORKER_VARIABLES, "GUNICORN_CMD_ARGS") or _is_setting(variable)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _is_setting(variable: str) -> bool:
    return bool(_MEMORY_VARIABLE.fullmatch(variable) or _FLAG_VARIABLE.fullmatch(variable))


def _words(text: str) -> list[str]:
    """Split a command, and any script inside it. Node also takes a size as the next word."""
    joined = re.sub(r"(--max[-_][a-z_-]{1,20}size)\s+(?=\d)", r"\1=", text)
    return re.sub("[\"']", "", joined).replace(";", " ").split()


def _heap_flags(words: list[str]) -> str:
    return " ".join(filter(_HEAP_FLAG.fullmatch, words))


def _settings(environment: Mapping[str, str | None]) -> dict[str, str]:
    settings = {}
    for name, value in environment.items():
        if _MEMORY_VARIABLE.fullmatch(name):
            settings[name] = NOT_READ if value is None else value.strip()
        elif value and _FLAG_VARIABLE.fullmatch(name):
            settings[name] = _heap_flags(_words(value))
    return {name: value for name, value in settings.items() if value}


def _workers(words: list[str], environment: Mapping[str, str | None]) -> int | None:
    """Arguments win over variables, and the last argument over earlier ones."""
    if extra := environment.get("GUNICORN_CMD_ARGS"):
        words = ["gunicorn", *_words(extra), *words]
    programs = {word.rpartition("/")[2] for word in words} & _SHORT_WORKER_FLAGS.keys()
    flags = "|".join([*_WORKER_FLAGS, *(_SHORT_WORKER_FLAGS[name] for name in sorted(programs))])
    if counts := re.findall(rf"(?<!\S)(?:{flags})[ =]?({_COUNT})(?!\S)", " ".join(words)):
        return int(counts[-1])
    values = ((environment.get(name) or "").strip() for name in _WORKER_VARIABLES)
    return next((int(value) for value in values if re.fullmatch(_COUNT, value)), None)
