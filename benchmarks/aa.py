"""Whole-loop A/A experiments: how often the report finds a lift that is not there.

Each experiment has two identical arms that learn on their own, retraining included, and its report is read
every day. In half of them both arms explore. With --epsilon, only the second arm explores instead; its true
lift is then taken to be the mean over all runs.
"""

import argparse

import numpy as np
from rich.progress import track

from exploration.analysis import Study, Tally, report_on
from exploration.analysis.metrics import LABELS
from exploration.config.spec import Spec
from exploration.pipeline.memory import rerun

ARMS = ({"policy": "none"}, {"policy": "ucb", "epsilon": 0.3})
KEYS = ("lift", "se", "low", "high")


def experiment(seed: int, options: argparse.Namespace) -> tuple[np.ndarray, set[str]]:
    """The entries by day, metric and key, and the verdicts that came up."""
    traffic = {"source": options.market, "searches_per_day": options.searches, "ads": options.ads}
    settings = {"seed": seed, "days": options.days, "model": options.model, "learning": options.learning}
    arms = dict.fromkeys(("control", "twin"), ARMS[seed % len(ARMS)])
    if options.epsilon:
        arms = {"control": ARMS[0], "twin": {"policy": "ucb", "epsilon": options.epsilon}}
    spec = Spec.parse({"name": "aa", "traffic": traffic, "arms": arms} | settings)
    tally, readings = Tally(Study.of(spec)), []
    for day, totals in rerun(spec):
        tally.add(day, totals)
        if day > 0:
            readings.append(report_on(tally)["arms"]["twin"])
    entries = [[[arm["metrics"][metric][key] for key in KEYS] for metric in LABELS] for arm in readings]
    return np.array(entries, float), {arm["verdict"] for arm in readings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"runs": 200, "first_seed": 1000, "days": 14, "searches": 20_000, "ads": 2000, "epsilon": 0.0}
    for name, default in (
        defaults | {"market": "default", "model": "lightgbm", "learning": "isolated"}
    ).items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.runs)
    entries, verdicts = zip(
        *(experiment(seed, options) for seed in track(seeds, transient=True)), strict=True
    )
    print(f"{'metric':<10}{'runs':>6}{'false positives':>17}{'scatter':>9}{'se / scatter':>14}")
    for label, runs in zip(LABELS.values(), np.moveaxis(entries, 2, 0), strict=True):
        if not (defined := ~np.isnan(runs[:, -1, 0])).any():
            continue
        lift, se, low, high = np.moveaxis(runs[defined], 2, 0)
        truth = lift.mean(axis=0) if options.epsilon else 0
        false = ((low > truth) | (high < truth)).any(axis=1).mean()
        scatter, claimed = (np.sqrt(np.mean(values[:, -1] ** 2)) for values in (lift - truth, se))
        print(f"{label:<10}{len(lift):>6}{false:>17.1%}{scatter:>9.2%}{claimed / scatter:>14.2f}")
    for verdict in "ship", "stop", "invalid":
        print(f"{verdict} on some day: {np.mean([verdict in seen for seen in verdicts]):.1%}")


if __name__ == "__main__":
    main()
