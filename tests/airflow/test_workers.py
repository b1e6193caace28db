"""docker-compose.yml's own commands and settings, run as local processes: Redis, two workers, and S3."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest

from exploration.pipeline.connection import connect
from exploration.services import airflow_server, mlflow_server, postgres
from exploration.services.access import HOST, Access, free_port
from exploration.services.daemon import Daemon
from exploration.services.logs import log_of, tail
from exploration.services.processes import wait_until
from exploration.storage.database import lock
from tests.airflow.driving import PATIENCE, Run, needs, run_by_cli, small
from tests.markets import sql

ROOT = Path(__file__).parents[2]
WORKERS = ("one", "two")
# The totals are kept by shard, so the report stands for them.
RAW = ("searches", "impressions", "candidates")
SECRETS = {
    name: secrets.token_hex(32)
    for name in ("POSTGRES_PASSWORD", "REDIS_PASSWORD", "AIRFLOW_PASSWORD", "SECRET_KEY", "JWT_SECRET")
} | {"FERNET_KEY": Access().fernet_key}


@pytest.fixture(scope="module")
def compose():
    needs("docker-compose")
    command = ["docker-compose", "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | SECRETS))["services"]


def test_compose_publishes_on_loopback_and_checks_health(compose):
    assert {port["host_ip"] for service in compose.values() for port in service.get("ports", [])} == {HOST}
    assert [name for name, service in compose.items() if "healthcheck" not in service] == ["migrate"]
    assert all(service["image"].partition(":")[2][0].isdigit() for service in compose.values())


def test_the_image_has_the_tested_airflow():
    import airflow

    assert f"FROM apache/airflow:{airflow.__version__}-" in (ROOT / "Dockerfile").read_text()


class Deployment:
    """Runs a Compose service on this machine, with only its addresses and folders changed."""

    def __init__(self, services, folder):
        self.services, self.folder, self.daemons = services, folder, []
        self.ports = {}
        for name in ("api", "mlflow", "redis", "s3"):
            self.ports[name] = free_port(taken=self.ports.values())
        self.url = f"http://{HOST}:{self.ports['api']}"
        self.s3 = {
            "key": "dummy",
            "secret": "dummy-secret",
            "endpoint_url": f"http://{HOST}:{self.ports['s3']}",
        }
        cluster, login = postgres.start(), f"exploration:{SECRETS['POSTGRES_PASSWORD']}@postgres"
        with closing(psycopg2.connect(cluster.url("postgres"))) as connection:
            connection.autocommit = True
            for name in ("airflow", "mlflow"):
                connection.cursor().execute(f"CREATE DATABASE compose_{name}")
        self.replacements = {
            f"{login}/airflow": cluster.url("compose_airflow").partition("//")[2],
            f"{login}/mlflow": cluster.url("compose_mlflow").partition("//")[2],
            f"{login}/exploration": cluster.url("exploration").partition("//")[2],
            "redis:6379": f"{HOST}:{self.ports['redis']}",
            **dict.fromkeys(("api-server:8080", f"{HOST}:8080"), f"{HOST}:{self.ports['api']}"),
            **dict.fromkeys(("mlflow:5000", f"{HOST}:5000"), f"{HOST}:{self.ports['mlflow']}"),
            "/opt/exploration": str(ROOT),
            "/state": str(folder),
            "$$": "$",
        }

    def environment(self, service):
        own = {name: self.localised(value) for name, value in self.services[service]["environment"].items()}
        local = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "AIRFLOW_HOME": str(self.folder / "airflow"),
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(self.ports["api"]),
            "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "20",  # five minutes by default
            "MLFLOW_HOST": HOST,
            "MLFLOW_PORT": str(self.ports["mlflow"]),
            "EXPLORATION_HANDOFF_URL": "s3://handoff/days",
            "AWS_ACCESS_KEY_ID": self.s3["key"],
            "AWS_SECRET_ACCESS_KEY": self.s3["secret"],
            "AWS_ENDPOINT_URL": self.s3["endpoint_url"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_RESPONSE_CHECKSUM_VALIDATION": "when_required",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        return own | local

    def command(self, service):
        return [self.localised(word) for word in self.services[service]["command"]]

    def localised(self, text):
        for old, new in self.replacements.items():
            text = text.replace(old, new)
        return text

    def start(self, service, *arguments, name=None, **environment):
        self.launch(
            name or service, [*self.command(service), *arguments], self.environment(service) | environment
        )

    def start_worker(self, name):
        # Each has a home of its own, so that nothing can pass between them on disk.
        own = (
            "--celery-hostname",
            f"{name}@%h",
            "--pid",
            str(self.folder / f"{name}-{len(self.daemons)}.pid"),
        )
        self.start("worker", *own, "--concurrency", "1", name=name, EXPLORATION_HOME=str(self.folder / name))

    def launch(self, name, command, environment):
        self.daemons.append(Daemon(f"compose-{name}"))
        self.daemons[-1].start(command, environment)

    def is_ready(self):
        for daemon in self.daemons:
            assert daemon.is_running(), tail(daemon.name)
        return (
            mlflow_server.answers(f"http://{HOST}:{self.ports['mlflow']}")
            and not airflow_server.unready(self.url, SECRETS["AIRFLOW_PASSWORD"])
            and all("ready." in log_of(f"compose-{name}").read_text() for name in WORKERS)
        )


@pytest.fixture(scope="module")
def deployment(compose, tmp_path_factory):
    needs("redis-server")
    needs("rclone")
    it = Deployment(compose, tmp_path_factory.mktemp("compose"))
    (it.folder / "s3/handoff").mkdir(parents=True)
    try:
        s3 = ["rclone", "serve", "s3", str(it.folder / "s3"), "--addr", f"{HOST}:{it.ports['s3']}", "-vv"]
        it.launch("s3", [*s3, "--auth-key", "{key},{secret}".format(**it.s3), "--config", ""], os.environ)
        it.start("redis", "--bind", HOST, "--port", str(it.ports["redis"]), "--dir", str(it.folder))
        it.start("mlflow")
        subprocess.run(it.command("migrate"), env=it.environment("migrate"), check=True, timeout=PATIENCE)
        for service in ("api-server", "scheduler", "dag-processor"):
            it.start(service)
        for name in WORKERS:
            it.start_worker(name)
        assert wait_until(it.is_ready, PATIENCE, pause=1)
        yield it
    finally:
        for daemon in reversed(it.daemons):
            daemon.stop()


def nearly(number):
    return pytest.approx(float(number), rel=1e-12)


def test_two_workers_and_three_shards_give_the_result_of_one_shard(deployment, cli, rows, tmp_path):
    with airflow_server.client(deployment.url, SECRETS["AIRFLOW_PASSWORD"]) as api:
        run = Run.of_spec(api, small("on-workers", days=2, shards=3)).ends()
        replays = run.tasks("day.replay")
        logs = "".join(run.log(task) for task in run.tasks())
    run_by_cli(cli, tmp_path, small("on-one", days=2))

    assert len(replays) == 6
    for name in WORKERS:
        assert "day.replay" in log_of(f"compose-{name}").read_text()
    assert "CREATE OBJECT" in log_of("compose-s3").read_text()
    assert rows("on-workers", RAW) == rows("on-one", RAW)
    # Workers have their own environment, and BLAS kernels differ in a standard error's last digits.
    on_workers = json.loads(cli("report", "on-workers", "--json").stdout)
    on_one = json.loads(cli("report", "on-one", "--json").stdout, parse_float=nearly)
    assert on_workers["arms"] == on_one["arms"]
    assert not any(secret in logs for secret in SECRETS.values())


def test_a_killed_workers_task_is_done_again_by_another(deployment, cli, rows, tmp_path):
    with airflow_server.client(deployment.url, SECRETS["AIRFLOW_PASSWORD"]) as api:
        # The lock keeps the replay task running until its worker is killed.
        with connect().transaction() as connection:
            lock(connection, "shard 0 of orphaned")
            run = Run.of_spec(api, small("orphaned"))
            assert wait_until(lambda: sql("SELECT 1 FROM pg_locks WHERE NOT granted"), PATIENCE, pause=0.5)
            for process in [each for name in WORKERS for each in Daemon(f"compose-{name}").processes()]:
                process.kill()
        deployment.start_worker("three")
        run_by_cli(cli, tmp_path, small("unharmed"))
        assert [task["try_number"] for task in run.ends().tasks("day.replay")] == [2]
    assert rows("orphaned", RAW) == rows("unharmed", RAW)
