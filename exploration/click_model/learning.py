"""One day of learning: count the day's clicks, fit a challenger, and let it meet the champion."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from exploration.click_model import promotion
from exploration.click_model.counters import Counters, Shown
from exploration.click_model.evaluation import Scored
from exploration.click_model.model import ClickModel, Columns, TrainingFailed
from exploration.config.models import Gate, ModelSpec
from exploration.errors import UserError
from exploration.records import Catalog, Totals

PROMOTED, KEPT = "promoted", "kept"
MOST_EXAMPLES = 200_000  # a day
# After a short warm-up, a first model has seen little but ads with no history, and can be useless.
_FIRST_GATE = Gate(log_loss=0.02, cold_log_loss=0.05, calibration=0.2, cold_calibration=0.4)


class Holdout(NamedTuple):
    """A day's impressions, with the features that they were served with."""

    shown: Shown
    features: Columns
    exposure: np.ndarray
    n: np.ndarray

    def scored(self, pctr: np.ndarray) -> Scored:
        return Scored(
            pctr[self.shown.pair] * self.exposure, self.shown.impressions, self.shown.clicks, self.n
        )


class Contest(NamedTuple):
    decision: str
    reason: str
    challenger: ClickModel | None = None
    challenger_scores: Scored | None = None
    champion_scores: Scored | None = None


@dataclass(frozen=True)
class Learning:
    spec: ModelSpec
    counters: Counters
    examples: tuple[Columns, ...] = ()
    """By day, the latest last."""
    champion: ClickModel | None = None

    @property
    def model(self) -> ClickModel:
        return self.champion or ClickModel.unfitted()

    def observe(
        self, catalog: Catalog, totals: Totals, arms: tuple[int, ...], weights: tuple[float, ...]
    ) -> tuple[Self, Holdout]:
        counters, shown = self.counters.covering(catalog), Shown.of(totals, arms, weights)
        examples = counters.examples(catalog, shown)
        exposure = shown.weight * counters.device_factors[shown.device]
        holdout = Holdout(shown, examples, exposure, counters.n[catalog.pair_ad[shown.pairs]][shown.pair])
        counters = counters.after(catalog, self.spec, shown, examples, totals, arms)
        days = *self.examples[-self.spec.window :], _thinned(examples)
        return replace(self, counters=counters, examples=days), holdout

    def retrain(self, holdout: Holdout, n_th: float) -> tuple[Self, Contest]:
        """The challenger is fitted to the days before the holdout, so neither model has seen it."""
        contest = self._contest(holdout, n_th)
        return replace(self, champion=contest.challenger) if contest.decision == PROMOTED else self, contest

    def _contest(self, holdout: Holdout, n_th: float) -> Contest:
        earlier = self.examples[:-1]
        if lack := _lack(holdout, earlier):
            if self.champion:
                return Contest(KEPT, lack)
            return Contest(PROMOTED, f"{lack}, so the shrunk click rates are served", ClickModel.unfitted())
        try:
            challenger = ClickModel.fit(self.spec, earlier)
            pctr = challenger.predict(holdout.features)
            if promotion.broken(pctr):
                raise TrainingFailed("its predictions are not all between 0 and 1")
        except TrainingFailed as failure:
            if not self.champion:
                raise UserError(f"The {self.spec.learner} model cannot be trained: {failure}") from None
            return Contest(KEPT, f"the challenger is broken: {failure}")
        new = holdout.scored(pctr)
        old = holdout.scored(self.model.predict(holdout.features))
        if not self.champion:
            if objection := promotion.objection(new, old, _FIRST_GATE, n_th):
                reason = f"the shrunk click rates are served, as the first model is far worse: {objection}"
                return Contest(PROMOTED, reason, self.model, old)
            return Contest(PROMOTED, "it is the first model", challenger, new)
        if objection := promotion.objection(new, old, self.spec.gate, n_th):
            return Contest(KEPT, f"the challenger is worse: {objection}", challenger, new, old)
        reason = f"it passes the gate: its log loss is {new.log_loss():.5f}, against {old.log_loss():.5f}"
        return Contest(PROMOTED, reason, challenger, new, old)


def _thinned(examples: Columns) -> Columns:
    """Evenly. The counters take in every click, and the corrections fitted on top need no more rows."""
    count = len(examples["ec"])
    if count <= MOST_EXAMPLES:
        return examples
    rows = np.arange(MOST_EXAMPLES) * count // MOST_EXAMPLES
    return {name: values[rows] for name, values in examples.items()}


def _lack(holdout: Holdout, earlier: tuple[Columns, ...]) -> str | None:
    if not holdout.shown.impressions.any():
        return "the day had no impressions"
    if not holdout.shown.clicks.any():
        return "the day had no clicks"
    if not 0 < sum(day["clicks"].sum() for day in earlier) < sum(day["ec"].sum() for day in earlier):
        return "the days before had too few impressions or clicks to train on"
    return None
