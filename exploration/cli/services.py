"""`up`, `down` and `status`."""

import json
from typing import Any

import typer

from exploration.cli.options import Json

app = typer.Typer()
_STATES = {True: "running", False: "stopped", None: "your own"}


@app.command()
def up() -> None:
    """Start Postgres, Airflow and the MLflow server, and print how to reach them."""
    from exploration.pipeline.connection import connect
    from exploration.services import stack

    connect()  # A database that cannot be used is better refused here than in every task.
    stack.up(announce=lambda message: typer.echo(message, err=True))
    _show(stack.status())
    print("\nLog in to Airflow and trigger run_experiment. In MLflow, choose Model training to see the runs.")
    print("`exploration down` stops everything.")


@app.command()
def down() -> None:
    """Stop the services. Their data is kept."""
    from exploration.services import stack

    stopped = stack.down()
    print(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


@app.command()
def status(as_json: Json = False) -> None:
    """Show which services are running, and how to reach them."""
    from exploration.services import stack

    services = stack.status()
    if as_json:
        print(json.dumps(services, indent=2))
        return
    _show(services)
    if any(service["running"] is False for service in services.values()):
        print("\n`exploration up` starts what is stopped.")


def _show(services: dict[str, dict[str, Any]]) -> None:
    from exploration.config.environment import Environment

    airflow, mlflow, database = services["airflow"], services["mlflow"], services["database"]
    login = airflow["url"] and f"{airflow['url']}  user: {airflow['user']}  password: {airflow['password']}"
    for title, service, way_in in (
        ("Airflow", airflow, login),
        ("MLflow", mlflow, mlflow["url"]),
        ("Postgres", database, database["psql"]),
    ):
        print(f"{title:<10}{_STATES[service['running']]:<10}{way_in or ''}".rstrip())
    print(f"{'Home':<20}{Environment().home}")
