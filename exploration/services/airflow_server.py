"""How the home's own Airflow is set up, and how to tell that it is ready."""

import sys

import httpx

from exploration.config.bundled import bundled
from exploration.config.environment import Environment
from exploration.services.access import HOST, USER, Access, passwords_file
from exploration.services.cluster import Cluster

_AIRFLOW = (sys.executable, "-m", "airflow")
MIGRATE = (*_AIRFLOW, "db", "migrate")
# Not `airflow standalone`, which opens its log servers on every network interface.
COMMANDS = {
    "airflow-api-server": (*_AIRFLOW, "api-server"),
    "airflow-scheduler": (*_AIRFLOW, "scheduler", "--skip-serve-logs"),
    "airflow-dag-processor": (*_AIRFLOW, "dag-processor"),
}
_TUNING = """\
# Yours to edit. Changes take effect after `exploration down` and `exploration up`.

[core]
# Tasks at once. Each holds memory even when idle.
parallelism = 2

[api]
default_wrap = True

[workers]
# A finished task can hold its worker until the next heartbeat is due.
min_heartbeat_interval = 1
max_failed_heartbeats = 30

[scheduler]
scheduler_idle_sleep_time = 0.5
# How soon tasks that were cut off by a crash are run again.
orphaned_tasks_check_interval = 30

[dag_processor]
# The DAG files change only with an upgrade.
min_file_process_interval = 300
"""


def write_tuning() -> None:
    path = Environment().folder("airflow") / "airflow.cfg"
    if not path.exists():
        path.write_text(_TUNING)


def settings(access: Access, cluster: Cluster) -> dict[str, str]:
    """Environment variables. What is not set here can be tuned in the home's airflow/airflow.cfg."""
    options = {
        "core.dags_folder": bundled("dags"),
        "core.plugins_folder": bundled("plugins"),
        "core.load_examples": False,
        "core.dags_are_paused_at_creation": False,
        "core.fernet_key": access.fernet_key,
        "core.simple_auth_manager_users": f"{USER}:admin",
        "core.simple_auth_manager_passwords_file": passwords_file(),
        "database.sql_alchemy_conn": cluster.url("airflow").replace("postgresql:", "postgresql+psycopg:"),
        "api.host": HOST,
        "api.port": access.airflow_port,
        "api.base_url": access.airflow_url,
        "api.secret_key": access.secret_key,
        "api.instance_name": "Ad exploration",
        "api_auth.jwt_secret": access.jwt_secret,
    }
    variables = {f"AIRFLOW__{key.replace('.', '__').upper()}": str(value) for key, value in options.items()}
    return variables | {"AIRFLOW_HOME": str(Environment().folder("airflow"))}


def client(url: str, password: str) -> httpx.Client:
    """A logged-in client of Airflow's REST API."""
    login = {"username": USER, "password": password}
    answer = httpx.post(f"{url}/auth/token", json=login, timeout=60, trust_env=False)
    headers = {"Authorization": f"Bearer {answer.raise_for_status().json()['access_token']}"}
    return httpx.Client(base_url=f"{url}/api/v2", headers=headers, timeout=60, trust_env=False)


def unready(url: str, password: str) -> str | None:
    """The component that does not work yet, or None once the DAGs can be triggered."""
    try:
        with client(url, password) as api:
            health = api.get("/monitor/health").json()
            dags = api.get("/dags").raise_for_status().json()["dags"]
    except httpx.HTTPError:
        return "airflow-api-server"
    if health["scheduler"]["status"] != "healthy":
        return "airflow-scheduler"
    expected = {path.stem for path in bundled("dags").glob("*.py")}
    return None if expected <= {dag["dag_id"] for dag in dags} else "airflow-dag-processor"
