"""How long `exploration up` takes, and how much memory the services hold when idle. Needs Linux."""

import os
import tempfile
import time
from pathlib import Path

import psutil

from exploration.services import postgres, stack

LIMIT = 1.5e9
SETTLING = 30  # Seconds, for the daily cycle's first run to end.


def seconds_for_up() -> float:
    began = time.perf_counter()
    stack.up(announce=lambda message: None)
    return time.perf_counter() - began


def idle_bytes() -> int:
    """Proportional set size, which counts a page that several processes share once."""
    server = psutil.Process(int((postgres.private().data / "postmaster.pid").read_text().split()[0]))
    daemons = [process for daemon in stack.DAEMONS for process in daemon.processes()]
    return sum(process.memory_full_info().pss for process in [server, *server.children(), *daemons])


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        Path(home).chmod(0o755)
        os.environ["EXPLORATION_HOME"] = home
        try:
            print(f"First up: {seconds_for_up():.0f} s. Up again: {seconds_for_up():.1f} s.")
            time.sleep(SETTLING)
            held = idle_bytes()
            print(f"Idle: {held / 1e9:.2f} GB, {held / LIMIT:.2f} times the limit of {LIMIT / 1e9} GB.")
        finally:
            stack.down()


if __name__ == "__main__":
    main()
