import fcntl
import os
import runpy
import sys
from contextlib import nullcontext

import psutil
import pytest
from click.testing import CliRunner

from lowtide.cli.main import main
from lowtide.config import settings as settings_module
from lowtide.config.environment import Environment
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


@pytest.mark.parametrize("only", [[], ["--only", "web"]])
def test_other_commands_link_to_the_port_that_was_served(tmp_path, monkeypatch, only):
    port = free_port()
    monkeypatch.setattr("os.environ", os.environ | {"LOWTIDE_DATA_DIR": str(tmp_path)})
    monkeypatch.setattr("lowtide.cli.serve.data_folder", lambda: tmp_path)
    monkeypatch.setattr("lowtide.cli.serve.start", lambda: only or sys.exit())
    monkeypatch.setattr("lowtide.cli.serve.supervised", nullcontext)
    monkeypatch.setattr("os.execve", lambda *_: sys.exit())
    assert CliRunner().invoke(main, ["serve", "--port", str(port), *only]).exit_code == 0
    monkeypatch.setattr(Environment, "ENVIRON", {"LOWTIDE_DATA_DIR": str(tmp_path)})
    assert runpy.run_path(settings_module.__file__)["SITE_URL"] == f"http://127.0.0.1:{port}"


def test_a_restore_does_not_replace_the_data_of_a_running_serve(settings):
    with (settings.DATA_DIR / "serve-lock").open("w") as serve:
        fcntl.flock(serve, fcntl.LOCK_EX)
        result = CliRunner().invoke(main, ["restore", "--replace", "-"])
    assert result.exit_code == 2
    assert "Stop it before you restore." in result.stderr
