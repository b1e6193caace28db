"""Predicted over actual clicks on each built-in market, for all ads and for frozen ones, over 28 days."""

import sys

import numpy as np

from benchmarks.days import spec_of
from exploration.config.markets import MARKETS
from exploration.pipeline.memory import rerun


def calibration(spec):
    """Each ad's predictions are those it was served with, before any boost."""
    seen, sums = set(), np.zeros((2, 2))
    for day, totals in rerun(spec):
        ads = totals["ad_totals"].to_pandas()
        if day > 0:
            frozen = ~ads["ad"].isin(seen)
            sums += [[rows["predicted"].sum() / 1e6, rows["clicks"].sum()] for rows in (ads, ads[frozen])]
        seen |= set(ads["ad"][ads["ec"] > 0])
    return sums


def main():
    for market in sys.argv[1:] or MARKETS:
        for model in ("lightgbm", "logistic"):
            spec = spec_of("calibration", 28, source=market).changed(model=model, learning="shared")
            (predicted, clicks), (frozen_predicted, frozen_clicks) = calibration(spec)
            print(
                f"{market:8} {model:9} all {predicted / clicks:.3f}"
                f"  frozen {frozen_predicted / frozen_clicks:.3f}"
                f" ({frozen_clicks:,.0f} clicks)",
                flush=True,
            )


if __name__ == "__main__":
    main()
