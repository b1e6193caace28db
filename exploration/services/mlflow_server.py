"""How the MLflow server is set up, and whether one is needed."""

import sys
from pathlib import Path

import httpx

from exploration.config.environment import Environment
from exploration.services.access import HOST, Access

NAME = "mlflow"
COMMAND = (sys.executable, "-m", "mlflow", "server")
SILENCE = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}


def is_needed() -> bool:
    """Not when the user tracks to a server of their own."""
    return not (Environment().mlflow_uri or "").startswith(("http:", "https:", "databricks"))


def own_url() -> str | None:
    """The address of the user's own server, without its password."""
    uri = Environment().mlflow_uri or ""
    return str(httpx.URL(uri).copy_with(userinfo=b"")).rstrip("/") if uri.startswith("http") else None


def store_uri() -> str:
    """With a SQLite file's path made absolute, since the services run in another folder."""
    from exploration.tracking.store import tracking_uri

    uri = tracking_uri()
    path = uri.removeprefix("sqlite:///")
    return uri if path == uri else f"sqlite:///{Path(path).absolute()}"


def settings(access: Access) -> dict[str, str]:
    """Environment variables: unlike arguments, they hide a store's password from other accounts."""
    return {
        "MLFLOW_BACKEND_STORE_URI": store_uri(),
        "MLFLOW_ARTIFACTS_DESTINATION": str(Environment().folder("mlflow") / "artifacts"),
        "MLFLOW_HOST": HOST,
        "MLFLOW_PORT": str(access.mlflow_port),
        # The defaults make 16 processes, for features that tracking does not use.
        "MLFLOW_WORKERS": "1",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
    }


def answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", timeout=10, trust_env=False).is_success
    except httpx.HTTPError:
        return False
