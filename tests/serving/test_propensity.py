from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exploration import Ucb, serve
from exploration.serving.propensity import propensities, set_chances


def by_enumeration(weights, r_max, replacement):
    eligible, chances = [ad for ad, weight in enumerate(weights) if weight], Counter()
    draws = min(len(eligible), r_max)
    for order in product(eligible, repeat=draws) if replacement else permutations(eligible, draws):
        chance, left = 1.0, set(eligible)
        for ad in order:
            chance *= weights[ad] / sum(weights[other] for other in left)
            left -= set() if replacement else {ad}
        chances[frozenset(order)] += chance
    return chances


@given(st.lists(st.just(0.0) | st.floats(0.01, 100), max_size=5), st.integers(0, 4), st.booleans())
def test_every_set_has_the_chance_of_all_the_orders_that_give_it(weights, r_max, replacement):
    expected, offsets = by_enumeration(weights, r_max, replacement), np.array([0, len(weights)])
    for chosen in product([False, True], repeat=len(weights)):
        [found] = set_chances(
            offsets, np.array(weights), np.array(chosen, bool), np.arange(1), r_max, replacement
        )
        assert found == pytest.approx(expected[frozenset(np.flatnonzero(chosen))], rel=1e-7)


@pytest.mark.parametrize("replacement", [False, True])
def test_serve_takes_each_action_as_often_as_its_propensity_says(replacement):
    policy, count = Ucb(epsilon=0.6, alpha=30, r_max=3, replacement=replacement), 40_000
    bids, offsets = np.tile([0.2, 1, 3, 0.7], count), np.arange(count + 1) * 4
    page = serve(bids, np.full(len(bids), 0.01), np.zeros(len(bids)), policy, offsets=offsets, seed=1)
    boosted = page.pctrs > 0.01
    logged = propensities(policy, np.isin(np.arange(count), page.explored), offsets, bids, boosted)
    _, first, seen = np.unique(boosted.reshape(-1, 4), axis=0, return_index=True, return_counts=True)
    assert seen / count == pytest.approx(logged[first], abs=0.008)
