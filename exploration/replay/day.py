"""Replays a day's searches: assign, match, explore, auction, click, add up."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from exploration.config.spec import Spec
from exploration.records import Searches, Served, Totals
from exploration.replay.ledger import Ledger
from exploration.replay.plan import Plan
from exploration.replay.traffic import Traffic
from exploration.serving.assignment import arm_numbers

Recorder = Callable[[int], AbstractContextManager[Callable[[Served], None]]]
"""Given a thread's number, opens what that thread's served searches are written to."""

_SEARCHES_AT_ONCE = 1_000_000
_CANDIDATES_AT_ONCE = 500_000
_COST_OF_A_SEARCH = 5  # in candidates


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
    """Neither shards nor threads change the result.

    With `paired`, every arm serves every search, and the costly chances of a boost are not worked out.
    """
    searches = range(traffic.count(day)) if shard is None else shard
    ledger = Ledger(traffic.catalog, spec.auction, len(plans))

    def work(thread: int) -> None:
        mine = piece(searches, thread, threads)
        # Threads begin with different arms, so that they seldom wait for one arm's part of the ledger.
        order = sorted(plans.values(), key=lambda plan: (plan.arm + thread) % len(plans))
        with recorder(thread) as record:
            for start in range(mine.start, mine.stop, _SEARCHES_AT_ONCE):
                some = traffic.searches(day, start, min(start + _SEARCHES_AT_ONCE, mine.stop))
                for served in _serve(spec, traffic, day, order, some, paired):
                    ledger.add(served)
                    record(served)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
        return ledger.close(pool.map)


def _serve(
    spec: Spec, traffic: Traffic, day: int, plans: list[Plan], everyone: Searches, paired: bool
) -> Iterator[Served]:
    arms = arm_numbers(everyone.user, spec.shares.values(), spec.seed)
    for together in [plans] if paired else [[plan] for plan in plans]:
        theirs = everyone if paired else everyone.take(np.flatnonzero(arms == together[0].arm))
        for searches in _batches(theirs, traffic.depths(day, theirs)):
            matches = traffic.match(day, searches)
            for plan in together:
                served = plan.serve(searches, matches, None if paired else spec.special_log)
                yield served._replace(click=traffic.clicks(day, searches, matches, served.position))


def _batches(searches: Searches, depths: np.ndarray) -> Iterator[Searches]:
    """By query, so that one search finds its ads in the processor's cache, where the last one left them."""
    order = np.argsort(searches.query)
    work = np.cumsum(depths[order] + _COST_OF_A_SEARCH) // _CANDIDATES_AT_ONCE
    return map(searches.take, np.split(order, np.flatnonzero(np.diff(work)) + 1))
