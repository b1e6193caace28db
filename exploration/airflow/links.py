"""Links from Airflow to MLflow."""

import json
import os
from typing import Any
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink

from exploration.services import mlflow_server

_MODEL_TRAINING = "workflowType=machine_learning"  # MLflow's other view, its default, hides runs


def mlflow_url() -> str | None:
    """Where a browser finds MLflow, which may not be where the tasks do."""
    return os.getenv("EXPLORATION_MLFLOW_URL", "").rstrip("/") or mlflow_server.own_url()


def comparison_page(experiment: str, runs: list[str]) -> str:
    chosen = {"runs": json.dumps(runs), "experiments": json.dumps([experiment])}
    return f"compare-runs?{urlencode(chosen, quote_via=quote)}"


class MlflowLink(BaseOperatorLink):
    """Opens the page that the task left in its `mlflow_pages`, under this link's name."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    @property
    def xcom_key(self) -> str:
        return f"_link_{self.name}"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        url, page = mlflow_url(), getattr(operator, "mlflow_pages", {}).get(self.name)
        return f"{url}/#/{page}{'&' if '?' in page else '?'}{_MODEL_TRAINING}" if url and page else ""
