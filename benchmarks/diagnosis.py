"""How fast a 50 MB smaps is read, and what the agent costs: `python -m benchmarks.diagnosis`."""

import resource
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil

from lowtide.diagnosis.agent.outbox import MAX_READINGS

SMAPS_BYTES, SMAPS_TARGET_SECONDS = 50_000_000, 5
PROCESSES, PROCESS_MIB, INTERVAL_SECONDS, ROUNDS = 100, 20, 15, 10
AGENT_TARGET_PERCENT, AGENT_TARGET_MB = 1, 60
LOWTIDE = [sys.executable, "-m", "lowtide"]
# Fills the agent's buffer as a long outage would, then runs it as usual.
AFTER_AN_OUTAGE = f"""
from lowtide.cli import agent, main
from lowtide.diagnosis.agent.watcher import Replica
from lowtide.diagnosis.sampler import Reading

class Full(agent.Outbox):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        fleet = {{Replica("web", f"host/{{n}}", 1, None): Reading(2**30, 2**29, n, 1)
                 for n in range({PROCESSES})}}
        for at in range({MAX_READINGS // PROCESSES}):
            self.add(1775433600 + at, fleet)

agent.Outbox = Full
main.main()
"""


def read_a_large_smaps() -> bool:
    """This process's first mapping, with every field that the kernel writes, many times over."""
    first = Path("/proc/self/smaps").read_text().partition("VmFlags")[0]
    fields = first.partition("\n")[2] + "VmFlags: rd wr mr mw me ac\n"
    with tempfile.NamedTemporaryFile("w") as file:
        start = 0x100000000000
        while file.tell() < SMAPS_BYTES:
            file.write(f"{start:x}-{start + 2**18:x} rw-p 00000000 00:00 0 \n{fields}")
            start += 2**20
        file.flush()
        began = time.monotonic()
        subprocess.run([*LOWTIDE, "diagnose", "--json", file.name], check=True, capture_output=True)
    wall, usage = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = usage.ru_utime + usage.ru_stime
    print(f"50 MB smaps: {cpu:.1f} CPU s, {wall:.1f} s wall, {usage.ru_maxrss / 1000:.0f} MB")
    return cpu < SMAPS_TARGET_SECONDS


class Sink(BaseHTTPRequestHandler):
    pushes = threading.Semaphore(0)

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(204)
        self.end_headers()
        self.pushes.release()


def run_agent(command: list[str]) -> tuple[float, float]:
    """CPU seconds for each push after the first, and peak MB."""
    Sink.pushes = threading.Semaphore(0)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as agent:
        try:
            spent = []
            for _ in range(ROUNDS + 1):
                if not Sink.pushes.acquire(timeout=60):
                    raise SystemExit("The agent pushed nothing.")
                spent.append(sum(psutil.Process(agent.pid).cpu_times()[:2]))
            status = Path(f"/proc/{agent.pid}/status").read_text()
        finally:
            agent.kill()
    return (spent[-1] - spent[0]) / ROUNDS, int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def watch_many_processes() -> bool:
    """Each process is a workload of its own, which costs most. Rounds come every second."""
    sleeper = f"import os; data = b'x' * ({PROCESS_MIB} << 20); print(flush=True); os.read(0, 1)"
    with ExitStack() as stack:
        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Sink))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        options = ["agent", f"--url=http://127.0.0.1:{server.server_port}", "--token=t"]
        for number in range(PROCESSES):
            child = subprocess.Popen(
                [sys.executable, "-Sc", sleeper], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            stack.enter_context(child)
            assert child.stdout
            child.stdout.readline()
            options += [f"--pid={child.pid}", f"--name=service-{number}"]
        cpu, usual_mb = run_agent([*LOWTIDE, *options, "--interval=1"])
        _, full_mb = run_agent([sys.executable, "-c", AFTER_AN_OUTAGE, *options, "--interval=1"])
    percent = 100 * cpu / INTERVAL_SECONDS
    print(
        f"Agent, {PROCESSES} processes of {PROCESS_MIB} MiB: {cpu * 1000:.0f} CPU ms a round, so "
        f"{percent:.2f}% of a core every {INTERVAL_SECONDS} s; peak RSS {usual_mb:.0f} MB, and "
        f"{full_mb:.0f} MB while draining a full buffer"
    )
    return percent < AGENT_TARGET_PERCENT and max(usual_mb, full_mb) < AGENT_TARGET_MB


if __name__ == "__main__":
    met = [read_a_large_smaps(), watch_many_processes()]
    sys.exit(0 if all(met) else "A target was missed.")
