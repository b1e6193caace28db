"""The command line: parse, call, print. Commands import what they need, so that --help is quick."""

import sys

import typer

from exploration.cli import (
    experiments,
    exporting,
    logs,
    models,
    policies,
    pruning,
    questions,
    reports,
    services,
)
from exploration.errors import UserError

app = typer.Typer(
    help="Decide how a search-ads system should explore cold ads.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (experiments, reports, policies, logs, questions, exporting, models, pruning, services):
    app.add_typer(group.app)


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
