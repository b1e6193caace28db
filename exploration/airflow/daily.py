"""The tasks of `daily_cycle`, which hands each experiment's due days to a run of `run_experiment`."""

from datetime import UTC, datetime
from typing import Any

from airflow.sdk import BaseOperator, BaseSensorOperator, Context
from airflow.sdk.exceptions import AirflowFailException

RUNNER = "run_experiment"


class FindDue(BaseOperator):
    """Names a new run for each enrolled experiment that is behind, and the day it should reach."""

    def execute(self, context: Context) -> list[dict[str, Any]]:
        from exploration.pipeline import schedule

        now = datetime.now(UTC)
        today = max(now, context.get("logical_date") or now).astimezone(UTC).date()
        runs, summary = [], []
        for name, day, last_run in schedule.due(today):
            if last_run and _is_in(context, last_run, ["queued", "running"]):
                self.log.info("%s is left to the run %s, which has not ended.", name, last_run)
                continue
            # Airflow refuses ".." in a run's id.
            run = f"daily__{name.replace('.', '_')}__{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%f}"
            schedule.hand_over(name, run)
            runs.append({"run": run, "conf": {"name": name, "through_day": day}})
            summary.append(f"{name} through day {day}")
        self.log.info("Due on %s: %s.", today, ", ".join(summary) or "nothing")
        return runs


class Outcome(BaseSensorOperator):
    """Ends as the run does, and holds no worker while it waits."""

    template_fields = ("run",)

    def __init__(self, *, run: Any, **kwargs: Any) -> None:
        # Much sooner, and the scheduler may hear that one poke ended only after it has queued the next.
        pace: dict[str, Any] = {"poke_interval": 30, "exponential_backoff": True, "max_wait": 600}
        super().__init__(mode="reschedule", **pace, **kwargs)
        self.run = run

    def poke(self, context: Context) -> bool:
        if _is_in(context, self.run, ["queued", "running"]):
            self.log.info("The run %s of %s has not ended.", self.run, RUNNER)
            return False
        if not _is_in(context, self.run, ["success"]):
            raise AirflowFailException(f"The run {self.run} of {RUNNER} failed, or was deleted.")
        return True

    def execute(self, context: Context) -> None:
        super().execute(context)
        self.log.info("The run %s of %s succeeded.", self.run, RUNNER)


def _is_in(context: Any, run: str, states: list[str]) -> bool:
    return context["ti"].get_dr_count(dag_id=RUNNER, run_ids=[run], states=states) > 0
