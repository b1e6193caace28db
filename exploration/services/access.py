"""The ports and secrets of a home's services, kept from one `up` to the next."""

import json
import secrets
import socket
from collections.abc import Collection
from pathlib import Path

from pydantic import BaseModel, Field

from exploration.config.environment import Environment

HOST = "127.0.0.1"
USER = "admin"


class Access(BaseModel):
    airflow_port: int = 8080
    mlflow_port: int = 5000
    password: str = Field(default_factory=lambda: secrets.token_hex(12), repr=False)
    jwt_secret: str = Field(default_factory=lambda: secrets.token_hex(64), repr=False)
    secret_key: str = Field(default_factory=lambda: secrets.token_hex(32), repr=False)
    fernet_key: str = Field(default_factory=lambda: secrets.token_urlsafe(32) + "=", repr=False)

    @property
    def airflow_url(self) -> str:
        return f"http://{HOST}:{self.airflow_port}"

    @property
    def mlflow_url(self) -> str:
        return f"http://{HOST}:{self.mlflow_port}"

    @classmethod
    def load(cls) -> "Access | None":
        path = Environment().home / "airflow" / "access.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None

    def save(self) -> None:
        _write_privately(Environment().folder("airflow") / "access.json", self.model_dump())
        _write_privately(passwords_file(), {USER: self.password})


def passwords_file() -> Path:
    return Environment().folder("airflow") / "passwords.json"


def free_port(preferred: int = 0, taken: Collection[int] = ()) -> int:
    with socket.socket() as probe:
        # As the servers do, so that a port that was only just closed counts as free.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, preferred))
        except OSError:
            probe.bind((HOST, 0))
        port = probe.getsockname()[1]
    return free_port(0, taken) if port in taken else port


def _write_privately(path: Path, content: dict) -> None:
    draft = path.with_suffix(".new")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(content))
    draft.replace(path)
