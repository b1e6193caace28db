"""`exploration import`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from exploration.cli.options import Json, ReadOptions, reads_files

if TYPE_CHECKING:
    from exploration.pipeline.importing import Imported

app = typer.Typer()


@app.command("import")
@reads_files
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders of them.")],
    name: Annotated[str, typer.Option(help="The log to create, or to add to.")],
    reading: ReadOptions,
    replace: Annotated[bool, typer.Option("--replace", help="Discard what the log held before.")] = False,
    as_json: Json = False,
) -> None:
    """Store a log from CSV, TSV, JSON Lines or Parquet: all of it, or nothing."""
    from rich.console import Console

    from exploration.pipeline.importing import import_log

    with Console(stderr=True).status("Starting") as status:
        imported = import_log(paths, name, reading, anew=replace, progress=status.update)
    summary = _summary(imported, reading)
    print(json.dumps(summary, indent=2) if as_json else _text(summary))


def _summary(imported: "Imported", reading: ReadOptions) -> dict[str, Any]:
    from exploration.importers.summary import gaps, oddities, uses

    log, dates = imported.log, imported.log.dates
    notes = [gap.sentence for gap in gaps(log.counts).values()]
    notes += oddities({day: stored.counts for day, stored in log.days.items()})
    if log.users_in_two_arms:
        notes.append(
            f"{log.users_in_two_arms:,} user(s) are in more than one arm, which blurs a bucket test."
        )
    if repeated := imported.delivery.repeated:
        notes.append(
            f"{len(repeated):,} file(s), such as {Path(repeated[0].path).name!r}, came before and "
            "count as duplicates. To read them with other options, give --replace."
        )
    if imported.set_aside:
        notes.append(f"{imported.set_aside:,} bad row(s) are in {reading.bad_rows}, and in no total above.")
    return {
        "name": log.name,
        "format": log.format,
        "first_date": str(dates[0]) if dates else None,
        "last_date": str(dates[-1]) if dates else None,
        **log.totals,
        "new_days": [str(day) for day in imported.new_days if dates],
        "restated_days": [str(day) for day in imported.restated_days if dates],
        "further_columns": log.further,
        "unused_columns": imported.unused_columns,
        "supports": [use for use, lacking in uses(log.counts).items() if not lacking],
        "does_not_support": {use: lacking for use, lacking in uses(log.counts).items() if lacking},
        "notes": notes,
    }


def _text(summary: dict[str, Any]) -> str:
    def total(name: str, form: str = ",", remark: str = "") -> str:
        value = "unknown" if summary[name] is None else format(summary[name], form)
        remark = "" if summary[name] is None else remark
        return f"  {name.replace('_', ' '):<12}{value:>15}  {remark}".rstrip()

    lists = {
        "Restated days": summary["restated_days"],
        "Further columns kept": summary["further_columns"],
        "Columns not used (see --column)": [repr(header) for header in summary["unused_columns"]],
        "Good for": summary["supports"],
    }
    return "\n".join(
        [
            f"The log {summary['name']} ({summary['format']} format) now holds:",
            total("days", remark=f"{summary['first_date']} to {summary['last_date']}, UTC"),
            *map(total, ("rows", "searches", "impressions", "clicks")),
            total("revenue", ",.2f"),
            total("duplicates", remark="rows delivered again, counted once"),
            *([total("set_aside", remark="bad rows")] if summary["set_aside"] else []),
            total("cold_share", ".1%", f"of {summary['ads']:,} ads"),
            "",
            *(f"{title}: {', '.join(items)}." for title, items in lists.items() if items),
            *(
                f"Not for {use}: it has no {', '.join(lacks)}."
                for use, lacks in summary["does_not_support"].items()
            ),
            *summary["notes"],
        ]
    )
