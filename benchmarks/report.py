"""What the report costs on a stored experiment, beside the time to read the same totals from Postgres."""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from time import perf_counter

from exploration.analysis import TABLES
from exploration.config.spec import Spec
from exploration.pipeline import experiments, reports, steps
from exploration.pipeline.connection import connect
from exploration.storage import days

NAME = "benchmark-report"


def seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


def measure(spec: Spec) -> dict[str, float]:
    marks = [(day, step, perf_counter()) for day, step in steps.run(experiments.start(spec))]
    marks.append((0, "end", perf_counter()))
    daily = {day: end - start for (day, step, start), (_, _, end) in pairwise(marks) if step == "report"}
    experiment = experiments.get(NAME)
    with connect().transaction() as connection, tempfile.TemporaryDirectory() as folder:
        command = [
            Path(sys.executable).with_name("exploration"),
            "report",
            NAME,
            "--html",
            f"{folder}/page.html",
        ]
        return {
            "reading one day's totals": seconds(
                lambda: days.read_totals(connection, experiment.id, spec.days, TABLES)
            ),
            **{f"the report step, day {day}": daily[day] for day in (min(5, spec.days), spec.days)},
            "exploration report --html": seconds(
                lambda: subprocess.run(command, check=True, capture_output=True)
            ),
            "refolding every day": seconds(lambda: reports.summarise(connection, experiment, spec.days)),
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
