"""An imported log as traffic: its recorded auctions, replayed day by day."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from exploration.analysis import fidelity
from exploration.click_model.offline import Impressions
from exploration.config.auction import Auction
from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.importers.merging import DATE
from exploration.importers.options import ReadOptions
from exploration.importers.summary import REPLAYING, gaps, oddities, uses
from exploration.pipeline import logs, observed
from exploration.pipeline.connection import connect
from exploration.pipeline.findings import Findings
from exploration.pipeline.logs import Rows
from exploration.records import Catalog, Evidence, Matches, Searches, Totals
from exploration.replay import recorded
from exploration.replay.agreement import Agreement, sentences
from exploration.replay.recording import Auctions
from exploration.simulator.fitted import about_pessimism, position_weights
from exploration.simulator.recorded import RecordedTraffic, Seen, Truth, draw_truth, starting_points
from exploration.storage import catalog, snapshots
from exploration.storage.experiments import Experiment
from exploration.storage.logs import Log

MAX_ROWS = 200_000_000
_LEAST_WARMUP = 2
_BLIND_PESSIMISM = 0.5  # without pCTRs to go by, unshown ads come out up to twice too good
_INSTEAD = "For a market fitted to the log instead, set traffic.recorded = false."


class RecordedSource(NamedTuple):
    spec: Spec
    assumptions: list[str]
    findings: Findings
    catalog: Catalog
    truth: Truth
    dates: list[date]
    """From day 1 to the log's end."""
    auctions: dict[int, Auctions]
    history: dict[int, Totals]
    evidence: Evidence = "fitted"

    def traffic(self) -> RecordedTraffic:
        return RecordedTraffic(self.spec, self.truth, self.catalog, self.auctions.get, self.history.get)

    def save(self, connection: Connection, experiment_id: int) -> None:
        self.findings.save(connection, experiment_id, 0)
        snapshots.save_arrays(connection, experiment_id, "truth", 0, self.truth._asdict())
        snapshots.save_json(connection, experiment_id, "dates", 0, [str(day) for day in self.dates])
        for day, auctions in self.auctions.items():
            snapshots.save_arrays(connection, experiment_id, "auctions", day, auctions.to_arrays())


def stored_traffic(connection: Connection, experiment: Experiment) -> RecordedTraffic:
    """It holds two days at a time."""

    def read(day: int) -> Auctions | None:
        with connect().transaction() as own:
            arrays = snapshots.load_arrays(own, experiment.id, "auctions", day)
        return Auctions.from_arrays(arrays) if arrays else None

    truth = Truth(**snapshots.load_arrays(connection, experiment.id, "truth", 0) or {})
    return RecordedTraffic(experiment.spec, truth, catalog.read(connection, experiment.id), read)


def stored_dates(connection: Connection, experiment: Experiment) -> list[date]:
    return [date.fromisoformat(day) for day in snapshots.load_json(connection, experiment.id, "dates", 0)]


def obstacle(log: Log) -> str | None:
    """Why this log's auctions cannot be replayed, if so."""
    if lacking := uses(log.counts)[REPLAYING]:
        return f"it has no {', '.join(lacking)}"
    if len(log.days) <= _LEAST_WARMUP:
        return f"it has {len(log.days)} day(s), and a replay needs {_LEAST_WARMUP} of warm-up and one more"
    return None


def days_to_replay(spec: Spec, available: int) -> int:
    if "days" in spec.model_fields_set and spec.days > available:
        raise UserError(
            f"{spec.days} days were asked for, but the log {spec.traffic.source!r} has {available} to replay "
            f"after its warm-up (traffic.warmup_days). {_INSTEAD}"
        )
    return min(spec.days, available)


def open_recorded(spec: Spec, log: Log) -> RecordedSource:
    spec = _scheduled(spec, log)
    with logs.opened(log.name, further=False) as rows:
        known, agreement = observed.grown(recorded.EMPTY, rows), Agreement()
        spec, truth, about_clicks = _fitted(spec, rows, known)
        dates = dict(enumerate(rows.days, 1 - spec.traffic.warmup_days))
        auctions = {
            day: Auctions.of(_checked(rows, when, known, spec.auction, agreement))
            for day, when in dates.items()
        }
        history = {day: observed.history(rows, when, known, spec) for day, when in dates.items() if day <= 0}
    result = agreement.result()
    lacks = [gap.sentence for name, gap in gaps(log.counts).items() if name == "user_id"]
    replayed = [when for day, when in dates.items() if day > 0]
    logged = [{name: rows.days[when][name] for name in fidelity.TOTALS} for when in replayed]
    findings = Findings([*sentences(result), *lacks, *oddities(rows.days)], {}, {"agreement": result}, logged)
    assumptions = [*_about_searches(spec, rows, dates), *about_clicks]
    return RecordedSource(spec, assumptions, findings, known, truth, replayed, auctions, history)


def check_auction(source: Path | str, auction: Auction, options: ReadOptions | None = None) -> dict[str, Any]:
    agreement = Agreement()
    with logs.opened(source, options, needed=("search_id", "bid", "pctr"), further=False) as rows:
        known = observed.grown(recorded.EMPTY, rows)
        for when in rows.days:
            for _ in _checked(rows, when, known, auction, agreement):
                pass
    return agreement.result()


def _checked(
    rows: Rows, when: date, known: Catalog, auction: Auction, agreement: Agreement
) -> Iterator[tuple[Searches, Matches]]:
    for batch in observed.day_rows(rows, when):
        for part, held in recorded.by_auction(batch, auction):
            served = recorded.as_served(0, part, known, held)
            agreement.add(served, held, recorded.of_searches(part, "search_id"))
            yield served.searches, served.matches


def _scheduled(spec: Spec, log: Log) -> Spec:
    """With the log's days split into warm-up and replay, and the defaults that depend on it."""
    if reason := obstacle(log):
        raise UserError(f"The auctions of the log {log.name!r} cannot be replayed: {reason}. {_INSTEAD}")
    if log.rows > MAX_ROWS:
        raise UserError(
            f"The log {log.name!r} has over {MAX_ROWS:,} rows, the limit for a replay. {_INSTEAD}"
        )
    warmup = spec.traffic.warmup_days
    if "warmup_days" not in spec.traffic.model_fields_set:
        warmup = min(warmup, max(_LEAST_WARMUP, len(log.days) // 3))
    if warmup >= len(log.days):
        raise UserError(
            f"traffic.warmup_days is {warmup}, which leaves none of the {len(log.days)} days of the log "
            f"{log.name!r} to replay."
        )
    settled: dict[str, Any] = {
        "recorded": True,
        "warmup_days": warmup,
        "searches_per_day": max(1, log.counts["searches"] // len(log.days)),
    }
    if "pessimism" not in spec.traffic.model_fields_set and not log.counts["filled pctr"]:
        settled["pessimism"] = _BLIND_PESSIMISM
    return spec.changed(
        days=days_to_replay(spec, len(log.days) - warmup),
        traffic=spec.traffic.model_dump(exclude_unset=True) | settled,
    )


def _fitted(spec: Spec, rows: Rows, known: Catalog) -> tuple[Spec, Truth, list[str]]:
    if not rows.counts["clicks"]:
        raise UserError(f"The log {spec.traffic.source!r} has no clicks to fit true CTRs to.")
    shown = rows.space.table(f"""
        SELECT {observed.NAMES}, ({DATE} - DATE '{min(rows.days)}')::INTEGER AS day, position,
            count(*) AS impressions, sum(coalesce(click, 0))::BIGINT AS clicks
        FROM rows WHERE position > 0 GROUP BY ALL ORDER BY ALL""")
    log = Impressions.of(shown)
    weights, about_weights = position_weights(log, spec.auction)
    auction, extended = observed.weighing_all(
        spec.auction.model_copy(update={"position_weights": weights}), rows
    )
    ec = log["impressions"] * np.array(auction.position_weights)[log["position"] - 1]
    seen = Seen(recorded.pairs_of(shown, known), recorded.devices_of(shown, known), ec, log["clicks"])
    start, power = starting_points(_first_pctrs(rows, known), seen)
    unshown = len(known.ads) - len(log.names["creative"])
    assumptions = [
        f"Clicks are simulated: each true CTR is drawn from a hierarchical posterior of the log's "
        f"{rows.counts['clicks']:,} clicks, and stays the same on every day. {unshown:,} of its "
        f"{len(known.ads):,} ads were never shown.",
        f"An ad's CTR starts from its first logged pCTR, to the fitted power {power:.2f}."
        if power
        else "The log has no pCTRs, so nothing says how much worse than the shown ads the others are.",
        about_pessimism(spec),
        about_weights,
        *extended,
        "Device effects are estimated from the log. Users' click habits are simulated.",
    ]
    truth = draw_truth(known, seen, start, spec)
    return spec.changed(auction=auction.model_dump()), truth, assumptions


def _first_pctrs(rows: Rows, known: Catalog) -> np.ndarray:
    """By pair, the mean on its first day, which has not yet learned from the log's clicks. NaN if unknown."""
    first = rows.space.table(f"""
        SELECT query, ad_id, arg_min(pctr, day) AS pctr
        FROM (
            SELECT coalesce(query, '') AS query, ad_id, {DATE} AS day,
                avg((pctr * 1e9)::BIGINT) / 1e9 AS pctr
            FROM rows WHERE ad_id IS NOT NULL AND pctr IS NOT NULL GROUP BY ALL
        ) GROUP BY ALL""")
    pctrs = np.full(len(known.pair_ad), np.nan)
    pctrs[recorded.pairs_of(first, known)] = first["pctr"].to_numpy()
    return pctrs


def _about_searches(spec: Spec, rows: Rows, dates: dict[int, date]) -> list[str]:
    unbid = rows.counts["filled ad_id"] - rows.counts["filled bid"]
    return [
        f"Searches, users, matched ads and bids are the log's own, from {dates[1]} on, whatever "
        "traffic.searches_per_day says. Advertisers do not react, and have no budgets.",
        f"The warm-up is the log's real outcomes from {min(dates.values())} to {dates[0]}. "
        "No earlier impression counts toward an ad's n.",
        "Arms serve the pCTRs of their own click models, not the logged ones.",
        *[f"{unbid:,} matched ads have no bid in the log, and bid 0."] * (unbid > 0),
    ]
