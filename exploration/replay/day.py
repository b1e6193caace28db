"""Replays a day's searches: assign, match, explore, auction, click, add up."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import reduce

import numpy as np

from exploration.config.spec import Spec
from exploration.records import Served, Totals
from exploration.replay.ledger import Ledger
from exploration.replay.plan import Plan
from exploration.replay.traffic import Traffic
from exploration.serving.assignment import arm_numbers

Recorder = Callable[[int], AbstractContextManager[Callable[[Served], None]]]
"""Given a thread's number, opens what that thread's served searches are written to."""

_CANDIDATES_AT_ONCE = 250_000
_PROBE = 64


def piece(searches: range, index: int, count: int) -> range:
    return searches[len(searches) * index // count : len(searches) * (index + 1) // count]


def replay_day(
    spec: Spec,
    traffic: Traffic,
    day: int,
    plans: dict[str, Plan],
    *,
    shard: range | None = None,
    threads: int = 1,
    paired: bool = False,
    recorder: Recorder = lambda _: nullcontext(lambda _: None),
) -> Totals:
    """With `paired`, every arm serves every search. Neither shards nor threads change the result."""
    searches = range(traffic.count(day)) if shard is None else shard
    probe = traffic.match(day, traffic.searches(day, 0, min(_PROBE, traffic.count(day))))
    arms_at_once = 1 if paired else len(plans)
    size = max(1, int(_CANDIDATES_AT_ONCE * arms_at_once / (len(probe.ad) / _PROBE + 5)))

    def work(thread: int) -> Ledger:
        ledger, mine = Ledger(traffic.catalog, spec.auction, len(plans)), piece(searches, thread, threads)
        with recorder(thread) as record:
            for start in range(mine.start, mine.stop, size):
                for served in _serve(
                    spec, traffic, day, plans, range(start, min(start + size, mine.stop)), paired
                ):
                    ledger.add(served)
                    record(served)
        return ledger

    with ThreadPoolExecutor(threads) as pool:
        return reduce(Ledger.absorb, pool.map(work, range(threads))).totals()


def _serve(
    spec: Spec, traffic: Traffic, day: int, plans: dict[str, Plan], batch: range, paired: bool
) -> Iterator[Served]:
    everyone = traffic.searches(day, batch.start, batch.stop)
    if paired:
        searches, matches = everyone, traffic.match(day, everyone)
    else:
        arms = arm_numbers(everyone.user, spec.shares.values(), spec.seed)
    for plan in plans.values():
        if not paired:
            searches = everyone.take(np.flatnonzero(arms == plan.arm))
            matches = traffic.match(day, searches)
        served = plan.serve(searches, matches, log_all=spec.special_log == "all")
        yield served._replace(click=traffic.clicks(day, searches, matches, served.position))
