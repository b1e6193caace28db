"""A toy ad server: serves a day from an export, and drops its log in a folder.

    python ad_server.py EXPORT FOLDER DATE [--searches N]

`handle` is the part to copy. `World` stands in for your users and your ad matching.
"""

import argparse
import csv
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from exploration import serve
from exploration.serving.exported import Export

COLUMNS = (
    *("search_id", "time", "user_id", "query", "arm", "device", "ad_id", "advertiser_id"),
    *("bid", "pctr", "boosted_pctr", "position", "click", "price"),
    *("coin", "n", "boost_probability", "propensity", "north_reserve"),
)


class Ad(NamedTuple):
    id: str
    advertiser: str
    bid: float


def handle(export: Export, search: dict, ads: list[Ad], rng: np.random.Generator) -> list[dict]:
    """Decides one page. Returns its rows of the log table, still without clicks."""
    arm = export.arm_of(search["user_id"])
    ads = [ad for ad, admitted in zip(ads, arm.admitted([ad.id for ad in ads], rng), strict=True) if admitted]
    bids = [ad.bid for ad in ads]
    inputs = arm.inputs(search["query"], [ad.id for ad in ads], search["device"])
    page = serve(bids, **inputs, seed=rng.integers(2**63))

    of_search, of_ads = arm.logged(bids, inputs, page)
    rows = [
        {"ad_id": ad.id, "advertiser_id": ad.advertiser}
        | {name: values[at] for name, values in of_ads.items()}
        for at, ad in enumerate(ads)
    ]
    # A search with no ad is logged too, or RPM would be too high.
    return [search | of_search | row for row in rows or [{}]]


class World:
    QUERIES, ADS, DEPTH, USERS = 60, 400, 12, 3000
    LOOKS = (0, 1, 0.6, 0.4, 0.15, 0.1)

    def __init__(self, day: date) -> None:
        self.day, self.rng, fixed = day, np.random.default_rng(day.toordinal()), np.random.default_rng(0)
        bids = fixed.lognormal(0, 0.5, self.ADS).round(2)
        ads = [Ad(f"ad-{ad}", f"advertiser-{ad % 50}", bid) for ad, bid in enumerate(bids)]
        self._ctr = {ad.id: fixed.lognormal(-3.6, 0.6) for ad in ads}
        depths = fixed.integers(2 * self.DEPTH, size=self.QUERIES)
        self._ads = [[ads[ad] for ad in fixed.choice(self.ADS, depth, replace=False)] for depth in depths]

    def searches(self, count: int) -> Iterator[tuple[dict, list[Ad]]]:
        midnight = datetime.combine(self.day, time(), UTC)
        for number in range(count):
            user, query = self.rng.integers((self.USERS, self.QUERIES))
            search = {
                "search_id": f"{self.day}-{number}",
                "time": midnight + timedelta(seconds=86_400 * number // count),
                "user_id": f"user-{user}",
                "query": f"query {query}",
                "device": "mobile" if user % 2 else "desktop",
            }
            yield search, [ad for ad in self._ads[query] if self.rng.random() < 0.8]

    def click(self, row: dict) -> int:
        position = min(row.get("position", 0), len(self.LOOKS) - 1)
        return int(position > 0 and self.rng.random() < self._ctr[row["ad_id"]] * self.LOOKS[position])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("export", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("date", type=date.fromisoformat)
    parser.add_argument("--searches", type=int, default=10_000)
    options = parser.parse_args()

    export, world = Export.load(options.export), World(options.date)
    # The watcher skips hidden files, so it never meets half a day.
    partial, whole = (options.folder / f"{dot}{options.date}.csv" for dot in (".", ""))
    with partial.open("w", newline="", encoding="utf-8") as file:
        log = csv.DictWriter(file, COLUMNS)
        log.writeheader()
        for search, ads in world.searches(options.searches):
            log.writerows(row | {"click": world.click(row)} for row in handle(export, search, ads, world.rng))
    partial.replace(whole)
    print(f"Served {options.searches:,} searches as day {export.day} of {export.experiment}: {whole}")


if __name__ == "__main__":
    main()
