"""How often our auction, given a log's own bids and pCTRs, gives the log's pages and prices."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from exploration.config.auction import Auction
from exploration.records import Served
from exploration.serving.auction import hold

_CENT = 0.01


class Agreement:
    """Searches with no ad, or with an ad that lacks a bid or pCTR, are not compared."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._lowest: dict[str, float] = {}
        self._example: str | None = None

    def add(self, served: Served, auction: Auction, search_ids: pa.ChunkedArray) -> None:
        offsets, bids, pctrs = served.matches.offsets, served.matches.bid, served.boosted_pctr
        depths = np.diff(offsets)
        search = np.repeat(np.arange(len(depths)), depths)

        def none(candidates: np.ndarray) -> np.ndarray:
            return np.bincount(search[candidates], minlength=len(depths)) == 0

        positions, prices = hold(offsets, np.nan_to_num(bids), np.nan_to_num(pctrs), auction)
        compared = none(np.isnan(bids * pctrs)) & (depths > 0)
        same = compared & none(positions != served.position)
        shown = compared[search] & (served.position > 0)
        priced = shown & same[search] & ~np.isnan(served.price)
        exact = np.isclose(prices, served.price, rtol=1e-6, atol=1e-6)
        near = np.abs(prices - served.price) <= _CENT + 1e-9
        found = {"searches": compared, "pages": same, "impressions": priced}
        found |= {"prices": priced & exact, "prices_to_a_cent": priced & near}
        self._counts.update({name: int(rows.sum()) for name, rows in found.items()})
        if self._example is None and len(odd := np.flatnonzero(compared & ~(same & none(priced & ~near)))):
            self._example = search_ids[int(odd[0])].as_py()
        north = shown & (served.position <= auction.north_slots)
        scores = bids * pctrs
        for name, values in {
            "aqf": pctrs[shown],
            "reserve": scores[shown],
            "north_reserve": scores[north],
        }.items():
            if len(values):
                self._lowest[name] = min(self._lowest.get(name, np.inf), float(values.min()))

    def result(self) -> dict[str, Any]:
        """`pages` is a share of `searches`, and prices are shares of the `impressions` on those pages."""
        counts = self._counts

        def share(name: str, whole: str) -> float | None:
            return counts[name] / counts[whole] if counts[whole] else None

        return {
            "searches": counts["searches"],
            "pages": share("pages", "searches"),
            "impressions": counts["impressions"],
            "prices": share("prices", "impressions"),
            "prices_to_a_cent": share("prices_to_a_cent", "impressions"),
            "first_difference": self._example,
            "lowest_shown": self._lowest,
        }


def sentences(result: dict[str, Any]) -> list[str]:
    if not result["searches"]:
        return ["No search has a bid and a pCTR for each of its ads, so the auction settings are unchecked."]
    said = [
        f"Given the logged bids and pCTRs, these auction settings give the logged page on "
        f"{_percent(result['pages'])} of {result['searches']:,} searches with a matched ad."
    ]
    if result["impressions"]:
        said.append(
            f"On those pages they give the logged price for {_percent(result['prices'])} of "
            f"{result['impressions']:,} impressions ({_percent(result['prices_to_a_cent'])} within {_CENT})."
        )
    if result["first_difference"] is not None:
        said.append(f"One search that differs is {result['first_difference']!r}.")
        if limits := [f"{name} is at most {value:.4g}" for name, value in result["lowest_shown"].items()]:
            said.append(f"Going by the ads that the log shows, {', '.join(limits)}.")
    return said


def _percent(share: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{np.floor(share * 10_000 + 1e-9) / 100:g}%"
