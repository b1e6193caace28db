"""The form and the one task of `compare_models`."""

from pathlib import Path

from airflow.sdk import BaseOperator, Context, Param

from exploration.airflow.links import MlflowLink, comparison_page
from exploration.airflow.tasks import explained
from exploration.config.models import bundled_models

_SCORES = ("log_loss", "auc", "calibration", "log_loss_cold", "calibration_cold")
_LINK = "Compare models in MLflow"


def params() -> dict[str, Param]:
    models = sorted(bundled_models())
    return {
        "log": Param(
            type="string",
            minLength=1,
            title="Log",
            description="An imported log's name, or a log file's full path.",
        ),
        "models": Param(
            models, type="array", examples=models, minItems=1, title="Models", description="Files in models/."
        ),
        "test": Param(
            None,
            type=["string", "null"],
            title="Test file",
            description="The full path of rows to judge on. Left empty, part of the log is held out.",
        ),
    }


class CompareModels(BaseOperator):
    operator_extra_links = (MlflowLink(_LINK),)

    def execute(self, context: Context) -> None:
        from exploration.pipeline.models import compare_models

        values = context["params"]
        test = Path(values["test"]) if values["test"] else None
        with explained(retry=False):
            ranked = compare_models(values["log"].strip(), values["models"], test)
        best = ranked[0]
        self.mlflow_pages = {_LINK: comparison_page(best.mlflow_experiment, [each.run_id for each in ranked])}
        self.log.info("%s", _row("model", *_SCORES))
        for each in ranked:
            self.log.info("%s", _row(each.model, *(_number(each.metrics.get(key)) for key in _SCORES)))
        self.log.info("%s has the lowest log loss, judged on %s.", best.model, best.judged_on)


def _row(model: str, *cells: str) -> str:
    return f"{model:<20}" + "".join(f"{cell:>18}" for cell in cells)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.5f}"
