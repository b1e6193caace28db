"""Training and comparing click models on a log."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from exploration.click_model import evaluation, offline
from exploration.click_model.bundle import Bundle
from exploration.click_model.evaluation import Scored
from exploration.click_model.model import TrainingFailed
from exploration.config.models import ModelSpec, bundled_models, model_label, read_model
from exploration.config.report import ReportSettings
from exploration.errors import UserError
from exploration.importers.options import ReadOptions
from exploration.pipeline import impressions, logs
from exploration.pipeline.experiments import installation
from exploration.tracking.workspace import Data, Run, Workspace, workspace

PRODUCTION = "production pctr"


class Trained(NamedTuple):
    model: str
    metrics: dict[str, float]
    """Named as in `click_model.evaluation.metrics`; empty if the test rows have no clicks."""
    judged_on: str
    mlflow_experiment: str
    run_id: str
    uri: str | None = None
    """For `mlflow.pyfunc.load_model`."""
    position_weights: tuple[float, ...] = ()


class _Split(NamedTuple):
    log: str
    rows: pa.Table
    training: pa.Table
    test: pa.Table
    about: str


def train(
    log: str, model: str, test: Path | None = None, options: ReadOptions | None = None
) -> tuple[Trained, np.ndarray]:
    """Also returns a pCTR for each test row."""
    spec = read_model(model)
    return _train(_split(log, test, options), model, spec)


def compare_models(
    log: str, models: Sequence[str] = (), test: Path | None = None, options: ReadOptions | None = None
) -> list[Trained]:
    """The best log loss first. By default every file in models/, beside the log's own pCTR if it has one."""
    specs = {name: read_model(name) for name in models or bundled_models()}
    split = _split(log, test, options)
    results = [_train(split, name, spec)[0] for name, spec in specs.items()]
    if "log_loss" not in results[0].metrics:
        raise UserError(f"Models cannot be ranked on {split.about}: some rows must be clicked and some not.")
    if "pctr" in split.test.column_names and not _shown(split.test)["pctr"].null_count:
        results.append(_production(split))
    results.sort(key=lambda result: result.metrics["log_loss"])
    with _workspace(split) as tracked:
        for rank, result in enumerate(results, 1):
            tracked.add_metrics(result.run_id, {"rank": rank})
    return results


def _split(log: str, test: Path | None, options: ReadOptions | None) -> _Split:
    test_rows = impressions.shown_in_file(test, options) if test else None
    rows, name = impressions.shown(logs.source_of(log), options), Path(log).name
    if test_rows is not None:
        return _Split(name, rows, rows, test_rows, str(test))
    held, about = offline.held_out(rows)
    return _Split(name, rows, rows.filter(~held), rows.filter(held), about)


def _train(split: _Split, model: str, spec: ModelSpec) -> tuple[Trained, np.ndarray]:
    """Where rows were held out to judge it, the model that is registered is fitted again with them."""
    judged = _fit(model, spec, split.training)
    pctr = judged.predict(split.test)
    bundle = judged if split.training is split.rows else _fit(model, spec, split.rows)
    label, scored = model_label(model), _scored(split, pctr, judged.position_weights)
    run = _run(split, label, spec.learner, scored, spec=spec, bundle=bundle)
    with _workspace(split) as tracked:
        run_id, registered = tracked.record(run), tracked.registered_name(label)
        uri = f"models:/{registered}/{tracked.register(registered, run_id, run.tags)}"
        return Trained(
            label, run.metrics, split.about, tracked.id, run_id, uri, bundle.position_weights
        ), pctr


def _fit(model: str, spec: ModelSpec, rows: pa.Table) -> Bundle:
    try:
        return offline.train(spec, rows)
    except TrainingFailed as failure:
        raise UserError(f"The model {model!r} cannot be trained: {failure}") from None


def _production(split: _Split) -> Trained:
    """The logged pCTR is for the top position, so it is given the position weights that the models use."""
    weights = tuple(offline.Impressions.of(split.training).position_weights())
    position = split.test["position"].fill_null(1).to_numpy()
    pctr = split.test["pctr"].to_numpy() * np.take(weights, position - 1, mode="clip")
    run = _run(split, PRODUCTION, "production", _scored(split, pctr, weights))
    with _workspace(split) as tracked:
        return Trained(PRODUCTION, run.metrics, split.about, tracked.id, tracked.record(run))


def _run(
    split: _Split,
    label: str,
    learner: str,
    scored: Scored | None,
    spec: ModelSpec | None = None,
    bundle: Bundle | None = None,
) -> Run:
    metrics = evaluation.metrics(scored, ReportSettings().n_th) if scored else {}
    data = {
        "training": _data(split.log, split.rows),
        "evaluation": _data(f"{split.log}: {split.about}", split.test),
    }
    tags = {"log": split.log, "model": label, "learner": learner}
    return Run(label, tags, metrics, spec, data, bundle, scored)


def _scored(split: _Split, pctr: np.ndarray, weights: tuple[float, ...]) -> Scored | None:
    if "clicks" not in split.test.column_names or not len(shown := _shown(split.test)):
        return None
    return offline.scored(pctr[_is_shown(split.test)], shown, split.training, weights)


def _is_shown(rows: pa.Table) -> np.ndarray:
    return rows["position"].fill_null(0).to_numpy() > 0


def _shown(rows: pa.Table) -> pa.Table:
    return rows.filter(_is_shown(rows))


def _data(name: str, rows: pa.Table) -> Data:
    counts = {c: rows[c].fill_null(0).to_numpy() for c in ("impressions", "clicks") if c in rows.column_names}
    digest = sha256(b"".join(values.tobytes() for values in counts.values())).hexdigest()[:16]
    return Data(
        name[-400:], digest, {"num_rows": len(rows)} | {c: int(values.sum()) for c, values in counts.items()}
    )


def _workspace(split: _Split) -> AbstractContextManager[Workspace]:
    plain = "".join(letter if letter.isalnum() or letter in "-_." else "_" for letter in split.log)
    # With a tilde, it cannot be the name of an experiment.
    return workspace(f"log~{plain}", installation())
