"""`serve` in batches beside MABWiser, and one search at a time beside Vowpal Wabbit."""

import time
from functools import partial

import numpy as np

from benchmarks.peers import Mabwiser, VowpalWabbit
from exploration import Ucb, serve

POLICY = Ucb(epsilon=0.05, alpha=30)


def batch(rng, depths):
    count = depths.sum()
    bids, pctrs = rng.lognormal(0, 0.6, count), np.minimum(rng.lognormal(np.log(0.027), 0.85, count), 1)
    offsets = np.r_[0, np.cumsum(depths)] if len(depths) > 1 else None
    return partial(serve, bids, pctrs, rng.lognormal(4, 2, count), POLICY, offsets=offsets)


def cpu_seconds(calls):
    start = time.process_time()
    for call in calls:
        call()
    return time.process_time() - start


def batches(rng, label, low, high, size):
    """Every batch differs, so that the processor cannot learn its branches. The best of 7 turns counts."""
    searches = max(size, 20_000)
    ours = [batch(rng, rng.integers(low, high + 1, size)) for _ in range(searches // size)]
    peers = [Mabwiser((low + high) // 2, 1000, rng) for _ in range(20)]
    ours[0]()
    turn = ours, [peer.predict for peer in peers], [peer.serve for peer in peers]
    seconds = np.min([[cpu_seconds(calls) for calls in turn] for _ in range(7)], 0)
    rate, predict, auction = np.array([searches, 20_000, 20_000]) / seconds
    print(
        f"{label:>8} candidates, batches of {size:>9,}: {rate:>11,.0f} searches a CPU-second; "
        f"{rate / predict:.1f} x MABWiser's predict, {rate / auction:.1f} x MABWiser with an auction"
    )


def latencies(calls):
    times = []
    for call in calls:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return np.percentile(times[100:], [50, 99]) * 1e6


def main():
    rng = np.random.default_rng(0)
    for low, high in ((5, 55), (5, 5), (15, 15), (30, 30), (55, 55)):
        batches(rng, f"{low} to {high}" if low < high else str(low), low, high, 1000)
    for size in (100, 1_000_000):
        batches(rng, "5 to 55", 5, 55, size)
    peer = VowpalWabbit(rng)
    peer.searches_per_second()
    ours = latencies([batch(rng, np.array([30])) for _ in range(20_000)])
    theirs = latencies([partial(peer.predict, search) for search in peer.searches])
    print(f"one call, 30 candidates: median {ours[0]:.1f} us, p99 {ours[1]:.1f} us")
    print(f"Vowpal Wabbit: median {theirs[0]:.0f} us; our p99 / its median = {ours[1] / theirs[0]:.3f}")


if __name__ == "__main__":
    main()
