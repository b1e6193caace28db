"""Commands that report on an experiment, or plan one."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print only the JSON.")]
HtmlFile = Annotated[Path | None, typer.Option("--html", help="Also write the page to this file.")]
CsvFile = Annotated[Path | None, typer.Option("--csv", help="Also write the results to this file.")]


@app.command()
def report(name: str, as_json: AsJson = False, html: HtmlFile = None, csv: CsvFile = None) -> None:
    """Show an experiment's report, as of its last finished day."""
    from exploration.pipeline import reports

    deliver(reports.finished(name), as_json, html, csv)


@app.command()
def power(
    spec: Path,
    lift: Annotated[float, typer.Option(help="The lift to be shown: 0.02 is 2%.")] = 0.02,
    power: Annotated[float, typer.Option(help="The chance of showing it, if it is real.")] = 0.8,
    pilot_days: Annotated[int, typer.Option(min=2, max=60, help="Days to simulate first.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Estimate how many days the spec needs to show a lift."""
    from exploration.config.spec import Spec
    from exploration.pipeline.power import days_needed
    from exploration.report import terminal

    plan = days_needed(Spec.read(spec), lift, power, pilot_days)
    if as_json:
        print(json.dumps(plan, indent=2, allow_nan=False))
    else:
        terminal.show_plan(plan)


def deliver(report: dict[str, Any], as_json: bool, html: Path | None, csv: Path | None) -> None:
    from exploration.report import files, terminal
    from exploration.report.html import render

    written = [
        files.write(path, form(report)) for path, form in ((html, render), (csv, files.as_csv)) if path
    ]
    if as_json:
        print(json.dumps(report, indent=2, allow_nan=False))
    else:
        terminal.show(report)
    for path in written:
        print(f"Wrote {path}", file=sys.stderr)
