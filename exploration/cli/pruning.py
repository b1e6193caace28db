"""The command that frees disk space."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def prune(
    name: str, keep_days: Annotated[int, typer.Option(help="How many of the latest days keep theirs.")]
) -> None:
    """Drop an experiment's old raw rows, keeping its totals, models and reports."""
    from exploration.pipeline import pruning

    print(pruning.prune(name, keep_days))
