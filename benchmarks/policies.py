"""python -m benchmarks.policies [MARKET ...]: every policy on every built-in market, as a Markdown table."""

import sys

from benchmarks.days import spec_of
from exploration.config.markets import MARKETS
from exploration.pipeline.comparing import compare

SEEDS = 4
ARMS = {
    "control": {"policy": "none"},
    "ucb": {"policy": "ucb"},
    "thompson": {"policy": "thompson"},
    "voi": {"policy": "voi"},
    # The best of 20 `exploration tune` trials for value at equal NFP, on other seeds of the default market.
    "ucb-tuned": {"policy": "ucb", "hold_nfp": True, "epsilon": 1},
    "voi-bold": {"policy": "voi", "hold_nfp": True, "epsilon": 1, "boosts": 400},
    "oracle": {"policy": "oracle"},
}


def main():
    print("| Market | Arm | Value | Boosted | RPM | CTR | CY | NFP | Days cold |\n" + "|---" * 9 + "|")
    for market in sys.argv[1:] or MARKETS:
        spec = spec_of("policies", 28, source=market, ads=10_000, searches_per_day=100_000)
        report = compare(spec.changed(arms=ARMS, report={"cuped": False}), SEEDS)
        for name in list(ARMS)[1:]:
            metrics = report["arms"][name]["metrics"]
            value = metrics["value"]
            cells = [f"{value['lift']:+.2%} ± {value['se']:.2%}", f"{metrics['boosted']['value']:.1f}"]
            cells += [f"{metrics[key]['lift']:+.1%}" for key in ("rpm", "ctr", "cy", "nfp", "cold_days")]
            print(f"| {market} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
