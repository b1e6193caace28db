"""What the report costs on a stored experiment, beside the time to read the same totals from Postgres."""

import argparse
import resource
import subprocess
import tempfile

from benchmarks import EXPLORATION
from benchmarks.days import seconds_of, timed
from exploration.config.spec import Spec
from exploration.pipeline import experiments, reports
from exploration.pipeline.connection import connect
from exploration.storage import days

NAME = "benchmark-report"
TABLES = ("user_totals", "query_totals", "ad_totals")


def measure(spec: Spec) -> dict[str, float]:
    daily = {day: steps["report"] for day, steps in timed(spec).items()}
    experiment = experiments.get(NAME)
    with connect().transaction() as connection, tempfile.TemporaryDirectory() as folder:
        command = [
            EXPLORATION,
            "report",
            NAME,
            "--html",
            f"{folder}/page.html",
        ]
        return {
            "reading one day's totals": seconds_of(
                lambda: [days.read_totals(connection, experiment.id, spec.days, table) for table in TABLES]
            ),
            **{f"the report step, day {day}": daily[day] for day in (min(5, spec.days), spec.days)},
            "exploration report --html": seconds_of(
                lambda: subprocess.run(command, check=True, capture_output=True)
            ),
            "refolding every day": seconds_of(lambda: reports.summarise(connection, experiment, spec.days)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"days": 14, "searches": 1_000_000, "ads": 20_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    traffic = {"searches_per_day": options.searches, "ads": options.ads}
    arms = {"control": {}, "explore": {"policy": "ucb"}}
    try:
        times = measure(Spec.parse({"name": NAME, "days": options.days, "traffic": traffic, "arms": arms}))
    finally:
        experiments.delete(NAME)
    for work, taken in times.items():
        print(f"{work:<28}{taken:>7.2f} s{taken / next(iter(times.values())):>7.1f} x")
    print(f"peak memory, all steps: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
