"""The form and the one task of `tune_policy`."""

from airflow.sdk import BaseOperator, Context, Param

from exploration.airflow.links import MlflowLink
from exploration.airflow.tasks import explained
from exploration.config.section import parse_toml
from exploration.config.spec import Spec

_LINK = "Trials in MLflow"
_EXAMPLE = 'name = "cold-ads"\n\n[arms.control]\npolicy = "none"\n\n[arms.explore]\npolicy = "voi"\n'


def params() -> dict[str, Param]:
    return {
        "spec": Param(
            _EXAMPLE,
            "In TOML. Its [report] table holds the goal and the guardrails.",
            title="Spec",
            type="string",
            format="multiline",
        ),
        "arm": Param(None, "Which arm, if several explore.", title="Arm", type=["string", "null"]),
        "trials": Param(24, "How many settings to try.", title="Trials", type="integer", minimum=1),
        "seeds": Param(2, "Reruns of each trial.", title="Seeds", type="integer", minimum=1),
        "fresh_seeds": Param(
            4, "Reruns that confirm the winner.", title="Fresh seeds", type="integer", minimum=2
        ),
    }


class Tune(BaseOperator):
    operator_extra_links = (MlflowLink(_LINK),)

    def execute(self, context: Context) -> None:
        from exploration.pipeline.tuning import tune

        values = context["params"]
        with explained(retry=False):
            spec = Spec.parse(parse_toml(values["spec"].encode(), "The spec"))
            tuned = tune(
                spec, values["arm"] or None, values["trials"], values["seeds"], values["fresh_seeds"]
            )
        self.mlflow_pages = {_LINK: f"experiments/{tuned.mlflow_experiment}/runs"}
        if tuned.spec:
            self.log.info("The tuned spec, to paste into run_experiment:\n%s", tuned.spec)
        self.log.info("%s", tuned.summary)
