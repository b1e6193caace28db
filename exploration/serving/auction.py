"""Quality filter, reserve, ranking, north and south slots, and second prices.

Mispredicted branches would cost more than all the arithmetic, so the loops select rather than branch.
Unsigned indexes spare numba its check for negative ones.
"""

import numpy as np

from exploration.config.auction import Auction
from exploration.records import Fate
from exploration.serving.compiled import compiled, inlined

_ROUND = 6  # ranks found in one pass over a search: all that the usual page needs
_NONE: tuple[float, ...] = (0.0,) * _ROUND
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


@inlined
def kept_score(bid: float, pctr: float, aqf: float, reserve: float) -> float:
    """Negative for an ad that the filter or the reserve drops."""
    return bid * pctr if _fate(bid, pctr, aqf, reserve) == _OUTRANKED else -1.0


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
    unranked, shortlist = np.empty(longest), np.empty(longest + 1, np.uint64)
    scores, ads = np.empty(depth + _ROUND), np.empty(depth + _ROUND, np.uint64)
    for search in range(len(offsets) - 1):
        start, count = np.uint64(offsets[search]), np.uint64(offsets[search + 1] - offsets[search])
        best = _NONE
        for i in range(count):
            unranked[i] = score = kept_score(bids[start + i], pctrs[start + i], aqf, reserve)
            best = _six_best(best, score)
        kept = found = _place(best, unranked, count, shortlist, scores, ads, 0)
        while kept < depth and found == _ROUND:
            best = _next_six(unranked, count, ads, kept)
            found = _place(best, unranked, count, shortlist, scores, ads, kept)
            kept += found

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
    """Written out, so that they stay in registers."""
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
def _next_six(unranked: np.ndarray, count: int, ads: np.ndarray, kept: int) -> tuple[float, ...]:
    for rank in range(kept - _ROUND, kept):
        unranked[ads[rank]] = -1.0
    best = _NONE
    for i in range(count):
        best = _six_best(best, unranked[i])
    return best


@inlined
def _place(
    best: tuple[float, ...],
    unranked: np.ndarray,
    count: int,
    shortlist: np.ndarray,
    scores: np.ndarray,
    ads: np.ndarray,
    kept: int,
) -> int:
    """Finds whose the best scores are, ranks them after the `kept` so far, and returns their count."""
    listed = np.uint64(0)
    for i in range(count):
        shortlist[listed] = i
        listed += np.uint64(unranked[i] >= best[-1])
    taken = 0
    for i in range(listed):
        score = unranked[shortlist[i]]
        rank = (
            (best[0] > score) + (best[1] > score) + (best[2] > score) + (best[3] > score) + (best[4] > score)
        )
        # Of equal scores, the earlier candidate has taken the better rank.
        while rank < _ROUND and taken >> rank & 1:
            rank += 1
        taken |= 1 << rank
        ads[np.uint64(kept + rank)] = shortlist[i]
    for rank in range(_ROUND):
        scores[np.uint64(kept + rank)] = best[rank]
    return min(int(np.int64(listed)), _ROUND)
