"""Commands that write, run, list and delete experiments."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from exploration.cli.options import Json, SpecFile
from exploration.errors import NotYet, UserError, suggestion

if TYPE_CHECKING:
    from exploration.config.spec import Spec

app = typer.Typer()

_TEMPLATE = Path(__file__).with_name("experiment.toml")


@app.command()
def demo(days: Annotated[int, typer.Option(help="How many days to run.")] = 14) -> None:
    """Run a whole experiment on the built-in market."""
    from exploration.config.spec import Spec
    from exploration.pipeline import experiments

    arms = {"control": {"policy": "none"}, "explore": {"policy": "ucb"}}
    spec = Spec.parse({"name": "demo", "days": days, "arms": arms}, "The demo")
    earlier = [each.resolved["days"] for each in experiments.listed() if each.name == spec.name]
    _run(spec.changed(days=max([days, *earlier])), as_json=False)


@app.command()
def init(path: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("experiment.toml")) -> None:
    """Write a commented spec to start from."""
    try:
        with path.open("x") as file:
            file.write(_TEMPLATE.read_text())
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
    print(f"Wrote {path}. Edit it, then: exploration run {path}")


@app.command()
def run(spec: SpecFile, as_json: Json = False) -> None:
    """Run, resume or extend an experiment, and print its report."""
    from exploration.config.spec import Spec

    read = Spec.read(spec)
    if read.approve:
        raise UserError("With approve = true a person approves each model in Airflow, so run it from there.")
    _run(read, as_json)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List experiments and imported logs."""
    from exploration.cli.printing import table
    from exploration.pipeline import experiments, logs

    found = {
        "experiments": [
            {
                "name": each.name,
                "day": each.day,
                "days": each.resolved["days"],
                "evidence": each.evidence,
                "arms": list(each.resolved["arms"]),
                "created": f"{each.created_at:%Y-%m-%d %H:%M} UTC",
            }
            for each in experiments.listed()
        ],
        "logs": [{"name": log.name, "format": log.format, "rows": log.rows} for log in logs.listed()],
    }
    if as_json:
        print(json.dumps(found, indent=2))
        return
    for title, rows in found.items():
        if rows:
            table(title.capitalize(), rows)
    if not any(found.values()):
        print("Nothing here yet. Try: exploration demo")


@app.command()
def delete(
    name: str,
    log: Annotated[
        bool, typer.Option("--log", help="The log, where an experiment has the same name.")
    ] = False,
) -> None:
    """Delete an experiment, with its rows and models, or an imported log."""
    from exploration.pipeline import experiments, logs

    names = [each.name for each in experiments.listed()]
    if name in names and not log:
        experiments.delete(name)
        print(f"Deleted the experiment {name}.")
    elif logs.exists(name):
        logs.delete(name)
        print(f"Deleted the log {name}.")
    else:
        known = [*names, *(each.name for each in logs.listed())]
        raise UserError(
            f"There is no {'' if log else 'experiment or '}log named {name!r}. {suggestion(name, known)}"
        )


def _run(spec: "Spec", as_json: bool) -> None:
    from exploration.pipeline import reports
    from exploration.report import terminal

    waiting = {}
    try:
        _advance(spec)
    except NotYet as reason:
        waiting["waiting"] = str(reason)
    report = reports.latest(spec.name)
    page = report and reports.write_page(spec.name)
    if as_json:
        print(
            json.dumps((report or {"name": spec.name, "evidence": "observed", "days": 0}) | waiting, indent=2)
        )
        return
    if report:
        terminal.show(report)
        print(f"Report: {page}")
    if waiting:
        print(waiting["waiting"])


def _advance(spec: "Spec") -> None:
    from exploration.cli.printing import progress
    from exploration.pipeline import experiments, steps
    from exploration.pipeline.connection import connect

    connect()  # so that no progress bar comes before a message about the database
    with progress() as bars:
        warmup = bars.add_task("Warm-up", total=spec.traffic.warmup_days + 1)
        experiment = experiments.start(spec, lambda _: bars.advance(warmup))
        bars.update(warmup, completed=spec.traffic.warmup_days + 1)
        last, restated = experiment.spec.days, False
        days = bars.add_task("Days", total=last, completed=experiment.day)
        for day, step in steps.run(experiment):
            if day <= experiment.day and not restated:
                restated = True
                bars.console.print(f"Late rows have arrived: restating from day {day}.")
            bars.update(
                days, description=f"Day {day}: {step}", completed=day - 1 + steps.STEPS.index(step) / 4
            )
        bars.update(days, description=f"{last} days", completed=last)
