"""Ten times the searches and ads beside the smaller day, and day 60 beside day 5."""

import resource
import sys

import numpy as np

from benchmarks.days import described, spec_of, timed
from exploration.pipeline import experiments


def run(spec):
    seconds = timed(spec)
    experiments.delete(spec.name)
    return seconds


def size():
    totals = []
    for searches, ads in ((1_000_000, 100_000), (10_000_000, 1_000_000)):
        day = run(spec_of("size", 2, searches_per_day=searches, ads=ads))[2]
        totals.append(sum(day.values()))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"{searches:,} searches, {ads:,} ads: {described(day)}; at most {peak:.1f} GB, warm-up included",
            flush=True,
        )
    print(f"ratio {totals[1] / totals[0]:.1f}")


def age():
    seconds = run(spec_of("age", 61))
    early, late = (np.median([sum(seconds[day + i].values()) for i in (-1, 0, 1)]) for day in (5, 60))
    print(f"day 5: {described(seconds[5])}\nday 60: {described(seconds[60])}")
    print(f"ratio of the medians of three days around each: {late / early:.2f}")


if __name__ == "__main__":
    for part in (size, age):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
