import fcntl
import sys

import psutil
from click.testing import CliRunner

from lowtide.cli.main import main
from tests.support.programs import free_port, listening, running, wait_for

# A server that ignores SIGTERM, with a child of its own that shares its port.
SERVER = """
import os, signal, socket, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
server = socket.socket()
os.fork() and (server.bind(("127.0.0.1", int(sys.argv[1]))), server.listen(99))
signal.pause()
"""
SUPERVISOR = """
import sys
from lowtide.config.supervisor import supervised
with supervised() as supervisor:
    supervisor.start("web", ["stubborn", sys.argv[1]], PYTHONPATH=sys.argv[2])
    supervisor.wait()
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_kill_9_leaves_no_process_and_frees_the_port(tmp_path):
    (tmp_path / "stubborn.py").write_text(SERVER)
    port = free_port()
    command = [sys.executable, "-c", SUPERVISOR, port, tmp_path]
    with running(command, lambda: listening(port)) as serve:
        family = psutil.Process(serve.pid).children(recursive=True)
        serve.kill()
        assert len(family) == 3
        wait_for(lambda: all(map(is_gone, family)), 20)
    assert not listening(port)


def test_a_second_serve_on_one_data_folder_is_refused(settings, monkeypatch):
    monkeypatch.setenv("LOWTIDE_PORT", str(free_port()))
    monkeypatch.delattr("lowtide.cli.serve.supervised")
    with (settings.DATA_DIR / "serve-lock").open("w") as first:
        fcntl.flock(first, fcntl.LOCK_EX)
        results = [CliRunner().invoke(main, [name]) for name in ("serve", "demo")]
    for result in results:
        assert result.exit_code == 2
        assert f"already running on the data folder {settings.DATA_DIR}" in result.stderr
