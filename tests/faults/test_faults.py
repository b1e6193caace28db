"""Each disturbed run must end with the numbers of an undisturbed one."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.pipeline import experiments, replaying, steps
from exploration.storage import bulk
from exploration.storage.database import Database, DatabaseUnavailable, execute
from tests.docs import blocks
from tests.faults.runs import EXPLORATION, Home, ended, new_home, spec_file, wait_for
from tests.markets import sql


def done(name, step):
    query = "SELECT 1 FROM steps JOIN experiments ON id = experiment_id WHERE name = :name AND step = :step"
    return sql(query, name=name, step=step)


def test_killed_in_each_step(home, undisturbed, tmp_path):
    spec, shared = spec_file(tmp_path, "killed"), Home(home)
    warming_up = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ExclusiveLock'"
    for moment in [
        lambda: sql(warming_up),
        *(lambda step=step: done("killed", step) for step in steps.STEPS),
    ]:
        process = shared.start("run", spec)
        wait_for(moment)
        time.sleep(0.03)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    shared.run(spec)
    assert shared.numbers("killed") == undisturbed


def test_postgres_crashes_during_copy(undisturbed, tmp_path, monkeypatch):
    encode = bulk.encode

    def crashing(schema, batches):
        for chunk in encode(schema, batches):
            yield chunk
            if chunk and "price" in schema.names and server.is_running():
                server.send_signal(signal.SIGQUIT)
                server.wait(60)

    with new_home() as own, monkeypatch.context() as patch:
        patch.setenv("EXPLORATION_HOME", str(own.path))
        experiments.start(Spec.read(spec := spec_file(tmp_path, "crashed")))
        [(backend,)] = sql("SELECT pg_backend_pid()")
        server = psutil.Process(backend).parent()
        steps.replay("crashed", 1)
        patch.setattr(bulk, "encode", crashing)
        with pytest.raises(DatabaseUnavailable):
            steps.log("crashed", 1)
        own.run(spec)
        assert own.numbers("crashed") == undisturbed


def test_mlflow_is_unreachable_during_retraining(home, undisturbed, tmp_path):
    experiments.start(Spec.read(spec := spec_file(tmp_path, "untracked")))
    steps.replay("untracked", 1)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        uri = f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}"
        message = Home(home, MLFLOW_TRACKING_URI=uri, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0").run(spec, code=2)
    assert "Cannot use MLflow" in message
    assert "hunter2" not in message
    assert (len(done("untracked", "log")), done("untracked", "retrain")) == (1, [])
    Home(home).run(spec)
    assert Home(home).numbers("untracked") == undisturbed


def test_hand_off_files_are_cut_short_or_lost(home, undisturbed, tmp_path):
    experiment = experiments.start(Spec.read(spec := spec_file(tmp_path, "cut")))
    steps.replay("cut", 1)
    file = next((home / "handoff" / experiment.token).rglob("impressions-0.parquet"))
    os.truncate(file, file.stat().st_size // 2)
    for step in (steps.log, steps.retrain, steps.report):
        step("cut", 1)
    steps.replay("cut", 2)
    replaying.handoff(experiment, 2, 0).clear()
    Home(home).run(spec)
    assert Home(home).numbers("cut") == undisturbed


@contextmanager
def small_disk(own):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=400m,mode=755", "tmpfs", own.path], check=False
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield
    finally:
        own.call("down")
        subprocess.run(["umount", "--lazy", own.path], check=True)


def test_the_disk_fills_up(undisturbed, tmp_path):
    with new_home() as own, small_disk(own):
        own.run(spec_file(tmp_path, "full", days=1))
        spec, ballast = spec_file(tmp_path, "full"), own.path / "ballast"
        # Too little for the hand-off files, and then enough for them but not for Postgres.
        for room in (200_000, 6_000_000):
            ballast.write_bytes(bytes(shutil.disk_usage(own.path).free - room))
            assert "No space left" in own.run(spec, code=2).splitlines()[-1]
            ballast.unlink()
        own.run(spec)
        assert own.numbers("full") == undisturbed


def test_deleted_during_a_run(home, undisturbed, tmp_path):
    shared = Home(home)
    process = shared.start("run", spec_file(tmp_path, "deleted", days=200))
    wait_for(lambda: done("deleted", "log"))
    experiment = experiments.get("deleted")
    experiments.delete("deleted")
    assert "no experiment named 'deleted'" in ended(process, code=2)
    assert not (home / "handoff" / experiment.token).exists()
    assert not sql("SELECT 1 FROM pg_tables WHERE strpos(tablename, :part) > 0", part=f"_e{experiment.id}_d")
    shared.run(spec_file(tmp_path, "deleted"))
    assert shared.numbers("deleted") == undisturbed


def test_a_database_of_a_newer_release_is_refused_untouched():
    with new_home() as own:
        database = Database(url := own.url())
        with database.transaction() as connection:
            execute(connection, "UPDATE alembic_version SET version_num = '9999'")
            before = execute(connection, "SELECT pg_current_xact_id()::text::bigint").scalar()
        with pytest.raises(UserError, match="newer release"):
            Database(url)
        assert "newer release" in own.call("demo", code=2)
        with database.transaction() as connection:
            assert execute(connection, "SELECT pg_current_xact_id()::text::bigint").scalar() == before + 1


def test_pruning_keeps_the_report_and_the_run_goes_on(home, undisturbed, tmp_path):
    shared = Home(home)
    shared.run(spec_file(tmp_path, "pruned", days=1))
    assert "no raw rows that old" in shared.call("prune", "pruned", "--keep-days", 1)
    assert "up to day 1" in shared.call("prune", "pruned", "--keep-days", 0)
    shared.run(spec_file(tmp_path, "pruned"))
    arms, rows = shared.numbers("pruned")
    assert (arms, rows["ad_days"]) == (undisturbed[0], undisturbed[1]["ad_days"])
    assert sql("SELECT DISTINCT day FROM exploration.searches WHERE experiment = 'pruned'") == [(2,)]


def test_backup_and_restore_as_documented(undisturbed, tmp_path):
    with new_home() as own:
        own.run(spec_file(tmp_path, "restored", days=1))
        status = json.loads(own.call("status", "--json"))["database"]
        path = os.pathsep.join(
            [str(Path(status["psql"].split()[0]).parent), str(Path(EXPLORATION).parent), os.environ["PATH"]]
        )
        environment = os.environ | own.environment | {"DATABASE": status["url"], "PATH": path}
        backup, restore = blocks("docs/database.md", "sh")[-2:]
        subprocess.run(["sh", "-ec", backup], cwd=tmp_path, env=environment, check=True)
        own.call("down")
        shutil.rmtree(own.path)
        subprocess.run(["sh", "-ec", restore], cwd=tmp_path, env=environment, check=True)
        own.run(spec_file(tmp_path, "restored"))
        assert own.numbers("restored") == undisturbed
