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
from exploration.pipeline import allocator, live, sources, training
from exploration.records import Evidence, Totals
from exploration.replay.traffic import Traffic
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
    if spec.oracles:
        raise UserError(f"Arm {spec.oracles[0]!r} is an oracle, which only `exploration compare` can run.")
    models = read_models(spec)
    if spec.traffic.watch:
        live.forget(spec.name)  # what a start that was killed had imported
        experiment = _insert(connection, spec, spec, "observed", [], models)
        live.take_in(connection, experiment)
        live.calendar(experiment).check_start()
        return _warmed_up(connection, experiment, *live.pre_period(connection, experiment), on_day)
    source = sources.open_source(spec)
    experiment = _insert(connection, spec, source.spec, source.evidence, source.assumptions, models)
    resolved, traffic = source.spec, sources.store(connection, experiment, source)
    del source  # a market's table is several times the size of its traffic
    if spec.blacklist and set(spec.blacklist).isdisjoint(traffic.catalog.ads.to_pylist()):
        raise UserError(f"No ad of the blacklist, such as {spec.blacklist[0]!r}, is in the traffic.")
    return _warmed_up(connection, experiment, resolved, traffic, on_day)


def resume(connection: Connection, experiment: Experiment, spec: Spec) -> Experiment:
    spec = spec.changed(days=sources.last_day(connection, experiment, spec))
    if changes := _changes(experiment, spec):
        raise UserError(
            f"Experiment {spec.name!r} exists with another spec: {'; '.join(changes[:5])}. Only `days` may "
            f"grow. Give this one a new name, or first run: exploration delete {spec.name}"
        )
    before = experiment.spec.days
    requested, resolved = (_with_free(each, spec) for each in (experiment.requested, experiment.resolved))
    experiment = experiments.update_spec(connection, experiment, requested, resolved)
    if spec.days > before:
        sources.extend(connection, experiment, before)
    return experiment


def refresh(connection: Connection, experiment: Experiment) -> Experiment:
    """Imports a live experiment's new files, and goes back to before the first day that they restate."""
    live.take_in(connection, experiment)
    if (day := live.first_stale_day(connection, experiment)) is None:
        return experiment
    experiment = live.rewind(connection, experiment, day)
    if day > 0:
        return experiment
    return _warmed_up(connection, experiment, *live.pre_period(connection, experiment), lambda _: None)


def _insert(
    connection: Connection,
    requested: Spec,
    resolved: Spec,
    evidence: Evidence,
    assumptions: list[str],
    models: dict[str, ModelSpec],
) -> Experiment:
    return experiments.insert(
        connection,
        requested.name,
        evidence,
        assumptions=assumptions,
        requested=_dumped(requested),
        files=_digests(requested),
        spec=_dumped(resolved),
        models={name: model.model_dump() for name, model in models.items()},
    )


def _warmed_up(
    connection: Connection,
    experiment: Experiment,
    spec: Spec,
    traffic: Traffic,
    on_day: Callable[[int], None],
) -> Experiment:
    filled = []

    def log(day: int, totals: Totals) -> None:
        for name, table in totals.items():
            filled.append(days.Partition(name, experiment.id, day, 0))
            days.fill(connection, filled[-1], [table])
        allocator.release()
        on_day(day)

    warmed = warm_up(spec, experiment.models, traffic, log, cores())
    resolved = _dumped(warmed.spec) | {"traffic": experiment.resolved["traffic"]}
    experiment = experiments.update_spec(connection, experiment, experiment.requested, resolved)
    training.begin(connection, experiment, traffic.catalog, warmed)
    days.attach(connection, filled)
    return experiment


def _with_free(stored: dict[str, Any], spec: Spec) -> dict[str, Any]:
    traffic = stored["traffic"] | {"settle_seconds": spec.traffic.settle_seconds}
    return stored | {key: getattr(spec, key) for key in _FREE} | {"traffic": traffic}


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
        if key not in (*_FREE, "traffic.settle_seconds")
        and new.get(key) not in (requested.get(key), resolved.get(key))
    ]
    if spec.days < experiment.spec.days:
        changes.append(f"days was {experiment.spec.days}, and is now {spec.days}")
    edited = [path for path, digest in _digests(spec).items() if experiment.files.get(path, digest) != digest]
    return changes + [f"{path} has been edited" for path in edited]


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
