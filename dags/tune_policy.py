"""
### Tune a policy

Searches one arm's policy parameters under the spec's guardrails, and confirms the winner on fresh seeds.

**Start:** press *Trigger* and paste a spec. The one that is filled in runs as it is.

**Read:** the task's log ends with the tuned spec, ready for `run_experiment`, and a line on what it gains.
Its link opens the trials in MLflow, where the confirmation run holds the chart of learning against cost.

A mistake in the form fails the task at once, and its log names the cause.
"""

from airflow.sdk import DAG

from exploration.airflow import tuning
from exploration.airflow.tasks import DEFAULT_ARGS

with DAG(
    "tune_policy",
    description="Find a policy's best settings under guardrails",
    doc_md=__doc__,
    schedule=None,
    params=tuning.params(),
    default_args=DEFAULT_ARGS,
    tags={"exploration"},
) as dag:
    tuning.Tune(task_id="tune")
