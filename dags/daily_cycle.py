"""
### Advance enrolled experiments, a day each day

Runs at midnight UTC. Each enrolled experiment that is behind gets its own run of `run_experiment`, so one
that fails, or waits for data or approval, holds up no other.

**Enrol:** switch on *One day a day* when you trigger `run_experiment`, or set `daily = true` in the spec.

| Task | Does |
|---|---|
| `find_due` | Works out from Postgres which day each experiment should have reached today |
| `trigger` | Starts a run of `run_experiment` for those days, and links to it |
| `outcome` | Ends as that run does |

| If | Then |
|---|---|
| Airflow was down for some days | Nothing to do: the next run catches up, in order |
| `outcome` failed | Open the run from `trigger`. Clear its failed task, or leave it for tomorrow's attempt |
| Today's data has arrived since midnight | Trigger this DAG. No day is ever run twice |
| Runs stay queued | Unpause `run_experiment` |
"""

from datetime import UTC, datetime
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, task_group

from exploration.airflow import daily
from exploration.airflow.tasks import DEFAULT_ARGS

with DAG(
    "daily_cycle",
    description="Advance every enrolled experiment by the days that are due",
    doc_md=__doc__,
    schedule="@daily",
    start_date=datetime(2025, 1, 1, tzinfo=UTC),
    # Missed days are counted in Postgres, for each experiment, and caught up by a single run.
    catchup=False,
    default_args=DEFAULT_ARGS,
    max_active_runs=256,
    tags={"exploration"},
) as dag:

    @task_group
    def experiment(run: Any, conf: Any) -> None:
        trigger = TriggerDagRunOperator(
            task_id="trigger", trigger_dag_id=daily.RUNNER, trigger_run_id=run, conf=conf, logical_date=None
        )
        trigger >> daily.Outcome(task_id="outcome", run=run)

    experiment.expand_kwargs(daily.FindDue(task_id="find_due").output)
