"""A new experiment's warm-up, and the checks on an old one's spec."""

from collections.abc import Callable
from hashlib import file_digest
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from exploration.click_model.counters import LEVELS
from exploration.config.environment import cores
from exploration.config.markets import MARKETS
from exploration.config.models import OTHER_COLUMNS, ModelSpec, bundled_models, read_model
from exploration.config.spec import Spec
from exploration.errors import UserError, suggestion
from exploration.pipeline import sources, training
from exploration.records import Totals
from exploration.replay.warmup import warm_up
from exploration.storage import days, experiments
from exploration.storage.experiments import Experiment

# These say when and how an experiment runs, and change none of its numbers.
_FREE = ("days", "daily", "approve")


def read_models(spec: Spec) -> dict[str, ModelSpec]:
    models = {scope.model: read_model(scope.model) for scope in spec.scopes}
    for name, model in models.items():
        levels = [feature for feature in model.features if feature != OTHER_COLUMNS]
        if not levels or not set(levels) <= set(LEVELS):
            wrong = next((level for level in levels if level not in LEVELS), OTHER_COLUMNS)
            raise UserError(
                f"Model {name!r} has the feature {wrong!r}, which experiments lack. "
                f"{suggestion(wrong, LEVELS)}"
            )
    return models


def create(connection: Connection, spec: Spec, on_day: Callable[[int], None]) -> Experiment:
    models, source = read_models(spec), sources.open_source(spec)
    experiment = experiments.insert(
        connection,
        spec.name,
        source.evidence,
        assumptions=source.assumptions,
        requested=_dumped(spec),
        files=_digests(spec),
        spec=_dumped(source.spec),
        models={name: model.model_dump() for name, model in models.items()},
    )
    traffic, filled = sources.store(connection, experiment, source.table), []
    _check_blacklist(spec, source)

    def log(day: int, totals: Totals) -> None:
        for name, table in totals.items():
            filled.append(days.Partition(name, experiment.id, day, 0))
            days.fill(connection, filled[-1], [table])
        on_day(day)

    warmed = warm_up(source.spec, models, traffic, log, cores())
    experiment = experiments.update_spec(connection, experiment, _dumped(spec), _dumped(warmed.spec))
    training.begin(connection, experiment, traffic.catalog, warmed)
    days.attach(connection, filled)
    return experiment


def resume(connection: Connection, experiment: Experiment, spec: Spec) -> Experiment:
    if changes := _changes(experiment, spec):
        raise UserError(
            f"Experiment {spec.name!r} exists with another spec: {'; '.join(changes[:5])}. Only `days` may "
            f"grow. Give this one a new name, or first run: exploration delete {spec.name}"
        )
    free, before = {key: getattr(spec, key) for key in _FREE}, experiment.spec.days
    experiment = experiments.update_spec(
        connection, experiment, experiment.requested | free, experiment.resolved | free
    )
    if spec.days > before:
        sources.extend(connection, experiment, before)
    return experiment


def _changes(experiment: Experiment, spec: Spec) -> list[str]:
    """A value may be the one asked for at the start, or the one that it was resolved to."""
    new, requested, resolved = (
        _flat(_dumped(s)) for s in (spec, Spec.parse(experiment.requested), experiment.spec)
    )
    for values, source in ((new, spec), (requested, Spec.parse(experiment.requested))):
        values |= _flat(
            {"arms": {arm: policy.model_dump(mode="json") for arm, policy in source.policies.items()}}
        )
    changes = [
        f"{key} was {requested.get(key, 'not set')}, and is now {new.get(key, 'not set')}"
        for key in dict.fromkeys([*requested, *new])
        if key not in _FREE and new.get(key) not in (requested.get(key), resolved.get(key))
    ]
    if spec.days < experiment.spec.days:
        changes.append(f"days was {experiment.spec.days}, and is now {spec.days}")
    edited = [path for path, digest in _digests(spec).items() if experiment.files.get(path, digest) != digest]
    return changes + [f"{path} has been edited" for path in edited]


def _check_blacklist(spec: Spec, source: sources.Source) -> None:
    if spec.blacklist and set(spec.blacklist).isdisjoint(source.table["ad_id"].unique().to_pylist()):
        raise UserError(f"No ad of the blacklist, such as {spec.blacklist[0]!r}, is in the traffic.")


def _dumped(spec: Spec) -> dict[str, Any]:
    return spec.model_dump(mode="json")


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _digests(spec: Spec) -> dict[str, str]:
    names = {spec.traffic.source, *(scope.model for scope in spec.scopes)} - {*MARKETS, *bundled_models()}
    digests = {}
    for name in names:
        path = Path(name).expanduser()
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            with file.open("rb") as content:
                digests[str(file)] = file_digest(content, "sha256").hexdigest()
    return digests
