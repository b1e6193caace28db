"""Where the pages appear in Airflow. Every task loads this file, so it imports little."""

from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from airflow.sdk import conf
from airflow.sdk.plugins_manager import AirflowPlugin

PREFIX = "/exploration"


class ExplorationPlugin(AirflowPlugin):
    name = "ad_exploration"

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        from exploration.airflow.pages import app

        return [{"name": "Ad exploration", "app": app, "url_prefix": PREFIX}]

    @cached_property
    def external_views(self) -> list[Any]:  # type: ignore[override]
        from exploration.airflow.links import mlflow_url

        root = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/") + PREFIX
        in_navigation = {"destination": "nav", "nav_top_level": True}
        views = [
            {"name": "Experiments", "href": f"{root}/", "url_route": "experiments", **in_navigation},
            {
                "name": "Report",
                "href": f"{root}/run?run_id={{RUN_ID}}",
                "url_route": "exploration-report",
                "destination": "dag_run",
                "applies_to": {"dag_id": ["run_experiment"]},
            },
        ]
        # With no url_route it opens in a new tab: MLflow refuses to be framed.
        return views + ([{"name": "MLflow", "href": url, **in_navigation}] if (url := mlflow_url()) else [])
