"""The real `lowtide` command, with data and processes of its own."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import free_port, listening, running


def migrated_database():
    """An empty one, made once for the whole run, since migrating takes seconds."""
    folder = Path(os.environ["LOWTIDE_TEST_FOLDER"])
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            start = "from lowtide.config.startup import start_django; start_django()"
            subprocess.run([sys.executable, "-c", start], env=_environment(folder), check=True)
            (folder / "done").touch()
    return folder / "data/lowtide.sqlite3"


def _environment(folder):
    inherited = {name: value for name, value in os.environ.items() if name != "DATABASE_URL"}
    return inherited | {"LOWTIDE_DATA_DIR": str(folder / "data")}


class Installation:
    """The embedded default, unless DATABASE_URL and REDIS_URL are given.

    Its database comes migrated, unless `folder` already has a `data` folder.
    """

    def __init__(self, folder, command=(sys.executable, "-m", "lowtide"), **environment):
        self.folder, self.command, self.port = folder, list(command), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = _environment(folder) | {"LOWTIDE_PORT": str(self.port)} | environment
        if not ((folder / "data").exists() or "DATABASE_URL" in environment):
            (folder / "data").mkdir(mode=0o700, parents=True)
            shutil.copy(migrated_database(), folder / "data")

    def run(self, *arguments, code=0):
        command = [*self.command, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == code, done.stderr
        return done

    def findings(self):
        workloads = json.loads(self.run("findings", "--json").stdout)["workloads"]
        return {workload["name"]: workload for workload in workloads}

    def web_server(self, **options):
        """Only the web server, which starts quicker."""
        command = [*self.command, "serve", "--only", "web"]
        options |= {"env": self.environment | {"LOWTIDE_WEB_PROCESSES": "1"}, "cwd": self.folder}
        return running(command, lambda: listening(self.port), **options)

    @contextmanager
    def serving(self, name="serve"):
        """Yields the printed link that signs in."""
        printed = self.folder / "link"
        with (
            printed.open("w") as stdout,
            running(
                [*self.command, name],
                lambda: printed.read_text().endswith("\n"),
                env=self.environment,
                cwd=self.folder,
                stdout=stdout,
            ) as self.process,
        ):
            yield printed.read_text().strip()
