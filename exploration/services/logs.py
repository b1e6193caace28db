"""Each service writes one log, and a failure points to it."""

from pathlib import Path

from exploration.config.environment import Environment
from exploration.errors import UserError

_TAIL_BYTES = 4000
_TAIL_LINES = 8


def log_of(service: str) -> Path:
    return Environment().folder("logs") / f"{service}.log"


def tail(service: str) -> str:
    log = log_of(service)
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        return "\n".join(file.read().decode(errors="replace").splitlines()[-_TAIL_LINES:])


class ServiceFailed(UserError):
    def __init__(self, service: str, problem: str) -> None:
        super().__init__(f"{service} {problem}. Its log is {log_of(service)}, which ends:\n{tail(service)}")
