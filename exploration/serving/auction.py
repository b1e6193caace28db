"""Quality filter, reserve, ranking, north and south slots, and second prices.

Mispredicted branches would cost more than all the arithmetic, so the loops select rather than branch.
Unsigned indexes spare numba its check for negative ones.
"""

import numpy as np

from exploration.config.auction import Auction
from exploration.records import Fate
from exploration.serving.compiled import compiled, inlined
from exploration.serving.ranking import LANES, NO_SCORE, RANKS, rank_lanes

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
    return bid * pctr if _fate(bid, pctr, aqf, reserve) == _OUTRANKED else NO_SCORE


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
    # One more rank than the slots, since the first ad left out prices the last one shown.
    shape = (north_slots + south_slots) // RANKS + 1, RANKS, LANES
    rounds, winners = np.empty(shape), np.empty(shape, np.uint64)
    best, ads = rounds.reshape(-1, LANES), winners.reshape(-1, LANES)
    searches, starts = len(offsets) - 1, np.empty(LANES + 1, np.int64)
    scores = np.empty((min(searches, LANES) + 1) * _longest(offsets) + LANES)
    for search in range(0, searches, LANES):
        for lane in range(LANES + 1):
            starts[lane] = offsets[np.uint64(min(search + lane, searches))] - offsets[search]
        first = np.uint64(offsets[search])
        for i in range(np.uint64(starts[LANES])):
            scores[i] = kept_score(bids[first + i], pctrs[first + i], aqf, reserve)
        _rank(scores, starts, rounds, winners)
        for lane in range(LANES):
            north = 0
            for rank in range(np.uint64(north_slots)):
                north += best[rank, lane] >= north_reserve
            for rank in range(north + south_slots):
                if best[np.uint64(rank), lane] < 0:
                    break
                ad = first + ads[np.uint64(rank), lane]
                positions[ad] = rank + 1 if rank < north else rank + 1 - north + north_slots
                to_beat = max(best[np.uint64(rank + 1), lane], north_reserve if rank < north else reserve)
                # Division can round a tie to just above the bid.
                prices[ad] = min(to_beat / pctrs[ad], bids[ad]) if to_beat else 0.0


@inlined
def _rank(scores: np.ndarray, starts: np.ndarray, rounds: np.ndarray, winners: np.ndarray) -> None:
    """A long page takes several rounds, each without the winners of those before."""
    for turn in range(len(rounds)):
        rank_lanes(scores, starts, _longest(starts), rounds[turn], winners[turn])
        for rank in range(RANKS if turn + 1 < len(rounds) else 0):
            for lane in range(LANES):
                if rounds[turn, rank, lane] >= 0:
                    scores[winners[turn, rank, lane]] = NO_SCORE


@inlined
def _longest(offsets: np.ndarray) -> int:
    longest = 0
    for search in range(len(offsets) - 1):
        longest = max(longest, offsets[search + 1] - offsets[search])
    return longest
