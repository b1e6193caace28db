"""One MLflow experiment and its registered models."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

from mlflow import MlflowClient, MlflowException
from mlflow.artifacts import download_artifacts
from mlflow.entities import Dataset, DatasetInput, Experiment, InputTag, Metric, Param
from mlflow.utils.file_utils import local_file_uri_to_path

from exploration.click_model.bundle import Bundle
from exploration.click_model.evaluation import Scored
from exploration.click_model.model import ClickModel
from exploration.config.models import ModelSpec
from exploration.tracking import flavor, plots, store

CHAMPION = "champion"
_OWNER = "exploration.installation"


class Data(NamedTuple):
    name: str
    digest: str
    profile: dict[str, float]


@dataclass(frozen=True)
class Run:
    name: str
    tags: dict[str, str]
    metrics: dict[str, float]
    spec: ModelSpec | None = None
    data: dict[str, Data] = field(default_factory=dict)
    """By use: training or evaluation."""
    bundle: Bundle | None = None
    scored: Scored | None = None
    step: int = 0
    parameters: dict[str, Any] = field(default_factory=dict)
    """Beside those of `spec`."""
    files: dict[str, str] = field(default_factory=dict)


class Workspace:
    def __init__(self, client: MlflowClient, experiment: Experiment) -> None:
        self._client, self._experiment = client, experiment
        self.id: str = experiment.experiment_id

    def registered_name(self, suffix: str) -> str:
        # No name of an experiment or an arm has a tilde, so these cannot collide.
        return f"{self._experiment.name}~{suffix}"

    def record(self, run: Run) -> str:
        """Returns the run's id."""
        run_id = self._client.create_run(self.id, tags=run.tags, run_name=run.name).info.run_id
        self._client.log_batch(run_id, _metrics(run.metrics, run.step), _parameters(run))
        if run.data:
            self._client.log_inputs(run_id, [_input(use, data) for use, data in run.data.items()])
        if run.bundle:
            with TemporaryDirectory() as folder:
                self._client.log_artifacts(run_id, str(flavor.save(run.bundle, Path(folder))), "model")
                plots.draw(Path(folder, "plots"), run.scored, run.bundle.model.importance())
                self._client.log_artifacts(run_id, str(Path(folder, "plots")), "plots")
        for name, text in run.files.items():
            self._client.log_text(run_id, text, name)
        self._client.set_terminated(run_id)
        return run_id

    def add_metrics(self, run_id: str, metrics: dict[str, float]) -> None:
        self._client.log_batch(run_id, _metrics(metrics, 0))

    def extend_curves(self, name: str, tags: dict[str, str], metrics: dict[str, float], step: int) -> None:
        """One run that gains a point a day, so that MLflow can draw curves."""
        found = self._client.search_runs([self.id], f"attributes.run_name = '{name}'", max_results=1)
        run = found[0] if found else self._client.create_run(self.id, tags=tags, run_name=name)
        self._client.log_batch(run.info.run_id, _metrics(metrics, step))
        self._client.set_terminated(run.info.run_id)

    def register(self, registered: str, run_id: str, tags: dict[str, str]) -> int:
        """Returns the new version."""
        with _unless("RESOURCE_ALREADY_EXISTS"):
            self._client.create_registered_model(registered, {_OWNER: self._experiment.tags[_OWNER]})
        source = f"{self._client.get_run(run_id).info.artifact_uri}/model"
        return int(self._client.create_model_version(registered, source, run_id, tags).version)

    def crown(self, registered: str, version: int) -> None:
        self._client.set_registered_model_alias(registered, CHAMPION, str(version))

    def delete(self) -> None:
        owned = f"tags.`{_OWNER}` = '{self._experiment.tags[_OWNER]}'"
        for model in self._client.search_registered_models(owned, max_results=1000):
            if model.name.startswith(self.registered_name("")):
                self._client.delete_registered_model(model.name)
        # MLflow only hides a deleted experiment, which would keep its name taken.
        self._client.rename_experiment(self.id, f"{self._experiment.name} (deleted {uuid4().hex[:8]})")
        self._client.delete_experiment(self.id)
        if (location := self._experiment.artifact_location).startswith(store.artifact_location("") or "\0"):
            rmtree(local_file_uri_to_path(location), ignore_errors=True)


@contextmanager
def workspace(name: str, installation: str) -> Iterator[Workspace]:
    with store.client() as client:
        yield Workspace(client, _own_experiment(client, name, installation))


def _own_experiment(client: MlflowClient, name: str, installation: str) -> Experiment:
    """Under a longer name if someone else's has this one: theirs is never written to or deleted."""
    found = {each: client.get_experiment_by_name(each) for each in (name, f"{name}-{installation[:8]}")}
    for experiment in found.values():
        if experiment and experiment.tags.get(_OWNER) == installation:
            if experiment.lifecycle_stage != "active":
                client.restore_experiment(experiment.experiment_id)
            return experiment
    free = name if found[name] is None else list(found)[-1]
    return client.get_experiment(
        client.create_experiment(free, store.artifact_location(uuid4().hex), {_OWNER: installation})
    )


def load_model(registered: str, version: int) -> ClickModel:
    with store.client() as client:
        return _download(client.get_model_version_download_uri(registered, str(version)), client.tracking_uri)


@lru_cache(64)
def _download(model_uri: str, tracking_uri: str) -> ClickModel:
    with TemporaryDirectory() as folder:
        path = download_artifacts(
            f"{model_uri}/{flavor.MODEL_FILE}", dst_path=folder, tracking_uri=tracking_uri
        )
        return ClickModel.from_json(Path(path).read_text())


@contextmanager
def _unless(code: str) -> Iterator[None]:
    try:
        yield
    except MlflowException as error:
        if error.error_code != code:
            raise


def _metrics(values: dict[str, float], step: int) -> list[Metric]:
    return [Metric(key, value, int(time.time() * 1000), step) for key, value in values.items()]


def _parameters(run: Run) -> list[Param]:
    values = dict(run.parameters)
    if spec := run.spec:
        values |= (
            spec.model_dump(exclude={"parameters", "gate"})
            | spec.parameters
            | {"features": ", ".join(spec.features)}
        )
    return [Param(key, str(value)) for key, value in values.items()]


def _input(use: str, data: Data) -> DatasetInput:
    dataset = Dataset(
        data.name, data.digest, "postgres", json.dumps({"name": data.name}), profile=json.dumps(data.profile)
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", use)])
