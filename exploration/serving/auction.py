"""Quality filter, reserve, ranking, north and south slots, and second prices.

Mispredicted branches would cost more than all the arithmetic, so the loops select rather than branch.
Unsigned indexes spare numba its check for negative ones.
"""

import numpy as np

from exploration.config.auction import Auction
from exploration.records import Fate
from exploration.serving.compiled import compiled, inlined

_SHOWN, _FILTERED, _UNDER_RESERVE, _OUTRANKED = (
    int(fate) for fate in (Fate.SHOWN, Fate.FILTERED, Fate.UNDER_RESERVE, Fate.OUTRANKED)
)


def hold(
    offsets: np.ndarray, bids: np.ndarray, pctrs: np.ndarray, auction: Auction
) -> tuple[np.ndarray, np.ndarray]:
    """Each candidate's position (0 if not shown) and price per click."""
    positions, prices = np.zeros(len(bids), np.int8), np.zeros(len(bids))
    limits = auction.aqf, auction.reserve, auction.north_reserve, auction.north_slots, auction.south_slots
    _hold(offsets, bids, pctrs, positions, prices, *limits)
    return positions, prices


def fates(bids: np.ndarray, pctrs: np.ndarray, positions: np.ndarray, auction: Auction) -> np.ndarray:
    """How each candidate ended, given the pCTRs that entered the auction."""
    return _fates(bids, pctrs, positions, auction.aqf, auction.reserve)


@compiled
def shown_rows(positions: np.ndarray) -> np.ndarray:
    rows, count = np.empty(len(positions) + 1, np.int64), np.uint64(0)
    for i in range(len(positions)):
        rows[count] = i
        count += np.uint64(positions[i] > 0)
    return rows[:count]


@inlined
def _fate(bid: float, pctr: float, aqf: float, reserve: float) -> int:
    """An ad that is kept counts as outranked until it is given a slot."""
    return _FILTERED if pctr < aqf else _UNDER_RESERVE if bid * pctr < reserve else _OUTRANKED


@compiled
def _fates(
    bids: np.ndarray, pctrs: np.ndarray, positions: np.ndarray, aqf: float, reserve: float
) -> np.ndarray:
    result = np.empty(len(bids), np.int8)
    for i in range(len(bids)):
        fate = _fate(bids[i], pctrs[i], aqf, reserve)
        result[i] = _SHOWN if positions[i] else fate
    return result


@compiled
def _hold(
    offsets: np.ndarray,
    bids: np.ndarray,
    pctrs: np.ndarray,
    positions: np.ndarray,
    prices: np.ndarray,
    aqf: float,
    reserve: float,
    north_reserve: float,
    north_slots: int,
    south_slots: int,
) -> None:
    # One more than the slots, since the first ad left out prices the last one shown.
    depth = north_slots + south_slots + 1
    longest = 0
    for search in range(len(offsets) - 1):
        longest = max(longest, offsets[search + 1] - offsets[search])
    scores, ads = np.empty(longest + 1), np.empty(longest + 1, np.uint64)
    for search in range(len(offsets) - 1):
        start, count = np.uint64(offsets[search]), np.uint64(offsets[search + 1] - offsets[search])
        best = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for i in range(count):
            bid, pctr = bids[start + i], pctrs[start + i]
            scores[i] = score = bid * pctr if _fate(bid, pctr, aqf, reserve) == _OUTRANKED else -1.0
            best = _six_best(best, score)
        floor = best[-1] if depth <= len(best) else 0.0
        kept = _rank(scores, ads, _shortlist(scores, ads, count, floor), depth)
        scores[kept] = 0.0

        north = 0
        for rank in range(min(kept, north_slots)):
            north += scores[rank] >= north_reserve
        for rank in range(min(kept, north + south_slots)):
            ad = start + ads[rank]
            positions[ad] = rank + 1 if rank < north else rank + 1 - north + north_slots
            to_beat = max(scores[rank + 1], north_reserve if rank < north else reserve)
            # Division can round a tie to just above the bid.
            prices[ad] = min(to_beat / pctrs[ad], bids[ad]) if to_beat else 0.0


@inlined
def _six_best(best: tuple[float, ...], score: float) -> tuple[float, ...]:
    """Enough for the usual page, and held in registers."""
    a, score = _ordered(best[0], score)
    b, score = _ordered(best[1], score)
    c, score = _ordered(best[2], score)
    d, score = _ordered(best[3], score)
    e, score = _ordered(best[4], score)
    f, score = _ordered(best[5], score)
    return a, b, c, d, e, f


@inlined
def _ordered(x: float, y: float) -> tuple[float, float]:
    return x if x > y else y, x if x < y else y


@inlined
def _shortlist(scores: np.ndarray, ads: np.ndarray, count: int, floor: float) -> int:
    """Moves the scores that reach the floor to the front, in order, and returns how many there are."""
    kept = np.uint64(0)
    for i in range(count):
        score = scores[i]
        scores[kept], ads[kept] = score, i
        kept += np.uint64(score >= floor)
    return int(np.int64(kept))


@inlined
def _rank(scores: np.ndarray, ads: np.ndarray, count: int, depth: int) -> int:
    """Sorts the best `depth` to the front, with ties to the earlier, and returns how many that is."""
    for i in range(1, count):
        score, ad = scores[i], ads[i]
        place = np.uint64(0)
        for j in range(np.uint64(min(i, depth))):
            place += np.uint64(scores[j] >= score)
        for j in range(min(i, depth), 0, -1):
            source = np.uint64(j) - np.uint64(np.uint64(j) > place)
            scores[np.uint64(j)], ads[np.uint64(j)] = scores[source], ads[source]
        scores[place], ads[place] = score, ad
    return min(count, depth)
