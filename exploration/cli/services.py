"""`up`, `down` and `status`."""

import json
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def down() -> None:
    """Stop the services. Their data is kept."""
    from exploration.services import postgres

    print("Stopped postgres." if postgres.stop() else "Nothing was running.")


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False) -> None:
    """Show which services are running, and how to reach them."""
    from exploration.services import postgres

    cluster = postgres.private()
    database = {
        "running": postgres.is_ready(cluster),
        "url": cluster.url("exploration"),
        "psql": postgres.psql_command(cluster),
    }
    print(json.dumps({"database": database}, indent=2) if as_json else database["psql"])
