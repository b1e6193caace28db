"""Commands that hand an experiment to an ad server, or its log to other tools."""

from pathlib import Path
from typing import Annotated

import typer

from exploration.errors import UserError

app = typer.Typer()


@app.command()
def export(
    name: str,
    to: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write what an ad server needs for the next day.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write its log: .parquet, .csv, .csv.gz or .csv.zst.")
    ] = None,
) -> None:
    """Export an experiment's arms for an ad server, or its log as the log table."""
    if not (to or log):
        raise UserError("Say what to export: --to FOLDER for an ad server, or --log FILE.")
    if log:
        from exploration.pipeline.own_log import export_log

        experiment, days, rows = export_log(name, log)
        print(f"Wrote {rows:,} rows of days {days[0]} to {days[-1]} to {log}.")
        if experiment.spec.special_log != "all" and not experiment.spec.traffic.watch:
            print(
                "It has unshown ads only where the coin came up. To replay it or check its prices, the "
                'experiment needs special_log = "all".'
            )
    if to:
        from exploration.pipeline.exporting import export

        settings = export(name, to)
        print(f"Wrote what day {settings['day']} of {name} serves to {to}:")
        for arm, about in settings["arms"].items():
            print(f"  {arm}: policy {about['policy']}, {about['model']}")
