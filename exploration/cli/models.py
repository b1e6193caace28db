"""Commands that train, compare and roll back click models."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exploration.cli.options import Json, Log, ReadOptions, reads_files
from exploration.errors import UserError

if TYPE_CHECKING:
    from exploration.pipeline.models import Trained

app = typer.Typer()

Test = Annotated[Path | None, typer.Option(metavar="FILE", help="Judge on this file, not on rows held out.")]


@app.command()
@reads_files
def train(
    log: Log,
    reading: ReadOptions,
    model: Annotated[str, typer.Option(help="A file in models/, or a path.")] = "lightgbm",
    test: Test = None,
    predictions: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write a pctr for each row of --test.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Train a click model on a log, and track it in MLflow."""
    from exploration.cli.printing import table
    from exploration.pipeline import models
    from exploration.report import files

    if predictions and not test:
        raise UserError("--predictions needs --test FILE, the rows to predict.")
    if predictions and test and predictions.resolve() in (test.resolve(), Path(log).resolve()):
        raise UserError(f"--predictions would overwrite {predictions}, which is an input.")
    trained, pctr = models.train(log, model, test, reading)
    if predictions:
        files.write(predictions, "".join(f"{value}\n" for value in ["pctr", *pctr.tolist()]))
    if as_json:
        print(json.dumps(trained._asdict(), indent=2))
        return
    suffixes = {"all": "", "frozen": "_frozen", "cold": "_cold", "warm": "_warm"}
    rows = [
        {"ads": ads} | _scores(trained, end)
        for ads, end in suffixes.items()
        if f"auc{end}" in trained.metrics
    ]
    if rows:
        table(f"{trained.model}, judged on {trained.judged_on}", rows)
    print(f"Position weights: {', '.join(f'{weight:.3g}' for weight in trained.position_weights)}")
    print(f"Registered in MLflow as {trained.uri}")


@app.command()
@reads_files
def compare_models(
    log: Log,
    reading: ReadOptions,
    model: Annotated[
        list[str] | None, typer.Option(help="Repeatable; by default every file in models/.")
    ] = None,
    test: Test = None,
    as_json: Json = False,
) -> None:
    """Train several click models on the same rows of a log, and rank them."""
    from exploration.cli.printing import table
    from exploration.pipeline import models

    ranked = models.compare_models(log, model or (), test, reading)
    if as_json:
        print(json.dumps([each._asdict() for each in ranked], indent=2))
        return
    rows = [
        {"rank": rank, "model": each.model}
        | _scores(each)
        | {
            "cold log loss": each.metrics.get("log_loss_cold"),
            "cold calibration": each.metrics.get("calibration_cold"),
        }
        for rank, each in enumerate(ranked, 1)
    ]
    table(f"Judged on {ranked[0].judged_on}", rows)


@app.command()
def rollback(
    name: str,
    arm: Annotated[str | None, typer.Option(help="Only this arm.")] = None,
    to: Annotated[
        int | None, typer.Option(metavar="VERSION", help="By default, the one served before.")
    ] = None,
) -> None:
    """Serve an earlier click model from an experiment's next day on."""
    from exploration.pipeline import overruling

    print(overruling.roll_back(name, arm, to))


def _scores(trained: "Trained", suffix: str = "") -> dict[str, float]:
    scores = {
        name.replace("_", " "): trained.metrics[name + suffix] for name in ("log_loss", "auc", "calibration")
    }
    return {"impressions": int(trained.metrics[f"impressions{suffix}"])} | scores
