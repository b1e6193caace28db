"""The days before day 1: no arm explores, old ads get their history, and the first models are trained."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from exploration.click_model.counters import LEVELS, Counters
from exploration.click_model.learning import Contest, Holdout, Learning
from exploration.click_model.model import ClickModel
from exploration.config.models import ModelSpec
from exploration.config.spec import Spec
from exploration.records import Totals
from exploration.replay.controls import paced, rehearse
from exploration.replay.day import replay_day
from exploration.replay.plan import Plan, Scores, score
from exploration.replay.traffic import Traffic
from exploration.serving.draws import Purpose, stream, uniforms
from exploration.serving.policy import NoPolicy

_INCUMBENT = ModelSpec(learner="counts", features=LEVELS)


class WarmedUp(NamedTuple):
    spec: Spec
    """With every automatic parameter worked out."""
    learnings: dict[str, Learning]
    """By model, as are the contests."""
    contests: dict[str, Contest]


def warm_up(
    spec: Spec,
    models: dict[str, ModelSpec],
    traffic: Traffic,
    on_day: Callable[[int, Totals], None],
    threads: int = 1,
) -> WarmedUp:
    catalog, everyone = traffic.catalog, tuple(range(len(spec.arms)))
    # Models that count alike share their counters until they are fitted.
    states = {_counting(m): Learning(m, Counters.empty(m)) for m in (_INCUMBENT, *models.values())}

    def observed(day: int) -> dict[tuple, tuple[Learning, Holdout]]:
        incumbent = states[_counting(_INCUMBENT)].counters
        totals = traffic.history(day) or _simulated(spec, traffic, day, incumbent, threads)
        on_day(day, totals)
        weights = spec.auction.position_weights
        return {key: state.observe(catalog, totals, everyone, weights) for key, state in states.items()}

    for day in range(1 - spec.traffic.warmup_days, 0):
        states = {key: state for key, (state, _) in observed(day).items()}
    seen, learnings, contests = observed(0), {}, {}
    for name, model in models.items():
        state, holdout = seen[_counting(model)]
        learnings[name], contests[name] = replace(state, spec=model).retrain(holdout, spec.report.n_th)
    return WarmedUp(_fitted(spec, traffic, learnings), learnings, contests)


def _simulated(spec: Spec, traffic: Traffic, day: int, counters: Counters, threads: int) -> Totals:
    """The shrunk click rates stand in for the system that ran before, so no arm's model is favoured."""
    scores = score(traffic.catalog, traffic.pairs(day), counters, ClickModel.unfitted())
    if day <= -spec.traffic.warmup_days / 2:
        scores = _rotated(scores, spec.seed, day)
    plan = replace(Plan.of(spec, traffic.catalog, day, spec.control, scores), policy=NoPolicy(epsilon=0))
    if np.isfinite(traffic.budgets).any():
        plan = paced(plan, traffic, rehearse(traffic, day))
    plans = {arm: replace(plan, arm=number) for number, arm in enumerate(spec.shares)}
    return replay_day(spec, traffic, day, plans, threads=threads)


def _counting(model: ModelSpec) -> tuple:
    return frozenset(model.features) & frozenset(LEVELS), model.half_life, model.window


def _rotated(scores: Scores, seed: int, day: int) -> Scores:
    """Draws each pCTR from its posterior, so that more ads get a history than the first day's winners."""
    draws = uniforms(stream(seed, day, Purpose.WARMUP), np.arange(len(scores["pctr"])))
    spread = scores["uncertainty"]
    return scores | {
        "pctr": (scores["pctr"] * np.exp(spread * ndtri(draws) - spread**2 / 2)).astype(np.float32)
    }


def _fitted(spec: Spec, traffic: Traffic, learnings: dict[str, Learning]) -> Spec:
    sample, arms = rehearse(traffic, 1), spec.model_dump()["arms"]
    scores = {
        name: score(traffic.catalog, traffic.pairs(1), state.counters, state.model)
        for name, state in learnings.items()
    }
    for scope in spec.scopes:
        for arm in scope.serves:
            plan = Plan.of(spec, traffic.catalog, 1, arm, scores[scope.model])
            arms[arm] |= plan.policy.fitted(plan.candidates(*sample)).model_dump()
    return spec.changed(arms=arms)
