import json
import os
import runpy
import subprocess
import sys
from datetime import date

import pytest
import tomli_w

from exploration.config.bundled import bundled
from exploration.pipeline import experiments, schedule
from exploration.tracking.store import client
from tests.airflow.driving import PATIENCE, run_by_cli, small

FILES = sorted(bundled("dags").glob("*.py"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_dag_has_a_runbook_retries_and_timeouts(path):
    dag = runpy.run_path(str(path))["dag"]
    assert dag.dag_id == path.stem
    assert dag.doc_md
    for task in dag.tasks:
        assert task.retries, task.task_id
        # A person may take as long as they like to approve.
        assert task.execution_timeout or task.task_id == "day.approve", task.task_id


def test_parsing_leaves_the_heavy_libraries_alone():
    files = [*map(str, FILES), *map(str, bundled("plugins").glob("*.py"))]
    script = f"import runpy, sys; [runpy.run_path(path) for path in {files}]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"mlflow", "lightgbm", "sklearn", "pandas", "plotly"} & set(loaded)


@pytest.fixture(scope="module")
def run_dag(tmp_path_factory):
    """Runs a DAG in one process, with no scheduler. The command fails if the run does."""
    environment = os.environ | {
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(bundled("dags")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }

    def airflow(*arguments):
        command = [sys.executable, "-m", "airflow", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    airflow("db", "migrate")
    return lambda dag, **conf: airflow("dags", "test", dag, "--conf", json.dumps(conf))


@pytest.fixture
def agrees_with_cli(run_dag, cli, rows, tmp_path):
    def check(spec):
        by_dag, by_cli = (spec | {"name": f"{spec['name']}-by-{way}"} for way in ("dag", "cli"))
        run_dag("run_experiment", spec=tomli_w.dumps(by_dag))
        run_by_cli(cli, tmp_path, by_cli)
        assert rows(by_dag["name"]) == rows(by_cli["name"])
        reports = [json.loads(cli("report", each["name"], "--json").stdout) for each in (by_dag, by_cli)]
        assert reports[0]["arms"] == reports[1]["arms"]
        assert reports[0]["days"] == spec["days"]
        return reports[0]

    return check


def test_the_dag_writes_the_rows_that_the_cli_does(agrees_with_cli, run_dag):
    agrees_with_cli(small("market", days=2))
    again = run_dag("run_experiment", spec=tomli_w.dumps(small("market-by-dag", days=2)))
    assert "there is nothing to do" in again


def test_enrolling_leaves_the_days_to_the_daily_cycle(run_dag):
    run_dag("run_experiment", spec=tomli_w.dumps(small("enrolling", daily=True)))
    enrolled = experiments.get("enrolling")
    experiments.delete("enrolling")
    assert (enrolled.day, enrolled.spec.daily) == (0, True)


def test_also_for_a_week_on_a_real_log(agrees_with_cli, cli, data):
    cli("import", data / "kdd2012/training_sample_10k.txt", "--format", "kdd2012", "--name", "kdd-for-dags")
    traffic = {"source": "kdd-for-dags", "searches_per_day": 5000, "warmup_days": 2}
    assert agrees_with_cli(small("kdd", days=7, model="lightgbm", traffic=traffic))["evidence"] == "fitted"


def test_compare_models_ranks_as_the_cli_does(run_dag, cli, data):
    log = data / "kdd2012/training_sample_10k.txt"
    cli("import", log, "--format", "kdd2012", "--name", "kdd-to-compare")
    printed = run_dag("compare_models", log="kdd-to-compare")
    ranked = json.loads(cli("compare-models", "kdd-to-compare", "--json").stdout)
    assert f"{ranked[0]['model']} has the lowest log loss" in printed
    assert all(f"{each['metrics']['log_loss']:.5f}" in printed for each in ranked)


def test_a_live_day_without_data_is_waited_for(run_dag, tmp_path):
    run_dag("run_experiment", spec=tomli_w.dumps(small("waiting", days=4, traffic={"watch": str(tmp_path)})))
    day, due = experiments.get("waiting").day, schedule.due(date.today())
    experiments.delete("waiting")
    assert day == 0
    assert ("waiting", 4, None) in due


def test_tune_policy_logs_its_result_and_tracks_its_trials(run_dag):
    printed = run_dag(
        "tune_policy", spec=tomli_w.dumps(small("tuned", days=2)), trials=2, seeds=1, fresh_seeds=2
    )
    with client() as mlflow:
        (tracked,) = mlflow.search_experiments(filter_string="name LIKE 'tune~tuned%'")
        confirmation, *trials = mlflow.search_runs([tracked.experiment_id])
    assert len(trials) == 2
    assert confirmation.data.tags["summary"] in printed
