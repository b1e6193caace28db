"""Commands that report on an experiment, or plan one."""

import json
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exploration.cli.options import Json, Log, ReadOptions, SpecFile, reads_files
from exploration.errors import UserError

if TYPE_CHECKING:
    from exploration.config.auction import Auction

app = typer.Typer()

HtmlFile = Annotated[Path | None, typer.Option("--html", help="Also write the page to this file.")]
CsvFile = Annotated[Path | None, typer.Option("--csv", help="Also write the results to this file.")]


@app.command()
def report(name: str, as_json: Json = False, html: HtmlFile = None, csv: CsvFile = None) -> None:
    """Show an experiment's report, as of its last finished day."""
    from exploration.pipeline import reports

    deliver(reports.finished(name), as_json, html, csv)


@app.command()
@reads_files
def analyze(
    log: Log,
    reading: ReadOptions,
    control: Annotated[
        str | None, typer.Option(metavar="ARM", help="The baseline; `control` unless given.")
    ] = None,
    shares: Annotated[
        str | None, typer.Option(metavar="A=1,B=1", help="The planned split; equal unless given.")
    ] = None,
    position_weights: Annotated[
        str | None, typer.Option(metavar="1,0.6,..", help="From the top position down.")
    ] = None,
    north_slots: Annotated[
        int | None, typer.Option(min=0, help="How many positions are north; 3 unless given.")
    ] = None,
    start: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d"], help="Day 1. Earlier days are the pre-period.")
    ] = None,
    isolated: Annotated[
        bool, typer.Option("--isolated", help="Each arm had its own counters and model.")
    ] = False,
    spec: Annotated[
        Path | None, typer.Option(help="Take the arms, auction and margins from this spec.")
    ] = None,
    as_json: Json = False,
    html: HtmlFile = None,
    csv: CsvFile = None,
) -> None:
    """Report on a live bucket test from its log."""
    from exploration.config.spec import Spec
    from exploration.pipeline.analyze import BucketTest, analyze
    from exploration.pipeline.logs import source_of

    source = source_of(log)
    for path in filter(None, (html, csv)):
        if isinstance(source, Path) and path.resolve() == source.resolve():
            raise UserError(f"{path} is the log itself. Write the report to another file.")
    test = BucketTest.of(Spec.read(spec)) if spec else BucketTest()
    test = replace(
        test,
        control=control or test.control,
        shares=_shares(shares) if shares else test.shares,
        auction=_auction(test.auction, position_weights, north_slots),
        isolated=isolated or test.isolated,
        start=start.date() if start else None,
    )
    deliver(analyze(source, test, reading), as_json, html, csv)


@app.command()
def power(
    spec: SpecFile,
    lift: Annotated[float, typer.Option(help="The lift to be shown: 0.02 is 2%.")] = 0.02,
    power: Annotated[float, typer.Option(help="The chance of showing it, if it is real.")] = 0.8,
    pilot_days: Annotated[int, typer.Option(min=2, max=60, help="Days to simulate first.")] = 7,
    as_json: Json = False,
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


def _shares(text: str) -> dict[str, float]:
    pairs = [part.rpartition("=") for part in text.split(",")]
    try:
        shares = {arm.strip(): float(share.strip().removesuffix("%")) for arm, _, share in pairs}
    except ValueError:
        shares = {}
    if len(shares) < len(pairs) or not all(arm and 1e-9 <= share <= 1e9 for arm, share in shares.items()):
        raise UserError(
            f"--shares should give each arm a number above 0, as in control=95,boost=5, not {text!r}."
        )
    return shares


def _auction(auction: "Auction", position_weights: str | None, north_slots: int | None) -> "Auction":
    """A log's positions say how many ads were shown, so the number of south slots does not matter."""
    values = auction.model_dump(exclude_unset=True) | {"south_slots": 0}
    if position_weights is not None:
        values["position_weights"] = [weight.strip() for weight in position_weights.split(",")]
    if north_slots is not None:
        values["north_slots"] = north_slots
    return auction.parse(values, "--position-weights or --north-slots")
