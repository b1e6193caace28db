"""Runs an experiment through the pipeline, and times each step."""

import time
from collections import defaultdict
from itertools import pairwise

from exploration.config.spec import Spec
from exploration.pipeline import experiments, steps

ARMS = {"control": {"policy": "none"}, "explore": {"policy": "ucb"}}


def spec_of(name, days, **traffic):
    return Spec.parse({"name": f"benchmark-{name}", "days": days, "traffic": traffic, "arms": ARMS})


def seconds_of(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def timed(spec):
    """Seconds by day and step."""
    marks = [(day, step, time.perf_counter()) for day, step in steps.run(experiments.start(spec))]
    seconds = defaultdict(dict)
    for (day, step, start), (*_, end) in pairwise([*marks, (time.perf_counter(),)]):
        seconds[day][step] = end - start
    return seconds


def described(seconds):
    return f"{sum(seconds.values()):.1f} s ({', '.join(f'{step} {s:.2f}' for step, s in seconds.items())})"
