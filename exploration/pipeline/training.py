"""The retrain step: learning, recorded in Postgres and in MLflow."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from hashlib import sha256

import numpy as np
from sqlalchemy import Connection

from exploration.analysis.metrics import METRICS
from exploration.click_model import evaluation
from exploration.click_model.bundle import Bundle
from exploration.click_model.counters import Counters
from exploration.click_model.learning import PROMOTED, Contest, Learning
from exploration.click_model.model import Columns
from exploration.config.environment import cores
from exploration.config.models import model_label
from exploration.config.spec import Scope
from exploration.pipeline import allocator
from exploration.records import Catalog, Totals
from exploration.replay.warmup import WarmedUp
from exploration.storage import catalog, days, snapshots, trainings
from exploration.storage.experiments import Experiment
from exploration.storage.trainings import Training
from exploration.tracking.workspace import Data, Run, Workspace, load_model, workspace

_PAIRS_AT_ONCE = 6_000_000  # over the scopes in memory, which take some 350 bytes a pair


def begin(connection: Connection, experiment: Experiment, known: Catalog, warmed: WarmedUp) -> None:
    """Records the warm-up's models as day 0's."""
    with workspace(experiment.name, experiment.installation) as tracked:
        for scope in experiment.spec.scopes:
            learning = warmed.learnings[scope.model]
            for age, examples in enumerate(reversed(learning.examples[:-1]), 1):
                snapshots.save_arrays(connection, experiment.id, f"examples {scope.name}", -age, examples)
            training = _track(
                tracked, experiment, known, 0, scope, learning, warmed.contests[scope.model], None, {}
            )
            _save(connection, experiment, scope, learning, training)
            tracked.crown(training.registered, training.champion)


def retrain(connection: Connection, experiment: Experiment, day: int) -> str:
    spec, known = experiment.spec, catalog.read(connection, experiment.id)
    read = partial(days.read_totals, connection, experiment.id, day)
    totals = {"ad_totals": read("ad_totals", ("ec", "matches"))} | {
        name: read(name) for name in ("outcomes", "query_totals")
    }
    before = trainings.of_day(connection, experiment.id, day - 1)
    rolled_back = {t.arm: t for t in trainings.rollbacks(connection, experiment.id) if t.day == day}

    def learn(scope: Scope, learning: Learning) -> tuple[Learning, Contest]:
        learning, holdout = learning.observe(known, totals, scope.learns_from, spec.auction.position_weights)
        return learning.retrain(holdout, spec.report.n_th)

    def together(scopes: list[Scope]) -> Iterator[str]:
        states = (_load(connection, experiment, scope, before[scope.serves[0]]) for scope in scopes)
        for scope, (learning, contest) in zip(scopes, pool.map(learn, scopes, states), strict=True):
            business = _business(totals, [list(spec.shares).index(arm) for arm in scope.serves])
            champion = before[scope.serves[0]].champion
            training = _track(tracked, experiment, known, day, scope, learning, contest, champion, business)
            if chosen := rolled_back.get(scope.serves[0]):  # the day is being restated
                training = training._replace(
                    champion=chosen.champion, decision=chosen.decision, reason=chosen.reason
                )
            _save(connection, experiment, scope, learning, training)
            yield f"{scope.name} will serve version {training.champion} ({training.reason})"

    at_once = _PAIRS_AT_ONCE // (len(known.pair_ad) + 1) or 1
    lines: list[str] = []
    with ThreadPoolExecutor(cores()) as pool, workspace(experiment.name, experiment.installation) as tracked:
        for first in range(0, len(spec.scopes), at_once):
            lines += together(spec.scopes[first : first + at_once])
            allocator.release()
    if not spec.approve:
        crown(connection, experiment, day)
    return f"Retrained after day {day}: {'; '.join(lines)}."


def crown(connection: Connection, experiment: Experiment, day: int) -> None:
    """Points MLflow's `champion` alias at what the next day serves."""
    with workspace(experiment.name, experiment.installation) as tracked:
        for registered, version in {
            (t.registered, t.champion) for t in trainings.of_day(connection, experiment.id, day).values()
        }:
            tracked.crown(registered, version)


def counters_after(connection: Connection, experiment: Experiment, scope: Scope, day: int) -> Counters:
    arrays = snapshots.load_arrays(connection, experiment.id, f"counters {scope.name}", day)
    assert arrays is not None, "every retrained day stores its counters"
    return Counters.from_arrays(arrays)


def _load(connection: Connection, experiment: Experiment, scope: Scope, last: Training) -> Learning:
    model = experiment.models[scope.model]
    window = range(last.day - model.window + 1, last.day + 1)
    stored = (
        snapshots.load_arrays(connection, experiment.id, f"examples {scope.name}", day) for day in window
    )
    counters = counters_after(connection, experiment, scope, last.day)
    return Learning(model, counters, tuple(filter(None, stored)), load_model(last.registered, last.champion))


def _save(
    connection: Connection, experiment: Experiment, scope: Scope, learning: Learning, training: Training
) -> None:
    for kind, arrays in {
        "counters": learning.counters.to_arrays(),
        "examples": learning.examples[-1],
    }.items():
        snapshots.save_arrays(connection, experiment.id, f"{kind} {scope.name}", training.day, arrays)
    for arm in scope.serves:
        trainings.save(connection, experiment.id, training._replace(arm=arm))


def _track(
    tracked: Workspace,
    experiment: Experiment,
    known: Catalog,
    day: int,
    scope: Scope,
    learning: Learning,
    contest: Contest,
    champion: int | None,
    business: dict[str, float],
) -> Training:
    spec, label = experiment.spec, model_label(scope.model)
    tags = {"arm": scope.name, "learner": learning.spec.learner, "model": label}
    outcome = {"day": str(day), "decision": contest.decision, "reason": contest.reason}
    metrics = dict(business)
    if contest.challenger_scores:
        metrics |= evaluation.metrics(contest.challenger_scores, spec.report.n_th)
    if contest.champion_scores:
        metrics |= {
            f"champion_{k}": v
            for k, v in evaluation.metrics(contest.champion_scores, spec.report.n_th).items()
        }
    first, source = day - len(learning.examples) + 1, f"{experiment.name}, {scope.name}"
    data = {
        "training": _data(f"{source}, days {first} to {day - 1}", learning.examples[:-1]),
        "evaluation": _data(f"{source}, day {day}", learning.examples[-1:]),
    }
    weights = spec.auction.position_weights
    bundle = Bundle.of(contest.challenger, learning.counters, known, weights) if contest.challenger else None
    name = f"{scope.name} day {day:02} {learning.spec.learner}"
    run_id = tracked.record(
        Run(name, tags | outcome, metrics, learning.spec, data, bundle, contest.challenger_scores, day)
    )
    tracked.extend_curves(f"{scope.name} all days", tags, metrics, day)
    registered = tracked.registered_name(scope.name)
    challenger = tracked.register(registered, run_id, tags | outcome) if bundle else None
    served = challenger if contest.decision == PROMOTED else champion
    assert served is not None, "the first challenger is always promoted"
    return Training(
        day,
        scope.name,
        label,
        registered,
        tracked.id,
        run_id,
        challenger,
        served,
        contest.decision,
        contest.reason,
    )


def _data(name: str, examples: tuple[Columns, ...]) -> Data:
    digest = sha256(b"".join(day[label].tobytes() for day in examples for label in ("ec", "clicks")))
    totals = {label: sum(float(day[label].sum()) for day in examples) for label in ("ec", "clicks")}
    return Data(name, digest.hexdigest()[:16], totals | {"num_rows": sum(len(day["ec"]) for day in examples)})


def _business(totals: Totals, arms: list[int]) -> dict[str, float]:
    """The day's metrics over the arms that the model serves."""
    rows = totals["query_totals"].filter(np.isin(totals["query_totals"]["arm"], arms))
    sums = {column: int(rows[column].to_numpy().sum()) for column in rows.column_names}
    return {
        key: m.scale * sums[m.numerator] / sums[m.denominator]
        for key, m in METRICS.items()
        if sums[m.denominator]
    }
