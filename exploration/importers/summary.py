"""A log's totals, and what it can and cannot support."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from typing import NamedTuple

from exploration.importers.merging import DATE
from exploration.importers.workspace import Workspace, identifier
from exploration.records import MICROS

Counts = Counter[str]
"""Named as in _OF_ROWS and _OF_SEARCHES. `filled X` counts rows with a value in column X, `arm X` in X."""

MAX_ARMS = 50
REPLAYING = "replaying its recorded auctions"
WHAT_IF = "what-if estimates"

_OF_ROWS = {
    "rows": "count(*)",
    "unshown": "count(ad_id) - count(position)",
    "impressions": "sum(coalesce(impressions, 1)) FILTER (position > 0)",
    "clicks": "sum(click)",
    "revenue": f"sum(floor(price * {MICROS} + 0.5)::BIGINT) FILTER (click > 0)",
    "clicks without a bid": "sum(click) FILTER (bid IS NULL)",
    "ads without the coin": "count(ad_id) FILTER (NOT coin)",
    "shown without the coin": "count(position) FILTER (NOT coin)",
    "last hour": "count_if(hour(time) = 23)",
}
_OF_SEARCHES = {"searches": "count(*)", "adless": "count_if(adless)", "crowded": "count_if(crowded)"}


def daily_counts(space: Workspace, columns: Iterable[str]) -> dict[date, Counts]:
    filled = {f"filled {name}": f"count({identifier(name)})" for name in columns}
    days: dict[date, Counts] = {}
    for table, sums in (("rows", _OF_ROWS | filled), ("searches", _OF_SEARCHES)):
        for day, *counts in space.all(
            f"SELECT {DATE}, {', '.join(sums.values())} FROM {table} GROUP BY 1 ORDER BY 1"
        ):
            days.setdefault(day, Counter()).update(
                {name: int(n or 0) for name, n in zip(sums, counts, strict=True)}
            )
    arms = f"SELECT {DATE} AS day, arm, count(*) AS rows FROM rows WHERE arm IS NOT NULL GROUP BY ALL"
    largest = f"row_number() OVER (PARTITION BY day ORDER BY rows DESC, arm) <= {MAX_ARMS}"
    for day, arm, rows in space.all(f"FROM ({arms}) QUALIFY {largest}"):
        days[day][f"arm {arm}"] = rows
    return days


def arms_in(counts: Counts) -> set[str]:
    return {name.removeprefix("arm ") for name in counts if name.startswith("arm ")}


class Gap(NamedTuple):
    sentence: str
    measures: tuple[str, ...] = ()
    """Those of `records.MEASURES` and `records.AD_MEASURES` that would be wrong."""


_FATES = ("filtered", "under_reserve", "outranked")
_BOOSTS = ("boosted", "boosts", "eligible", "cleared", "boosted_clicks")


def gaps(counts: Counts) -> dict[str, Gap]:
    """What the log lacks, by name, and what follows from that."""
    ads = counts["filled ad_id"]
    # fmt: off
    possible = {
        "search_id": (not counts["searches"], Gap(
            "The log has no search ids, so searches cannot be counted, nor an overlap of files noticed.")),
        "time": (not counts["filled time"], Gap("The log has no times, so it counts as one day.")),
        "user_id": (counts["searches"] and counts["filled user_id"] < counts["rows"], Gap(
            f"{_lacking(counts, 'user_id', counts['rows'])}. Each such search counts as a user of its own, "
            "which makes intervals too narrow if people search more than once.")),
        "query": (not counts["filled query"], Gap("The log has no queries, so all count as one.")),
        "adless": (counts["searches"] and not counts["adless"] and counts["filled position"] == ads, Gap(
            "Every search in the log shows an ad. If those with none were left out, RPM, CY and NFP are per "
            "search with an ad: too high, and their lifts are biased if an arm changes how many searches "
            "get an ad.")),
        "unshown": (not counts["unshown"], Gap(
            "The log has no unshown ads, so it cannot say how often ads were matched or why they lost.",
            _FATES)),
        "price": (not counts["filled price"], Gap(
            "The log has no prices, so revenue, RPM, PPC and eCPM are unknown.", ("revenue",))),
        "bid": (counts["filled bid"] < ads, Gap(
            f"{_lacking(counts, 'bid', ads)}, so the reserve's effect"
            + (" and the value of clicks are unknown." if counts["clicks without a bid"] else " is unknown."),
            (*_FATES, *["value"] * (counts["clicks without a bid"] > 0 or not counts["filled bid"])))),
        "pctr": (counts["filled pctr"] < ads, Gap(
            f"{_lacking(counts, 'pctr', ads)}, so predictions cannot be compared with clicks.",
            ("matched_pctr", "predicted", *_FATES))),
        "boosted_pctr": (not counts["filled boosted_pctr"] or not counts["filled pctr"], Gap(
            "The log does not have both pctr and boosted_pctr, so boosted ads cannot be told from others.",
            _BOOSTS)),
    }
    # fmt: on
    return {name: gap for name, (holds, gap) in possible.items() if holds}


def oddities(days: Mapping[date, Counts]) -> list[str]:
    """Sentences on what looks like a fault in the logging, but leaves the totals right."""
    first, last = min(days), max(days)
    missing = sorted({first + timedelta(at) for at in range((last - first).days)} - days.keys())
    crowded = sum(counts["crowded"] for counts in days.values())
    return [
        *(f"The log has no rows for {len(missing):,} day(s), the first being {day}." for day in missing[:1]),
        *[f"{crowded:,} search(es) show two ads at one position. The south should not count from 1."]
        * (crowded > 0),
    ]


def _lacking(counts: Counts, column: str, rows: int) -> str:
    filled = counts[f"filled {column}"]
    return f"{rows - filled:,} of {rows:,} rows have no {column}" if filled else f"The log has no {column}"


def has_every_match(counts: Counts) -> bool:
    """Not so if unshown ads are left out, or are logged only where the coin came up."""
    return (
        counts["unshown"] > 0 and not 0 < counts["ads without the coin"] == counts["shown without the coin"]
    )


_UNSHOWN = "unshown ads of all searches"
_USES: Mapping[str, tuple[str, ...]] = {
    "training a click model": ("position",),
    "an experiment on a fitted market": ("position", "query"),
    "analysing a bucket test": ("search_id", "arm"),
    REPLAYING: ("search_id", "time", "query", "bid", _UNSHOWN),
    WHAT_IF: ("search_id", "pctr", "boosted_pctr", "coin", "propensity"),
}


def needs(use: str) -> tuple[str, ...]:
    return _USES[use]


def uses(counts: Counts) -> dict[str, list[str]]:
    """Each use of a log, to what this one lacks for it."""
    has = {name.removeprefix("filled ") for name, count in counts.items() if count}
    has |= {_UNSHOWN} if has_every_match(counts) else set()
    return {use: [need for need in needs if need not in has] for use, needs in _USES.items()}


def users_in_two_arms_sql(rows: str) -> str:
    users = f"SELECT 1 FROM {rows} WHERE user_id IS NOT NULL GROUP BY user_id HAVING min(arm) != max(arm)"
    return f"SELECT count(*) FROM ({users}) AS users"


def cold_ads_sql(rows: str, weights: tuple[float, ...], n_th: float) -> str:
    """Counts the ads, and those that end cold, in DuckDB or Postgres. A logged `n` knows earlier history."""
    weight = " ".join(f"WHEN position = {at} THEN {weight}" for at, weight in enumerate(weights, 1))
    ec = f"sum(coalesce(impressions, 1) * CASE {weight} WHEN position > 0 THEN {weights[-1]} ELSE 0 END)"
    ads = f"SELECT greatest(max(n), {ec}) AS n FROM {rows} WHERE ad_id IS NOT NULL GROUP BY ad_id"
    return f"SELECT count(*), count(*) FILTER (WHERE n < {n_th}) FROM ({ads}) AS ads"
