"""Waiting for processes, and taking turns at managing them."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import psutil

from exploration.config.environment import Environment


def wait_until(condition: Callable[[], object], seconds: float, pause: float = 0.05) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause)
    return True


def is_alive(process: psutil.Process) -> bool:
    # In a container with no init, an orphan that has ended stays a zombie for good.
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def exclusively(name: str) -> AbstractContextManager:
    """A lock among the processes that share a home. The system releases it if its holder is killed."""
    from filelock import FileLock

    return FileLock(Environment().folder("run") / f"{name}.lock")
