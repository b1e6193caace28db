from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exploration import Auction, Candidates, Ucb, serve
from exploration.serving.sampling import inclusion

seeds = st.integers(0, 2**32)


def traffic(seed, searches=50):
    rng = np.random.default_rng(seed)
    offsets = np.r_[0, np.cumsum(rng.integers(0, 12, searches))]
    count = offsets[-1]
    bids = rng.lognormal(0, 1, count) * (rng.random(count) > 0.1)
    pctrs = rng.choice([0.004, 0.01, 0.019, 0.02, 0.05], count)
    return bids, pctrs, rng.choice([0.0, 30, 499, 500, 9000], count), rng.random(count) < 0.2, offsets


def repeated(bids, policy, searches=40_000):
    """How often each of these cold ads is boosted."""
    count = searches * len(bids)
    offsets = np.arange(0, count + 1, len(bids))
    page = serve(
        np.tile(bids, searches), np.full(count, 0.01), np.zeros(count), policy, offsets=offsets, seed=1
    )
    return (page.pctrs > 0.01).reshape(searches, -1).mean(0)


@given(seeds, st.integers(0, 4), st.booleans())
def test_only_eligible_ads_are_boosted_and_each_once(seed, r_max, replacement):
    bids, pctrs, n, blacklisted, offsets = traffic(seed)
    policy = Ucb(epsilon=1, alpha=30, r_max=r_max, replacement=replacement)
    page = serve(bids, pctrs, n, policy, blacklisted=blacklisted, offsets=offsets, seed=seed)
    boosted, eligible = page.pctrs != pctrs, (pctrs < 0.02) & (n < 500) & ~blacklisted & (bids > 0)
    assert not np.any(boosted & ~eligible)
    assert page.pctrs[boosted] == pytest.approx((pctrs * (1 + 30 / np.sqrt(100 + n)))[boosted])
    assert np.all(page.prices <= bids)
    counts, available = (np.diff(np.r_[0, np.cumsum(mask)][offsets]) for mask in (boosted, eligible))
    wanted = np.minimum(available, r_max)
    assert np.all((np.minimum(wanted, 1) <= counts) & (counts <= wanted) if replacement else counts == wanted)


@given(seeds)
def test_epsilon_zero_equals_no_policy(seed):
    bids, pctrs, n, _, offsets = traffic(seed)
    pages = (serve(bids, pctrs, n, policy, offsets=offsets) for policy in (Ucb(epsilon=0, alpha=30), None))
    for explored, plain in list(zip(*pages, strict=True))[:3]:
        assert np.array_equal(explored, plain)


def test_the_boosted_pctr_is_used_for_filter_rank_and_price():
    page = serve([2, 1], [0.01, 0.05], [0, 9000], Ucb(epsilon=1, alpha=30))
    assert page.pctrs.tolist() == [0.04, 0.05]
    assert page.positions.tolist() == [1, 2]
    assert page.prices == pytest.approx([1.25, 0.2])


def test_a_boost_is_capped_at_one():
    assert serve([1], [0.01], [0], Ucb(epsilon=1, alpha=1e9)).pctrs.tolist() == [1]


def test_the_coin_comes_up_with_probability_epsilon():
    assert repeated([1.0], Ucb(alpha=30)) == pytest.approx([0.05], abs=0.004)


@pytest.mark.parametrize(("r_max", "replacement"), [(1, False), (2, False), (3, False), (2, True)])
def test_sampling_follows_the_bids(r_max, replacement):
    bids = np.array([1.0, 2, 3, 4, 10])
    seen = repeated(bids, Ucb(epsilon=1, alpha=30, r_max=r_max, replacement=replacement))
    assert seen == pytest.approx(inclusion(bids, r_max, replacement), abs=0.01)
    if r_max == 1:
        assert seen == pytest.approx(bids / 20, abs=0.01)


@given(st.lists(st.floats(0.001, 1000), min_size=1, max_size=6), st.integers(1, 4))
def test_inclusion_chances_match_an_enumeration(weights, draws):
    chances = np.zeros(len(weights))
    for order in permutations(range(len(weights)), min(draws, len(weights))):
        left = [sum(w for i, w in enumerate(weights) if i not in order[:turn]) for turn in range(len(order))]
        chances[list(order)] += np.prod([weights[i] / total for i, total in zip(order, left, strict=True)])
    assert inclusion(np.array(weights), draws, False) == pytest.approx(chances, abs=1e-6)


def test_auto_alpha_lets_four_in_five_boosted_ads_clear_the_filter():
    bids, _, n, blacklisted, offsets = traffic(1, searches=20_000)
    pctrs = np.random.default_rng(2).uniform(0.002, 0.04, len(bids))
    keys = np.arange(len(offsets) - 1)
    policy = Ucb(epsilon=1).fitted(Candidates(offsets, bids, pctrs, n, blacklisted, keys, Auction()))
    page = serve(bids, pctrs, n, policy, blacklisted=blacklisted, offsets=offsets, seed=3)
    assert np.mean(page.pctrs[page.pctrs > pctrs] >= 0.02) == pytest.approx(0.8, abs=0.01)
