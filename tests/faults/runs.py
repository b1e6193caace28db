"""Runs of one small spec, to be disturbed."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from exploration.storage.database import Database
from tests.command import EXPLORATION
from tests.markets import ARMS, fingerprint


def spec_file(folder, name, days=2):
    traffic = {"searches_per_day": 15_000, "ads": 600, "warmup_days": 2}
    path = Path(folder, f"{name}.toml")
    path.write_text(tomli_w.dumps({"name": name, "days": days, "traffic": traffic, "arms": ARMS}))
    return path


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


class Home:
    def __init__(self, path, **environment):
        self.path, self.environment = path, {"EXPLORATION_HOME": str(path)} | environment

    def start(self, *arguments):
        command = [EXPLORATION, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=os.environ | self.environment, start_new_session=True, **pipes)

    def call(self, *arguments, code=0):
        return ended(self.start(*arguments), code)

    def run(self, spec, code=0):
        return self.call("run", spec, code=code)

    def url(self):
        self.call("list")
        return json.loads(self.call("status", "--json"))["database"]["url"]

    def numbers(self, name):
        database = Database(self.url())
        try:
            return json.loads(self.call("report", name, "--json"))["arms"], fingerprint(name, database)
        finally:
            database.engine.dispose()


def ended(process, code=0):
    """Its output or, if it was meant to fail, its message."""
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == code, stderr
    assert "Traceback" not in stderr, stderr
    return stderr if code else stdout


@contextmanager
def new_home():
    folder = Path(tempfile.mkdtemp(prefix="exploration-"))
    folder.chmod(0o755)
    try:
        yield Home(folder)
    finally:
        Home(folder).call("down")
        shutil.rmtree(folder)
