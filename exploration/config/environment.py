"""Where state lives, from environment variables."""

import os
from pathlib import Path

import platformdirs
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from exploration.errors import UserError


def _default_home() -> Path:
    # PostgreSQL will not run as root, and no other account can see into root's home.
    if os.geteuid() == 0:
        return Path("/var/lib/exploration")
    return platformdirs.user_data_path("exploration")


def cores() -> int:
    """How many threads or processes to work with."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # More would only queue for an arm's totals, and each process of `compare` holds a whole market.
    return min(usable, 8)


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EXPLORATION_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=_default_home)
    database_url: SecretStr | None = None
    handoff_url: str | None = None
    mlflow_uri: str | None = Field(None, validation_alias="MLFLOW_TRACKING_URI", repr=False)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    def folder(self, name: str) -> Path:
        """A folder under the home that only its owner can read, made if missing."""
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            (self.home / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot write to EXPLORATION_HOME ({self.home}): {error.strerror}.") from None
        return self.home / name
