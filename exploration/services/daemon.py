"""A program that outlives the command that started it."""

import contextlib
import fcntl
import hashlib
import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from exploration.config.environment import Environment
from exploration.services.logs import log_of
from exploration.services.processes import is_alive, wait_until

GRACE = 10  # Seconds between asking a process to stop and killing it.


@dataclass(frozen=True)
class Daemon:
    """Runs in a session of its own, with its record as standard input.

    The record is locked, and every process that inherits it keeps the lock. So the recorded process id is
    believed only while one of them lives, and never points at a stranger after a crash or a reboot.
    """

    name: str

    def start(self, command: Sequence[str], environment: Mapping[str, str], settings: object = None) -> None:
        """`settings` is whatever a later `runs_with` should compare."""
        self.stop()
        with self._path.open("w+") as record, log_of(self.name).open("ab") as log:
            fcntl.flock(record, fcntl.LOCK_EX)
            process = subprocess.Popen(
                command,
                env=environment,
                cwd=self._path.parent,
                stdin=record,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            json.dump({"pid": process.pid, "settings": _digest(settings)}, record)

    def is_running(self) -> bool:
        try:
            return is_alive(psutil.Process(self._record()["pid"]))
        except (KeyError, psutil.NoSuchProcess):
            return False

    def runs_with(self, settings: object) -> bool:
        return self.is_running() and self._record().get("settings") == _digest(settings)

    def processes(self) -> list[psutil.Process]:
        """The session's members, which include any orphans of a killed leader, and their descendants."""
        session = self._record().get("pid")
        found: set[psutil.Process] = set()
        for process in psutil.process_iter() if session else ():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == session:
                    # A task may have restarted the database, which is not this daemon's to stop.
                    family = [process, *process.children(recursive=True)]
                    found.update(member for member in family if member.name() != "postgres")
        return [process for process in found if is_alive(process)]

    def stop(self) -> bool:
        """Says whether there was anything to stop."""
        processes = self.processes()
        _end(processes, signal.SIGTERM)
        _end([*processes, *self.processes()], signal.SIGKILL)
        self._path.unlink(missing_ok=True)
        return bool(processes)

    @property
    def _path(self) -> Path:
        return Environment().folder("run") / f"{self.name}.json"

    def _record(self) -> dict:
        with contextlib.suppress(FileNotFoundError, json.JSONDecodeError), self._path.open() as record:
            try:
                fcntl.flock(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return json.load(record)
        return {}


def _end(processes: list[psutil.Process], how: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(how)
    wait_until(lambda: not any(map(is_alive, processes)), GRACE)


def _digest(settings: object) -> str:
    return hashlib.sha256(repr(settings).encode()).hexdigest()
