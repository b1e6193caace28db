"""python -m benchmarks.policies [MARKET ...]: every policy on every built-in market, as Markdown tables."""

import sys

import numpy as np

from benchmarks.days import spec_of
from exploration.config.markets import MARKETS
from exploration.pipeline.comparing import rerun_seeds, summary

# The difference between these is small beside the noise, so they get twice the seeds.
CLOSE = {"control": {"policy": "none"}, "ucb": {"policy": "ucb"}, "voi": {"policy": "voi"}}
HELD = {"hold_nfp": True, "epsilon": 1}
OTHERS = {
    "thompson": {"policy": "thompson"},
    "oracle": {"policy": "oracle"},
    "ucb-tuned": {"policy": "ucb", **HELD, "n_th": 3000, "r_max": 6, "alpha": 7},
    "voi-tuned": {"policy": "voi", **HELD, "boosts": 1000, "settled": 0.12},
    "oracle-held": {"policy": "oracle", "hold_nfp": True},
}


def metrics_of(market):
    """By arm."""
    spec = spec_of("policies", 28, source=market, ads=10_000, searches_per_day=100_000)
    # Else the tuned arm's n_th would say what is cold, for every arm's metrics and promotion gate.
    report = {"cuped": False, "n_th": spec.report.n_th}
    everyone, close = (spec.changed(arms=arms, report=report) for arms in (CLOSE | OTHERS, CLOSE))
    first = rerun_seeds(everyone, range(1, 5))
    both = rerun_seeds(close, range(5, 9)) + first
    arms = summary(everyone, first)["arms"] | summary(close, both)["arms"]
    return {name: arms[name]["metrics"] for name in CLOSE | OTHERS if name != "control"}


def row(*cells):
    return f"| {' | '.join(cells)} |"


def heading(*cells):
    return f"{row(*cells)}\n{'|---' * len(cells)}|"


def gap(arms, ours, theirs):
    """In value, seed by seed, with its standard error; then the ratio of the lifts."""
    mine, other = arms[ours]["value"], arms[theirs]["value"]
    gaps = np.subtract(mine["by_seed"], other["by_seed"])
    return (
        f"{gaps.mean():+.2%} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.2%}",
        f"{mine['lift'] / other['lift']:.1f}",
    )


def main():
    print(heading("Market", "Arm", "Value", "Boosted", "RPM", "CTR", "CY", "NFP", "Days cold"))
    contests = [heading("Market", "voi less ucb", "Ratio", "Boosts", "Tuned voi less tuned ucb", "Ratio")]
    for market in sys.argv[1:] or MARKETS:
        arms = metrics_of(market)
        for name, metrics in arms.items():
            value = metrics["value"]
            cells = [f"{value['lift']:+.2%} ± {value['se']:.2%}", f"{metrics['boosted']['value']:.1f}"]
            cells += [f"{metrics[key]['lift']:+.1%}" for key in ("rpm", "ctr", "cy", "nfp", "cold_days")]
            print(row(market, name, *cells), flush=True)
        boosts = f"{arms['voi']['boosted']['value'] / arms['ucb']['boosted']['value']:.0%}"
        contests.append(row(market, *gap(arms, "voi", "ucb"), boosts, *gap(arms, "voi-tuned", "ucb-tuned")))
        print(contests[-1], file=sys.stderr, flush=True)
    print("", *contests, sep="\n")


if __name__ == "__main__":
    main()
