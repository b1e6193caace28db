"""
### Run an experiment

Replays traffic through exploration and the auction, one day after another, and reports how each arm did.

**Start:** press *Trigger*. The defaults run as they are. For more arms or other auction settings, paste a
whole spec under *Instead of the form*.

**Read:** the run's *Report* tab, or *Experiments* in the navigation. Each `retrain` links to its MLflow run.

| Task | Does |
|---|---|
| `start` | Checks the spec, then creates and warms up the experiment, or finds where it stands |
| `replay` | Serves a shard of the day's searches |
| `log` | Copies that shard into Postgres |
| `retrain` | Trains the next day's click models |
| `approve` | With *Approve models*, waits under *Required Actions* for a person's answer |
| `report` | Updates the report and finishes the day |

| If | Then |
|---|---|
| `start` failed | Its log names the mistake. Trigger again with that put right |
| Another task failed | Fix the cause and clear the task with its downstream. The run resumes there |
| You want more days | Trigger again with the same settings and a larger *Days* |
| The day's tasks were skipped | There was nothing to do yet: see the log of `start` or `replay` |

Clearing a finished task is harmless: it finds its work done.
"""

from airflow.sdk import DAG, task_group

from exploration.airflow import day, form
from exploration.airflow.tasks import DEFAULT_ARGS

with DAG(
    "run_experiment",
    description="Replay, log, retrain and report, day after day",
    doc_md=__doc__,
    schedule=None,
    params=form.params(),
    default_args=DEFAULT_ARGS,
    # A run that waits for approval uses no worker, so it should not keep others queued.
    max_active_runs=256,
    max_active_tasks=1000,
    tags={"exploration"},
) as dag:
    shards = day.Start(task_id="start").output

    @task_group(group_id="day")
    def one_day() -> None:
        replay = day.Step.partial(task_id="replay", step="replay").expand(shard=shards)
        log = day.Step.partial(task_id="log", step="log").expand(shard=shards)
        retrain = day.Retrain(task_id="retrain", step="retrain")
        report = day.Step(task_id="report", step="report")
        replay >> log >> retrain >> day.Approve(task_id="approve") >> report

    one_day.loop(max_iterations=day.MAX_DAYS, until=day.last_day_done)
