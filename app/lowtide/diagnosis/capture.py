"""Capturing snapshots: from a live process here, or by a line that the user runs elsewhere.

Both give one stream, with a `==> path <==` heading over each file. Of a process's environment
only LD_PRELOAD is taken, and none of its arguments, since those hold secrets.
"""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lowtide.units import InputError

CAPTURE_FILE = "lowtide-capture.txt"
DEBUG_IMAGE = "busybox:1.37"
DEBUG_SECONDS = 300  # An ephemeral container cannot be removed, so it has to end by itself.
# Anyone may read a process's status, but its smaps takes the right to trace it.
_PROCESS = (
    'echo; echo "==> /proc/$p/smaps <=="; grep ^Name: /proc/$p/status; '
    'tr "\\0" "\\n" </proc/$p/environ | grep ^LD_PRELOAD=; '
    'cat /proc/$p/smaps || grep -E "^(Vm|Rss|Threads)" /proc/$p/status'
)
CONTAINER_SCRIPT = (
    "{ for d in /proc/[0-9]*; do p=${d#/proc/}; [ $p = $$ ] && continue; "
    f"{_PROCESS}; done; "
    'echo "==> memory.stat <=="; cd /sys/fs/cgroup; cat memory.stat memory/memory.stat; '
    "echo memory_max $(cat memory.max); } 2>/dev/null"
)


@dataclass(frozen=True, slots=True)
class Capture:
    """Run `command`, which saves CAPTURE_FILE. If it opens a shell, `paste` is typed there."""

    command: str
    paste: str | None = None
    distroless: str | None = None  # In place of `command`, for an image with no shell.


def kubernetes_capture(namespace: str, pod: str, container: str = "") -> Capture:
    """`pod` may also be a controller, such as `deployment/web`."""
    target = pod if "/" in pod and not pod.startswith("-") else f"pod/{pod}"
    words = ["kubectl", "exec", *_options(namespace=namespace, container=container), target]
    return Capture(
        f"{shlex.join([*words, '--', 'sh', '-c', CONTAINER_SCRIPT])} > {CAPTURE_FILE}",
        distroless=_debug_line(
            namespace, target if target.startswith("pod/") else "pod/POD", container or "CONTAINER"
        ),
    )


def _debug_line(namespace: str, pod: str, container: str) -> str:
    """Runs the script in a container that sees the target's processes and may trace them.

    By `exec`, since `kubectl debug` attaches late and would lose the top of the output.
    """
    where = shlex.join([*_options(namespace=namespace), pod])
    debug = shlex.join(_options(target=container, image=DEBUG_IMAGE, profile="general"))
    running = '{.status.ephemeralContainerStatuses[?(@.name==\\"$n\\")].state.running.startedAt}'
    # Its own cgroup is not the target's, and where a pod shares processes, nor is PID 1's.
    script = CONTAINER_SCRIPT.replace(
        "cd /sys/fs/cgroup", "grep -qx pause /proc/1/comm || cd /proc/1/root/sys/fs/cgroup"
    )
    steps = (
        "n=lowtide-$(date +%s)",
        f"kubectl debug {where} --container=$n {debug} -- sleep {DEBUG_SECONDS}",
        f'kubectl wait {where} --timeout=2m "--for=jsonpath={running}"',
        f"kubectl exec {where} --container=$n -- sh -c {shlex.quote(script)} > {CAPTURE_FILE}",
    )
    return " &&\n".join(steps)


def container_apps_capture(
    resource_group: str, app: str, replica: str = "", revision: str = "", container: str = ""
) -> Capture:
    options = _options(
        resource_group=resource_group,
        name=app,
        revision=revision,  # Without it, az looks for the replica in the latest revision.
        replica=replica,
        container=container,
    )
    return _recorded_shell(["az", "containerapp", "exec", *options, "--command=sh"])


def heroku_capture(dyno: str) -> Capture:
    """Run in the app's checkout, whose Git remote names the app."""
    return _recorded_shell(["heroku", "ps:exec", *_options(dyno=dyno)])


def host_capture() -> Capture:
    """A command that captures a host's 20 largest processes."""
    script = f"for p in $(ps -eo pid= --sort=-rss | head -n 20); do {_PROCESS}; done 2>/dev/null"
    return Capture(f"sudo sh -c {shlex.quote(script)} > {CAPTURE_FILE}")


def capture_live(pid: int) -> bytes:
    """Capture the smaps of a process and of its descendants."""
    try:
        root = psutil.Process(pid)
        sections = [_section(root)]
        children = [c for c in root.children(recursive=True) if c.pid != os.getpid()]
    except (psutil.AccessDenied, PermissionError):
        raise InputError(f"Process {pid} is another user's. Run as that user or root.") from None
    except (psutil.Error, OSError, ValueError, OverflowError):
        raise InputError(f"There is no file or running Linux process {pid}.") from None
    for child in children:
        with suppress(psutil.Error, OSError):  # The child has ended, or changed user.
            sections.append(_section(child))
    return b"".join(sections)


def _recorded_shell(words: list[str]) -> Capture:
    """Record an interactive shell, for tools that need a terminal and mangle quoting."""
    linux = shlex.join(["script", "-qc", shlex.join(words), CAPTURE_FILE])
    bsd = shlex.join(["script", "-q", CAPTURE_FILE, *words])  # A Mac's has no -c.
    command = f'if [ "$(uname)" = Linux ]; then {linux}\nelse {bsd}; fi'
    return Capture(command, f"{CONTAINER_SCRIPT}; exit")


def _section(process: psutil.Process) -> bytes:
    path = Path(f"/proc/{process.pid}/smaps")
    preload = process.environ().get("LD_PRELOAD", "")
    preamble = f"==> {path} <==\nName:\t{process.name()}\nLD_PRELOAD={preload}\n"
    return preamble.encode(errors="replace") + path.read_bytes()


def _options(**values: str) -> list[str]:
    """Flags as `--name=value`, so that no value can be mistaken for an option."""
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value]
