"""The tasks of `run_experiment`: one that starts it, and the steps of a day."""

from typing import TYPE_CHECKING, Any, NamedTuple

from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLOperator
from airflow.sdk import BaseOperator, Context, LoopDecision

from exploration.airflow import form
from exploration.airflow.links import MlflowLink, comparison_page
from exploration.airflow.tasks import explained

if TYPE_CHECKING:
    from exploration.storage.experiments import Experiment
    from exploration.storage.trainings import Training

MAX_DAYS = 1000


class Plan(NamedTuple):
    """The days that a run covers. The loop's first pass is `first_day`."""

    name: str
    first_day: int
    last_day: int

    @classmethod
    def of(cls, context: Any) -> "Plan":
        return cls(**context["ti"].xcom_pull(task_ids="start", key="plan"))


def name_and_day(context: Any) -> tuple[str, int]:
    plan = Plan.of(context)
    return plan.name, plan.first_day + context["loop"].index - 1


class Start(BaseOperator):
    """Creates and warms up the experiment, or picks it up where it stands. Returns its shards."""

    def execute(self, context: Context) -> list[int]:
        from exploration.pipeline import experiments

        values = context["params"]
        with explained(retry=False):
            if through_day := values["through_day"]:
                experiment = experiments.refreshed(values["name"])
            else:
                experiment = experiments.start(form.spec_from(values))
            spec, done = experiment.spec, experiment.day
        by_calendar = spec.daily and not spec.traffic.watch
        last_day = min(spec.days, through_day or (done if by_calendar else spec.days))
        context["ti"].xcom_push("plan", Plan(spec.name, done + 1, last_day)._asdict())
        standing = f"{spec.name} has finished {done} of {spec.days} days"
        if done < last_day:
            self.log.info("%s; this run does days %d to %d.", standing, done + 1, last_day)
            return list(range(spec.shards))
        rest = "daily_cycle does the rest" if spec.daily and done < spec.days else "there is nothing to do"
        self.log.info("%s; %s.", standing, rest)
        return []


class Step(BaseOperator):
    """Calls the pipeline's step of this name. Every failure is retried, since steps can be repeated."""

    def __init__(self, *, step: str, shard: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.step = step
        self.shard = shard

    def execute(self, context: Context) -> None:
        from exploration.pipeline import steps

        name, day = name_and_day(context)
        shard = () if self.shard is None else (self.shard,)
        with explained(retry=True):
            self.log.info("%s", getattr(steps, self.step)(name, day, *shard))


class Retrain(Step):
    operator_extra_links = (MlflowLink("MLflow run"), MlflowLink("Compare arms in MLflow"))

    def execute(self, context: Context) -> None:
        from exploration.pipeline import experiments

        super().execute(context)
        name, day = name_and_day(context)
        experiment = experiments.get(name)
        trained = _trainings(experiment, day)
        shown = min(trained, key=lambda training: training.arm == experiment.spec.control)
        runs = sorted({training.run_id for training in trained})
        self.mlflow_pages = {
            "MLflow run": f"experiments/{shown.mlflow_experiment}/runs/{shown.run_id}",
            "Compare arms in MLflow": comparison_page(shown.mlflow_experiment, runs),
        }


class Approve(ApprovalOperator):
    """Asks a person before the day's new models are served, if the spec says so."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(subject="Serve the new click models?", execution_timeout=None, **kwargs)

    def execute(self, context: Context) -> None:
        from exploration.pipeline import experiments

        name, day = name_and_day(context)
        experiment = experiments.get(name)
        new = [each for each in _trainings(experiment, day) if each.champion == each.challenger]
        if not (experiment.resolved["approve"] and new and experiment.day < day):
            self.log.info("Day %d has nothing that needs approval.", day)
            return
        self.subject = f"Serve the click models that {name} trained on day {day}?"
        self.body = "\n".join(f"- `{each.arm}`, version {each.challenger}: {each.reason}" for each in new)
        self.body += "\n\nIf you reject them, the experiment goes on with the models it has."
        super().execute(context)

    def execute_complete(self, context: Context, event: dict[str, Any]) -> None:
        from exploration.pipeline import overruling

        # Past ApprovalOperator, which on a refusal would skip the rest of the day.
        answer = HITLOperator.execute_complete(self, context, event)
        name, day = name_and_day(context)
        if answer["chosen_options"] == [self.APPROVE]:
            self.log.info("The models of day %d were approved.", day)
            return
        with explained(retry=True):
            self.log.info("Rejected. %s", overruling.reject(name, day))


def last_day_done(**context: Any) -> LoopDecision:
    """Ends the loop after the run's last day."""
    plan, (_, day) = Plan.of(context), name_and_day(context)
    return LoopDecision(stop=day >= plan.last_day, reason=f"Day {day} of {plan.last_day} is done.")


def _trainings(experiment: "Experiment", day: int) -> "list[Training]":
    from exploration.pipeline.connection import connect
    from exploration.storage import trainings

    with connect().transaction() as connection:
        return list(trainings.of_day(connection, experiment.id, day).values())
