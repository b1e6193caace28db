import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exploration import Auction, serve
from exploration.records import Fate
from exploration.serving.auction import fates


def plain_auction(bids, pctrs, auction):
    scores = [bid * pctr for bid, pctr in zip(bids, pctrs, strict=True)]
    kept = [i for i, pctr in enumerate(pctrs) if pctr >= auction.aqf and scores[i] >= auction.reserve]
    kept.sort(key=lambda i: -scores[i])
    positions, prices = [0] * len(bids), [0.0] * len(bids)
    north = south = 0
    for rank, i in enumerate(kept):
        if not south and north < auction.north_slots and scores[i] >= auction.north_reserve:
            north += 1
            positions[i], reserve = north, auction.north_reserve
        elif south < auction.south_slots:
            south += 1
            positions[i], reserve = auction.north_slots + south, auction.reserve
        else:
            break
        to_beat = max(scores[kept[rank + 1]] if rank + 1 < len(kept) else 0, reserve)
        prices[i] = to_beat / pctrs[i] if to_beat else 0.0
    return positions, prices


def page_of(bids, pctrs, **settings):
    return serve(bids, pctrs, [0] * len(bids), auction=Auction(**settings))


# A coarse grid makes ties and exact thresholds common.
candidate = st.tuples(
    st.sampled_from([0, 0.25, 0.5, 1, 2, 3]) | st.floats(0.001, 50),
    st.sampled_from([0, 0.01, 0.02, 0.04, 0.1, 1]) | st.floats(0.0001, 1),
)
auctions = st.builds(
    Auction,
    aqf=st.sampled_from([0, 0.02]),
    reserve=st.sampled_from([0, 0.01, 0.04]),
    north_reserve=st.sampled_from([0, 0.01, 0.04, 0.2]),
    north_slots=st.integers(0, 5),
    south_slots=st.integers(0, 9),
    position_weights=st.just((1,) * 14),
)


@given(st.lists(st.lists(candidate, max_size=25), max_size=20), auctions)
def test_agrees_with_a_plain_auction(searches, auction):
    bids, pctrs = np.array([each for search in searches for each in search]).reshape(-1, 2).T
    offsets = np.cumsum([0, *map(len, searches)])
    page = serve(bids, pctrs, np.zeros(len(bids)), auction=auction, offsets=offsets)
    for start, stop in zip(offsets, offsets[1:], strict=False):  # noqa: RUF007
        positions, prices = plain_auction(bids[start:stop], pctrs[start:stop], auction)
        assert page.positions[start:stop].tolist() == positions
        assert page.prices[start:stop] == pytest.approx(prices, rel=1e-12)
    assert np.all(page.prices <= bids)


def test_a_page_worked_by_hand():
    # Scores: 0.10, 0.12, filtered, 0.03, under the reserve, 0.08, 0.02, 0.05.
    bids, pctrs = (
        np.array([1, 3, 9, 1, 0.1, 2, 1, 1]),
        np.array([0.1, 0.04, 0.019, 0.03, 0.05, 0.04, 0.02, 0.05]),
    )
    page = page_of(bids, pctrs)
    assert page.positions.tolist() == [2, 1, 0, 5, 0, 3, 0, 4]
    assert page.prices == pytest.approx([0.8, 2.5, 0, 2 / 3, 0, 1.25, 0, 0.6])
    ends = fates(bids, pctrs, page.positions, Auction())
    assert ends[[0, 2, 4, 6]].tolist() == [Fate.SHOWN, Fate.FILTERED, Fate.UNDER_RESERVE, Fate.OUTRANKED]


def test_an_ad_that_misses_the_north_reserve_goes_south_with_all_after_it():
    page = page_of([1, 1, 1, 1], [0.1, 0.04, 0.03, 0.02], north_reserve=0.05)
    assert page.positions.tolist() == [1, 4, 5, 0]
    assert page.prices == pytest.approx([0.5, 0.75, 2 / 3, 0])


def test_a_lone_ad_pays_the_reserve():
    assert page_of([2], [0.05]).prices == pytest.approx([0.2])


def test_ties_go_to_the_earlier_candidate():
    assert page_of([1] * 8, [0.05] * 8).positions.tolist() == [1, 2, 3, 4, 5, 0, 0, 0]


def test_defaults():
    auction = Auction(reserve=0.03)
    assert (auction.aqf, auction.north_reserve, auction.north_slots, auction.south_slots) == (
        0.02,
        0.03,
        3,
        2,
    )
    assert auction.position_weights == (1, 0.6, 0.4, 0.15, 0.1)
