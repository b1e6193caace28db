"""A market fitted to a log of impressions, which says nothing of the ads that were not shown."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from exploration.click_model.counters import ID_LEVELS
from exploration.click_model.hierarchy import ADVERTISER, CREATIVE, PAIR
from exploration.click_model.offline import Impressions
from exploration.config.auction import Auction
from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.simulator.builtin import MAX_ROWS
from exploration.simulator.market import TABLE
from exploration.simulator.posterior import draw_true_ctr

_NEW_SHARE = 0.35
_ARRIVAL_DAYS = 28
_MEDIAN_BID, _BID_SPREAD = 0.8, 0.45


class Fitted(NamedTuple):
    table: pa.Table
    position_weights: tuple[float, ...]
    assumptions: list[str]


def fit_market(rows: pa.Table, spec: Spec) -> Fitted:
    needed = ["query", "ad_id", "advertiser_id", "position", "impressions", "clicks"]
    if missing := [column for column in needed if column not in rows.column_names]:
        raise UserError(
            f"A market cannot be fitted to {spec.traffic.source!r}: it has no {missing[0]} column."
        )
    log = Impressions.of(
        rows.select(needed + [c for c in ("day", "device", "bid") if c in rows.column_names])
    )
    if not log["clicks"].any():
        raise UserError(f"A market cannot be fitted to {spec.traffic.source!r}: it has no clicks.")
    rng = np.random.default_rng(spec.seed)
    weights, about_weights = position_weights(log, spec.auction)
    real = np.unique(log.ids[PAIR], return_index=True)[1]
    query, ad = _with_competitors(
        log.ids["query"][real], log.ids[CREATIVE][real], spec.traffic.min_depth, rng
    )
    advertiser = log.ids[ADVERTISER][np.unique(log.ids[CREATIVE], return_index=True)[1]]

    ec = log["impressions"] * np.take(weights, log["position"] - 1, mode="clip")
    ids = dict(zip(ID_LEVELS, (query, advertiser[ad], ad, np.arange(len(ad))), strict=True))
    pair_ec, pair_clicks = (np.bincount(log.ids[PAIR], values, len(ad)) for values in (ec, log["clicks"]))
    bids, about_bids = _bids(log, ad, advertiser, rng)
    start = 1 - spec.traffic.warmup_days
    new = rng.random(len(advertiser)) < _NEW_SHARE
    first_day = np.where(new, rng.integers(start + 1, _ARRIVAL_DAYS + 1, len(new)), start)
    columns = {
        "query": log.names["query"].take(query),
        "query_weight": np.bincount(log.ids["query"], log["impressions"] / _ads_a_page(log))[query],
        "ad_id": log.names[CREATIVE].take(ad),
        "advertiser_id": log.names[ADVERTISER].take(advertiser[ad]),
        "bid": bids,
        "true_ctr": draw_true_ctr(ids, pair_ec, pair_clicks, rng, spec.traffic.pessimism),
        "match_rate": np.ones(len(ad)),
        "first_day": first_day[ad],
        "last_day": pa.nulls(len(ad)),
        "daily_budget": pa.nulls(len(ad)),
    }
    assumptions = [
        f"Clicks are simulated: each true CTR is drawn from a hierarchical posterior of the log's "
        f"{log['clicks'].sum():,} clicks on {len(real):,} query-ad pairs.",
        about_pessimism(spec),
        about_weights,
        about_bids,
        f"Arrival days are assumed: a random {_NEW_SHARE:.0%} of the {len(new):,} ads arrive "
        f"between the start of the warm-up and day {_ARRIVAL_DAYS}. None leaves or has a budget.",
        f"{len(ad) - len(real):,} competitors were added, drawn at random from the log's ads, to bring "
        f"queries to about {spec.traffic.min_depth} ads (traffic.min_depth).",
        "Every ad is matched to each search of its queries.",
        "Users and devices are simulated. Queries are as frequent as in the log.",
    ]
    return Fitted(pa.table(columns).cast(TABLE), weights, assumptions)


def about_pessimism(spec: Spec) -> str:
    worse = f"{spec.traffic.pessimism:.0%} worse than" if spec.traffic.pessimism else "as good as"
    return (
        f"Until its own clicks say otherwise, an ad is on average {worse} similar ads that were shown "
        "(traffic.pessimism)."
    )


def _ads_a_page(log: Impressions) -> np.ndarray:
    """By row: a query that fills three slots has three impressions a search."""
    deepest = np.zeros(len(log.names["query"]), int)
    np.maximum.at(deepest, log.ids["query"], log["position"])
    return deepest[log.ids["query"]]


def position_weights(log: Impressions, auction: Auction) -> tuple[tuple[float, ...], str]:
    if "position_weights" in auction.model_fields_set:
        return auction.position_weights, "Position effects are the spec's position_weights."
    measured, usual = log.position_weights().round(3), np.array(auction.position_weights)
    about = f"Position effects are estimated from the log: {', '.join(f'{w:g}' for w in measured)}."
    if len(measured) < auction.slots:
        about += " Lower positions are assumed to fall off as the default weights do."
    rest = usual[len(measured) :] * measured[-1] / usual[: len(measured)][-1]
    return tuple(np.clip(np.r_[measured, rest].round(3), 0.001, 10).tolist()), about


def _with_competitors(
    query: np.ndarray, ad: np.ndarray, depth: int, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The real pairs first, in their order."""
    lacking, ads = np.maximum(depth - np.bincount(query), 0), ad.max() + 1
    if len(ad) + lacking.sum() > MAX_ROWS:
        raise UserError(
            f"The fitted market would have over {MAX_ROWS:,} query-ad pairs. Lower traffic.min_depth."
        )
    drawn = np.repeat(np.arange(len(lacking)), lacking) * ads + rng.choice(ad, lacking.sum())
    return np.divmod(np.r_[query * ads + ad, np.setdiff1d(drawn, query * ads + ad)], ads)


def _bids(
    log: Impressions, ad: np.ndarray, advertiser: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, str]:
    known = np.flatnonzero(np.isfinite(log["bid"])) if "bid" in log.rows.column_names else np.zeros(0, int)
    if not len(known):
        spread = rng.lognormal(0, _BID_SPREAD, advertiser.max() + 1)[advertiser] * rng.lognormal(
            0, _BID_SPREAD, len(advertiser)
        )
        about = (
            f"Bids are assumed: log-normal around {_MEDIAN_BID:g}, by advertiser and ad, whatever the CTR."
        )
        return np.maximum((_MEDIAN_BID * spread).round(2), 0.05)[ad], about
    bids = np.full(len(ad), np.median(log["bid"][known]))
    for level, owner in ((CREATIVE, ad), (PAIR, np.arange(len(ad)))):
        total, count = (
            np.bincount(log.ids[level][known], v, len(ad))[owner] for v in (log["bid"][known], None)
        )
        np.divide(total, count, out=bids, where=count > 0)
    return bids, "Bids are each ad's mean bid in the log, held constant."
