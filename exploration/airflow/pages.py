"""The plugin's pages. Each needs Airflow's login, and the right to read `run_experiment`."""

import contextlib
from typing import Any

from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.models import DagRun
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from sqlalchemy import select

from exploration.airflow import form, overview
from exploration.airflow.daily import RUNNER
from exploration.errors import UserError

# The pages share an origin with Airflow's login, so they may load nothing and send nothing.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    ),
    "Cache-Control": "no-store",
}
# Airflow's navigation does not reload a frame that has moved on to another page.
_WAY_BACK = '<nav style="padding: 12px 24px 0"><a href="../">&larr; All experiments</a></nav>'
_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)

app = FastAPI(openapi_url=None, dependencies=[Depends(requires_access_dag("GET", param_dag_id=RUNNER))])


@app.get("/")
def experiments() -> HTMLResponse:
    return _render("experiments.html", rows=overview.rows(_run_states()), metrics=overview.HEADLINES)


@app.get("/report/{name}")
def report(name: str) -> HTMLResponse:
    return _report(name, above=_WAY_BACK)


@app.get("/run")
def report_of_run(run_id: str) -> HTMLResponse:
    with create_session() as session:
        run = session.execute(select(DagRun.conf).filter_by(dag_id=RUNNER, run_id=run_id)).first()
    if run is None:
        raise UserError(f"{RUNNER} has no run {run_id!r}.")
    return _report(form.name_from(run.conf or {}))


@app.exception_handler(UserError)
def explain(request: Request, error: UserError) -> HTMLResponse:
    from exploration.storage.database import DatabaseUnavailable

    status = 503 if isinstance(error, DatabaseUnavailable) else 404
    return _render("notice.html", status, message=str(error))


def _report(name: str, above: str = "") -> HTMLResponse:
    from exploration.pipeline import reports

    if reports.latest(name) is None:
        message = f"{name} has no report until its first day is done."
        return _render("notice.html", message=message, above=above)
    return HTMLResponse(reports.page(name).replace("<body>", f"<body>{above}", 1), headers=_HEADERS)


def _run_states() -> dict[str, str]:
    """By experiment, the state of its latest run in Airflow."""
    latest = select(DagRun.conf, DagRun.state).filter_by(dag_id=RUNNER).order_by(DagRun.id.desc()).limit(1000)
    with create_session() as session:
        runs = session.execute(latest).all()
    states: dict[str, str] = {}
    for conf, state in runs:
        with contextlib.suppress(UserError):  # A spec that could not be read names no experiment.
            states.setdefault(form.name_from(conf or {}), state)
    return states


def _render(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values), status, _HEADERS)
