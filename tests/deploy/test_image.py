"""The image's steps and Compose's commands, run with no engine: a folder stands in for `/`.

Left out are the steps that install Debian's packages and make the user.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.programs import free_port, program, running, wait_for
from tests.support.services import postgresql, redis

TOP = Path(__file__).parents[2]
STEPS = [
    line.split(maxsplit=1)
    for line in (TOP / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines()
    if line and not line.startswith("#")
]
AS_ROOT = os.geteuid() == 0
OPENSHIFT_USER = {"user": 1000680000, "group": 0, "extra_groups": []}  # In no /etc/passwd.


def steps(instruction):
    return [text for name, text in STEPS if name == instruction]


def under(root, text):
    return re.sub(r"(?<![\w/])/(src|opt/lowtide|data|secrets)\b", rf"{root}\g<0>", text)


@pytest.fixture(scope="module")
def services():
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=TOP))["services"]


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory() as name:  # The image's user could not enter tmp_path.
        Path(name).chmod(0o755)
        yield Path(name)


def build(root):
    """Returns the image's environment."""
    (root / "src").mkdir()
    ignored = shutil.ignore_patterns("__pycache__", "node_modules", "bundle")
    for name in re.findall(r"^!(.+)", (TOP / ".dockerignore").read_text(), re.MULTILINE):
        if (TOP / name).is_dir():
            shutil.copytree(TOP / name, root / "src" / name, symlinks=True, ignore=ignored)
        else:
            shutil.copy(TOP / name, root / "src")
    # Root's own Python is often in a home folder that no other user can read.
    python = "/usr/bin/python3" if AS_ROOT else sys.executable
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for step in steps("RUN"):
        if "apt-get" not in step:
            script = under(root, step).replace("python3", python)
            subprocess.run(script, shell=True, check=True, cwd=root, env=environment)
    shutil.rmtree(root / "src")
    variables = under(root, steps("ENV")[-1]).replace("$PATH", os.defpath)
    return dict(pair.split("=") for pair in variables.split())


def make_secrets(folder):
    folder.mkdir(exist_ok=True)
    subprocess.run(["sh", TOP / "deploy/make-secrets", folder], check=True)
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_each_install_makes_its_own_secrets_and_keeps_them(tmp_path):
    first, other = make_secrets(tmp_path / "first"), make_secrets(tmp_path / "other")
    assert make_secrets(tmp_path / "first") == first
    assert not set(first.values()) & set(other.values())
    assert re.fullmatch("[0-9a-f]{64}", first["secret-key"])
    assert f":{first['postgres-password']}@postgres/" in first["database-url"]


def test_every_lasting_service_has_a_health_check_and_only_loopback_is_published(services):
    assert [name for name, one in services.items() if "healthcheck" not in one] == ["secrets"]
    ports = [port for one in services.values() for port in one.get("ports", [])]
    assert [(port["host_ip"], port["target"]) for port in ports] == [("127.0.0.1", 8000)]


def test_the_three_processes_become_healthy_under_jemalloc_as_an_arbitrary_user(services, root):
    image, port = build(root), str(free_port())
    (owner,) = map(int, steps("USER"))
    make_secrets(root / "secrets")
    group, mode = re.search(r"install -d .*-g (\d+) -m (\d+) /data", steps("RUN")[-1]).groups()
    (root / "data").mkdir()
    (root / "data").chmod(int(mode, 8))
    if AS_ROOT:
        os.chown(root / "data", owner, int(group))

    def inside(name, command):
        variables = {
            key: under(root, value) for key, value in services[name]["environment"].items()
        }
        # The image compiles every module as it is built. Here it is only those used, but once.
        variables["PYTHONPYCACHEPREFIX"] = str(root / "data/bytecode")
        words = [under(root, word).replace("8000", port) for word in command]
        return [word.replace("0.0.0.0", "127.0.0.1") for word in words], {
            "env": image | variables | {"HOME": str(root / "data"), "LOWTIDE_PORT": port},
            "cwd": root / "data",
            **(OPENSHIFT_USER if AS_ROOT else {}),
        }

    def healthy(name):
        form, *words = services[name]["healthcheck"]["test"]
        command, options = inside(name, ["sh", "-c", *words] if form == "CMD-SHELL" else words)
        return subprocess.run(command, capture_output=True, **options).returncode == 0

    with postgresql() as database, redis() as broker, ExitStack() as exits:
        (root / "secrets/database-url").write_text(database.url)
        (root / "secrets/redis-url").write_text(broker.url)
        log = exits.enter_context((root / "log").open("w"))
        exits.callback(lambda: print((root / "log").read_text()))
        for name in ("web", "worker", "scheduler"):
            assert not healthy(name)
            entrypoint = json.loads(*steps("ENTRYPOINT"))
            command, options = inside(name, entrypoint + services[name]["command"])
            started = running(command, lambda name=name: healthy(name), stderr=log, **options)
            parent = psutil.Process(exits.enter_context(started).pid)
            for process in [parent, *parent.children()]:
                assert any("libjemalloc" in region.path for region in process.memory_maps())
                assert process.uids().effective != 0
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client:
            assert "/static/bundle/main.css" in client.get("/accounts/login/").text
            assert client.get("/static/bundle/main.css").status_code == 200
            assert client.get("/nowhere").status_code == 404
        lines = wait_for((root / "log").read_text).splitlines()
        assert 404 in [json.loads(line).get("status") for line in lines]
