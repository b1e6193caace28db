"""The report step, and the stored reports that it leaves."""

from functools import partial
from pathlib import Path

from sqlalchemy import Connection

from exploration.analysis import Report, Study, Tally, fidelity, report_on
from exploration.config.environment import Environment
from exploration.errors import UserError
from exploration.pipeline import experiments
from exploration.pipeline.connection import connect
from exploration.pipeline.findings import Findings
from exploration.report import files, html, wording
from exploration.storage import catalog, days, results, trainings
from exploration.storage.experiments import Experiment

_MODEL_COLUMNS = ("day", "arm", "model", "run_id", "challenger", "champion", "decision", "reason")


def summarise(connection: Connection, experiment: Experiment, day: int) -> str:
    """Stores the report as of `day`, and returns a line about it."""
    findings = Findings.load(connection, experiment.id, day)
    tally = _tally(connection, experiment, day, findings)
    models = [
        {column: getattr(training, column) for column in _MODEL_COLUMNS}
        for training in trainings.history(connection, experiment.id)
        if training.day <= day
    ]
    report = report_on(tally) | findings.details
    report |= {"models": models, "spec": experiment.spec.model_dump(mode="json")}
    if logged := fidelity.logged_metrics(findings.logged[:day]):
        report["logged"] = logged
        report["notes"].append(fidelity.note(logged, report["arms"][report["control"]]))
    report["notes"] += wording.kept_models(models)
    results.save(connection, experiment.id, report)
    results.save_tally(connection, experiment.id, tally)
    return wording.headline(report)


def latest(name: str) -> Report | None:
    experiment = experiments.get(name)
    with connect().transaction() as connection:
        return results.latest(connection, experiment.id)


def finished(name: str) -> Report:
    if report := latest(name):
        return report
    raise UserError(f"Experiment {name!r} has not finished a day, so it has no report yet.")


def page(name: str) -> str:
    return html.render(finished(name))


def write_page(name: str) -> Path:
    content = page(name)
    return files.write(Environment().folder("reports") / f"{name}.html", content)


def _tally(connection: Connection, experiment: Experiment, day: int, findings: Findings) -> Tally:
    study = Study.of(
        experiment.spec,
        experiment.evidence,
        catalog=catalog.read(connection, experiment.id),
        assumptions=experiment.assumptions,
        notes=findings.notes,
        unsupported=findings.unsupported,
    )
    saved = results.load_tally(connection, experiment.id, study, day - 1)
    earlier = [] if saved else [each for each in days.logged_days(connection, experiment.id) if each < day]
    tally = saved or Tally(study)
    for each in [*sorted(earlier), day]:
        tally.read(each, partial(days.read_totals, connection, experiment.id, each))
    return tally
