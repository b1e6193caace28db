"""All of a home's services together: up, down and status."""

import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from exploration.config.environment import Environment
from exploration.services import airflow_server, mlflow_server, postgres
from exploration.services.access import HOST, USER, Access, free_port
from exploration.services.cluster import Cluster
from exploration.services.daemon import Daemon
from exploration.services.logs import ServiceFailed, log_of
from exploration.services.processes import exclusively, wait_until

PATIENCE = 300  # Seconds for the services to become ready.
DAEMONS = [Daemon(name) for name in (*airflow_server.COMMANDS, mlflow_server.NAME)]


class Service(NamedTuple):
    daemon: Daemon
    command: tuple[str, ...]
    settings: dict[str, str]


def up(announce: Callable[[str], None]) -> None:
    """Starts what is not running with today's settings, and returns once the DAGs can be triggered."""
    with exclusively("stack"):
        cluster = postgres.start()
        access = _access()
        airflow_server.write_tuning()
        services = _services(access, cluster)
        stale = [service for service in services if not service.daemon.runs_with(service.settings)]
        if stale:
            announce(f"Starting {', '.join(service.daemon.name for service in stale)}...")
        if not any(Daemon(name).is_running() for name in airflow_server.COMMANDS):
            _migrate(services[0].settings)
        try:
            for daemon, command, settings in stale:
                daemon.start(command, _inherited() | settings, settings)
            _wait(services, access)
        except ServiceFailed:
            _stop([service.daemon for service in stale])
            raise


def down() -> list[str]:
    """Returns the names of what was stopped."""
    if not Environment().home.exists():
        return []
    with exclusively("stack"):
        return _stop(DAEMONS) + (["postgres"] if postgres.stop() else [])


def status() -> dict[str, dict[str, Any]]:
    access = Access.load()
    stopped = [daemon.name for daemon in DAEMONS if not (access and daemon.is_running())]
    airflow = {
        "running": stopped in ([], [mlflow_server.NAME]),
        "url": access and access.airflow_url,
        "user": access and USER,
        "password": access and access.password,
    }
    mlflow = {"running": mlflow_server.NAME not in stopped, "url": access and access.mlflow_url}
    if not mlflow_server.is_needed():
        mlflow = {"running": None, "url": mlflow_server.own_url()}
    return {"airflow": airflow, "mlflow": mlflow, "database": postgres.status()}


def _access() -> Access:
    """Keeps the last ports, so that links and bookmarks hold, unless something else has taken them."""
    access = Access.load() or Access()
    api_server, mlflow = Daemon("airflow-api-server"), Daemon(mlflow_server.NAME)
    _stop([daemon for daemon in DAEMONS if not daemon.is_running()])
    if not api_server.is_running():
        access.airflow_port = free_port(access.airflow_port, [access.mlflow_port])
    if not mlflow.is_running():
        access.mlflow_port = free_port(access.mlflow_port, [access.airflow_port])
    access.save()
    return access


def _services(access: Access, cluster: Cluster) -> list[Service]:
    environment = Environment()
    shared = {name: value for name, value in sorted(os.environ.items()) if name.startswith("EXPLORATION_")}
    shared |= {"EXPLORATION_HOME": str(environment.home), **mlflow_server.SILENCE}
    airflow = shared | airflow_server.settings(access, cluster)
    if environment.mlflow_uri:
        airflow["MLFLOW_TRACKING_URI"] = mlflow_server.store_uri()
    services = [Service(Daemon(name), command, airflow) for name, command in airflow_server.COMMANDS.items()]
    if mlflow_server.is_needed():
        airflow["EXPLORATION_MLFLOW_URL"] = access.mlflow_url
        mlflow = mlflow_server.SILENCE | mlflow_server.settings(access)
        services.append(Service(Daemon(mlflow_server.NAME), mlflow_server.COMMAND, mlflow))
    return services


def _inherited() -> dict[str, str]:
    """The user's environment, less whatever points at an Airflow of their own."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")}
    unproxied = ",".join(filter(None, [os.getenv("no_proxy") or os.getenv("NO_PROXY"), HOST]))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.getenv("PATH", os.defpath)])
    return inherited | {"no_proxy": unproxied, "NO_PROXY": unproxied, "PATH": path}


def _migrate(settings: dict[str, str]) -> None:
    name = "airflow-migration"
    with log_of(name).open("ab") as log:
        if subprocess.call(airflow_server.MIGRATE, env=_inherited() | settings, stdout=log, stderr=log):
            raise ServiceFailed(name, "failed")


def _wait(services: list[Service], access: Access) -> None:
    def unready() -> str | None:
        for service in services:
            if not service.daemon.is_running():
                raise ServiceFailed(service.daemon.name, "did not start")
        if mlflow_server.is_needed() and not mlflow_server.answers(access.mlflow_url):
            return mlflow_server.NAME
        return airflow_server.unready(access.airflow_url, access.password)

    if not wait_until(lambda: not unready(), PATIENCE, pause=0.5) and (late := unready()):
        raise ServiceFailed(late, f"was not ready after {PATIENCE} seconds")


def _stop(daemons: list[Daemon]) -> list[str]:
    with ThreadPoolExecutor() as pool:
        stopped = list(pool.map(Daemon.stop, daemons))
    return [daemon.name for daemon, was_running in zip(daemons, stopped, strict=True) if was_running]
