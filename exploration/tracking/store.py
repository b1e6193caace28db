"""Where MLflow keeps its records: the user's server, or a SQLite file under the home."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from exploration.config.environment import Environment
from exploration.errors import UserError

if TYPE_CHECKING:
    from mlflow import MlflowClient


class TrackingUnavailable(UserError):
    """MLflow could not be reached or could not go on. Trying again later may work."""


def tracking_uri() -> str:
    environment = Environment()
    if environment.mlflow_uri:
        return environment.mlflow_uri
    path = environment.folder("mlflow") / "mlflow.db"
    if not path.exists():
        _create(path)
    return f"sqlite:///{path}"


def artifact_location(name: str) -> str | None:
    """None leaves it to the user's server. A store that is written directly would choose ./mlruns."""
    served = (Environment().mlflow_uri or "").startswith(("http:", "https:", "databricks"))
    return None if served else (Environment().folder("mlflow") / "artifacts" / name).as_uri()


@contextmanager
def client() -> Iterator["MlflowClient"]:
    from mlflow import MlflowClient, MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    uri = tracking_uri()
    try:
        yield MlflowClient(uri, uri)
    except (MlflowException, SQLAlchemyError, OSError) as error:
        message = f"Cannot use MLflow at {uri}: {str(error).strip().splitlines()[0]}"
        raise TrackingUnavailable(re.sub(r"(?<=://)\S*@|(?<=password=)[^&\s]*", "", message)) from None


def _create(path: Path) -> None:
    """Built under another name, since SQLite's migrations cannot be rolled back if they are cut off."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import create_engine

    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            return
        for leftover in path.parent.glob("new.db*"):
            leftover.unlink()
        engine = create_engine(f"sqlite:///{path.with_stem('new')}")
        logging.getLogger("alembic").setLevel(logging.WARNING)
        _initialize_tables(engine)
        engine.dispose()
        path.with_stem("new").rename(path)
