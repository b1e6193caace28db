"""The private PostgreSQL server: started on first use, and reached only through an owner-only socket."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

from exploration.config.environment import Environment
from exploration.errors import UserError
from exploration.services import postgres_programs
from exploration.services.cluster import PORT, Cluster
from exploration.services.logs import ServiceFailed, log_of, tail
from exploration.services.processes import exclusively, is_alive, wait_until

PATIENCE = 600  # Seconds. Recovery after a crash replays up to max_wal_size.
SETTINGS = {
    "listen_addresses": "",
    "port": PORT,
    "max_connections": 200,
    # With no replicas to feed, COPY into a table made in the same transaction is synced, not logged.
    "wal_level": "minimal",
    "max_wal_senders": 0,
    "max_wal_size": "4GB",
    "shared_buffers": "256MB",
    "work_mem": "64MB",
    "maintenance_work_mem": "256MB",
    # A query or a delete locks every partition that it touches.
    "max_locks_per_transaction": 512,
    "jit": "off",
}


def database_url() -> str:
    """The user's own server if they named one, or else the private one, started if need be."""
    own = Environment().database_url
    return own.get_secret_value() if own else start().url("exploration")


def private() -> Cluster:
    return Cluster(Environment().home)


def start() -> Cluster:
    cluster = private()
    if not is_ready(cluster):
        with _in_charge(cluster):
            if not is_ready(cluster):
                _launch(cluster, cluster.prepare())
    return cluster


def stop() -> bool:
    """Says whether there was a server to stop."""
    cluster = private()
    if not _server(cluster):
        return False
    with _in_charge(cluster):
        if server := _server(cluster):
            server.send_signal(signal.SIGINT)  # Fast shutdown: rolls back, checkpoints and exits.
            if not wait_until(lambda: not is_alive(server), PATIENCE):
                raise ServiceFailed("postgres", "did not stop")
        if cluster.sockets != cluster.folder:
            with contextlib.suppress(OSError):
                cluster.sockets.rmdir()
    return True


def is_ready(cluster: Cluster) -> bool:
    if _pid_file(cluster)[7:8] != ["ready"]:
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(f"{cluster.sockets}/.s.PGSQL.{PORT}") == 0 and cluster.has_own_sockets()


def status() -> dict[str, Any]:
    """Starts nothing. Whether the user's own server runs is not ours to know, so that is None."""
    cluster, own = private(), Environment().database_url
    url = _without_password(own.get_secret_value()) if own else cluster.url("exploration")
    programs = postgres_programs.candidates(cluster.installation)
    return {
        "running": None if own else is_ready(cluster),
        "url": url,
        "psql": shlex.join([str(programs[0] / "psql") if programs else "psql", url]),
        "folder": None if own else str(cluster.folder),
    }


def _without_password(url: str) -> str:
    from sqlalchemy import exc, make_url

    try:
        parsed = make_url(url).difference_update_query(["password"])
    except (exc.ArgumentError, ValueError):
        raise UserError("EXPLORATION_DATABASE_URL is not a URL such as postgresql://user@host/db.") from None
    return parsed._replace(drivername="postgresql", password=None).render_as_string()


@contextlib.contextmanager
def _in_charge(cluster: Cluster) -> Iterator[None]:
    try:
        with exclusively("postgres"):
            yield
    except OSError as error:
        raise UserError(f"Cannot run PostgreSQL in {cluster.folder}: {error}") from None


def _launch(cluster: Cluster, programs: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        # A server that is already there is recovering or shutting down.
        server = _server(cluster) or _spawn(cluster, programs)
        if _becomes_ready(cluster, server, deadline - time.monotonic()):
            return
        # The workers of a killed server hold on to its memory until they notice.
        if isinstance(server, psutil.Popen) and not _server(cluster) and not _has_orphans():
            break
        time.sleep(0.5)
    raise ServiceFailed("postgres", "did not start")


def _becomes_ready(cluster: Cluster, server: psutil.Process, seconds: float) -> bool:
    wait_until(lambda: is_ready(cluster) or not is_alive(server), seconds)
    return is_ready(cluster)


def _has_orphans() -> bool:
    return "is still in use" in "".join(tail("postgres").splitlines()[-3:])


def _spawn(cluster: Cluster, programs: Path) -> psutil.Popen:
    # After a reboot these may name a stranger's process, which Postgres would take for a running server.
    (cluster.data / "postmaster.pid").unlink(missing_ok=True)
    (cluster.sockets / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
    options = [f"--{name}={value}" for name, value in SETTINGS.items()]
    with log_of("postgres").open("ab") as log:
        return psutil.Popen(
            [programs / "postgres", "-D", cluster.data, "-k", cluster.sockets, *options],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **cluster.account,
        )


def _server(cluster: Cluster) -> psutil.Process | None:
    """The process that the pid file names, if it really is this cluster's server."""
    with contextlib.suppress(IndexError, ValueError, psutil.Error):
        process = psutil.Process(int(_pid_file(cluster)[0]))
        if process.cmdline()[1:3] == ["-D", os.fspath(cluster.data)]:
            return process
    return None


def _pid_file(cluster: Cluster) -> list[str]:
    try:
        return [line.strip() for line in (cluster.data / "postmaster.pid").read_text().splitlines()]
    except OSError:
        return []
