"""Puts a what-if question to a log."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa

from exploration.analysis import Report, whatif
from exploration.analysis.actions import SAMPLING, Logged, actions_of
from exploration.config.auction import Auction
from exploration.errors import UserError, suggestion
from exploration.importers.options import ReadOptions
from exploration.importers.summary import WHAT_IF, arms_in, gaps, has_every_match, needs
from exploration.importers.workspace import literal
from exploration.pipeline import logs, observed
from exploration.pipeline.logs import Rows
from exploration.replay import recorded

MAX_SEARCHES = 20_000_000


@dataclass(frozen=True)
class Question:
    """What is None stays as it was logged."""

    epsilon: float | None = None
    sampling: str | None = None
    r_max: int | None = None
    arm: str | None = None
    day: date | None = None

    def __post_init__(self) -> None:
        if self.epsilon is None and not self.resamples:
            raise UserError("Say what to change: give --epsilon, --sampling or --r-max.")
        if self.epsilon is not None and not 0 <= self.epsilon <= 1:
            raise UserError(f"--epsilon is a share from 0 to 1, not {self.epsilon:g}.")
        if self.sampling not in (None, *SAMPLING):
            raise UserError(
                f"There is no sampling rule {self.sampling!r}. {suggestion(str(self.sampling), SAMPLING)}"
            )

    @property
    def resamples(self) -> bool:
        return self.sampling is not None or self.r_max is not None


def ask(
    source: Path | str, question: Question, auction: Auction, options: ReadOptions | None = None
) -> Report:
    needed = [*needs(WHAT_IF), *(("bid", "boost_probability") if question.resamples else ())]
    only = [question.day] if question.day else None
    with logs.opened(source, options, needed=needed, further=False, dates=only) as rows:
        if not (dates := [day for day in rows.days if question.day in (None, day)]):
            raise UserError(f"The log has no rows on {question.day}.")
        arm = _keep_arm(rows, question.arm)
        auction, _ = observed.weighing_all(auction, rows)
        r_max = (question.r_max or _most_boosts(rows)) if question.resamples else None
        logged = _read(rows, dates, auction, question.sampling or "bid", r_max)
    if question.resamples and not rows.counts["unshown"]:
        whatif.refuse("it has no unshown ads, so it does not say which ads were eligible")
    if not has_every_match(rows.counts):
        # A baseline built from what is logged would then depend on the action, which would bias the estimate.
        means = {name: np.full_like(each, each.mean(dtype=float)) for name, each in logged.rewards.items()}
        logged = logged._replace(baseline=means)
    epsilon = whatif.logged_epsilon(logged)
    weights = whatif.weights_for(logged, epsilon, question.epsilon, r_max)
    lacking = [
        gap for name, gap in gaps(rows.counts).items() if name in ("user_id", "adless", "price", "bid")
    ]
    unsupported = {measure: gap.sentence for gap in lacking for measure in gap.measures}
    return {
        "log": str(source),
        "arm": arm,
        "first_date": str(dates[0]),
        "last_date": str(dates[-1]),
        "logged_epsilon": round(float(epsilon.mean()), 9),
        "epsilon": round(float(epsilon.mean()), 9) if question.epsilon is None else question.epsilon,
        "sampling": (question.sampling or "bid") if question.resamples else None,
        "r_max": r_max,
        **whatif.estimates(logged, weights, unsupported),
        "notes": [whatif.LEAVES_OUT, *(gap.sentence for gap in lacking)],
    }


def _keep_arm(rows: Rows, arm: str | None) -> str | None:
    """Unless named, the one arm that boosts ads."""
    if arm is None:
        boosting = [
            name
            for (name,) in rows.space.all(
                "SELECT DISTINCT arm FROM rows WHERE boosted_pctr > pctr ORDER BY 1 LIMIT 9"
            )
        ]
        if not boosting:
            whatif.refuse("no ad in it was boosted")
        if len(boosting) > 1:
            raise UserError(f"Several arms explore. Give --arm: {', '.join(map(str, boosting))}.")
        arm = boosting[0]
    elif arm not in (arms := arms_in(rows.counts)):
        raise UserError(f"The log has no arm {arm!r}. {suggestion(arm, arms)}")
    rows.space.run(f"DELETE FROM rows WHERE arm IS DISTINCT FROM {'NULL' if arm is None else literal(arm)}")
    return arm


def _most_boosts(rows: Rows) -> int:
    boosts = "SELECT count(*) AS boosts FROM rows WHERE boosted_pctr > pctr GROUP BY search_id"
    return rows.space.one(f"SELECT max(boosts) FROM ({boosts})") or 0


def _read(rows: Rows, dates: list[date], auction: Auction, sampling: str, r_max: int | None) -> Logged:
    known, parts, searches = observed.grown(recorded.EMPTY, rows), [], 0
    for day, when in enumerate(dates):
        for batch in observed.day_rows(rows, when):
            for part, held in recorded.by_auction(batch, auction):
                served = recorded.as_served(0, part, known, held)
                if (searches := searches + len(served.coin)) > MAX_SEARCHES:
                    raise UserError(f"The arm has over {MAX_SEARCHES:,} searches, the limit. Give --date.")
                parts.append(actions_of(day, served, _propensities(part), held, sampling, r_max))
    if not parts:
        raise UserError(f"The arm has no searches on {dates[0]}.")
    return Logged.joined(parts)


def _propensities(rows: pa.Table) -> np.ndarray:
    """It may stand on every row of a search, or on just one."""
    values, starts = rows["propensity"].to_numpy(), recorded.starts(rows)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    if len(odd := np.flatnonzero(low < high)):
        search = rows["search_id"][int(starts[odd[0]])].as_py()
        raise UserError(
            f"Search {search!r} has more than one propensity. It is the search's, not the ad's: the chance "
            "of its coin and of its whole set of boosted ads."
        )
    return high
