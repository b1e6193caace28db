"""The metrics. Each is a ratio of two totals, so a new one is one more entry here."""

from typing import NamedTuple

from exploration.records import MICROS, SUMS

COLUMNS = SUMS["user_totals"]


class Metric(NamedTuple):
    label: str
    meaning: str
    numerator: str
    denominator: str
    scale: float = 1

    @property
    def columns(self) -> list[int]:
        return [COLUMNS.index(self.numerator), COLUMNS.index(self.denominator)]


METRICS = {
    "rpm": Metric("RPM", "Revenue per 1,000 searches", "revenue", "searches", 1000 / MICROS),
    "ppc": Metric("PPC", "Price per click", "revenue", "clicks", 1 / MICROS),
    "ctr": Metric("CTR", "North clicks per position-weighted impression", "north_clicks", "north_ec", MICROS),
    "cy": Metric("CY", "Clicks per search", "clicks", "searches"),
    "nfp": Metric("NFP", "North ads per search", "north", "searches"),
    "ad_load": Metric("Ad load", "Ads shown per search", "impressions", "searches"),
    "ecpm": Metric("eCPM", "Revenue per 1,000 ads shown", "revenue", "impressions", 1000 / MICROS),
    "value": Metric("Value", "Bids of clicked ads per 1,000 searches", "value", "searches", 1000 / MICROS),
    "boosted": Metric("Boosted", "Boosted ads shown per 1,000 searches", "boosted", "searches", 1000),
}

# The one metric that is counted over ads, and the one in which less is better.
COLD_DAYS = "cold_days"

LABELS = {COLD_DAYS: "Days cold"} | {key: metric.label for key, metric in METRICS.items()}
MEANINGS = {COLD_DAYS: "How long a cold ad stays cold; less is better"} | {
    key: metric.meaning for key, metric in METRICS.items()
}
