"""
### Compare click models on a log

Trains each chosen model on the same rows of a log, and ranks them by log loss on rows that none has seen.
If the log has a `pctr` column, that production score is ranked beside them.

**Start:** press *Trigger* and name a log that `exploration import` has stored, or give a file's full path.

**Read:** the table at the end of the task's log, or its link to the runs in MLflow.

A mistake in the form fails the task at once, and its log names the cause.
"""

from airflow.sdk import DAG

from exploration.airflow import comparison
from exploration.airflow.tasks import DEFAULT_ARGS

with DAG(
    "compare_models",
    description="Train click models on the same log, and rank them",
    doc_md=__doc__,
    schedule=None,
    params=comparison.params(),
    default_args=DEFAULT_ARGS,
    tags={"exploration"},
) as dag:
    comparison.CompareModels(task_id="compare")
