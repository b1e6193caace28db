"""Made-up daily totals, for testing the analysis and the report without running a market."""

import numpy as np
import pyarrow as pa

from exploration.analysis import Study, Tally, report_on
from exploration.config.report import ReportSettings
from exploration.records import MICROS, TOTALS, summed


def table(name, **columns):
    """Columns that are left out are zero, and a single number fills its column."""
    size = max((np.size(values) for values in columns.values()), default=0)
    filled = {column: np.broadcast_to(columns.get(column, 0), size) for column in TOTALS[name].names}
    return summed(name, [pa.table(filled).cast(TOTALS[name])])


def day(users=None, queries=None, ads=None):
    parts = {"user_totals": users, "query_totals": queries, "ad_totals": ads}
    return {name: table(name, **columns or {}) for name, columns in parts.items()}


def traffic(rng, arm, rate=0.1, price=None, ads=2.0, **more):
    """A day on which user i, of arm `arm[i]`, searches a few times and clicks at `rate`."""
    searches = 1 + rng.poisson(2, len(arm))
    north = rng.poisson(ads * searches)
    clicks = rng.binomial(searches, rate)
    revenue = clicks * (
        rng.integers(MICROS // 2, MICROS, len(arm)) if price is None else round(price * MICROS)
    )
    return {
        "arm": arm,
        "user_key": np.arange(len(arm)),
        "searches": searches,
        "impressions": north,
        "north": north,
        "north_ec": north * MICROS // 2,
        "north_clicks": clicks,
        "clicks": clicks,
        "revenue": revenue,
        "value": 2 * revenue,
    } | more


def arms(*sizes):
    return np.repeat(np.arange(len(sizes)), sizes)


def study(shares=None, isolated=False, catalog=None, unsupported=None, **settings):
    shares, settings = shares or {"control": 1, "explore": 1}, ReportSettings(**settings)
    return Study(
        "trial", "simulated", shares, "control", isolated, settings, catalog, unsupported=unsupported or {}
    )


def reported(*days, first=1, **described):
    return report_on(Tally.of(study(**described), enumerate(days, first)))
