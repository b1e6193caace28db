import subprocess
import sys

import numpy as np
import pytest

from exploration import Policy, Ucb, assign, serve
from exploration.errors import UserError

COLD = np.ones(40), np.full(40, 0.01), np.zeros(40)
ALWAYS = Ucb(epsilon=1, alpha=30)


def test_a_seed_repeats_and_no_seed_draws_afresh():
    assert len({serve(*COLD, ALWAYS, seed=7).pctrs.tobytes() for _ in range(5)}) == 1
    assert len({serve(*COLD, ALWAYS).pctrs.tobytes() for _ in range(5)}) > 1
    assert len({serve(*COLD, ALWAYS, seed=seed).pctrs.tobytes() for seed in range(5)}) > 1


def test_inputs_are_left_alone():
    pctrs = np.full(40, 0.01)
    serve(COLD[0], pctrs, COLD[2], ALWAYS)
    assert np.all(pctrs == 0.01)


def test_a_search_may_have_no_candidates():
    assert len(serve([], [], [], ALWAYS).positions) == 0
    assert serve([1], [0.1], [0], ALWAYS, offsets=[0, 0, 1, 1]).positions.tolist() == [1]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bids": [1, np.nan]}, "bids should be finite"),
        ({"bids": [1, -1]}, "bids should be finite"),
        ({"bids": ["a", "b"]}, "bids should hold numbers"),
        ({"bids": [[1, 1]]}, "one dimension"),
        ({"pctrs": [0.1, 1.5]}, "between 0 and 1"),
        ({"pctrs": [0.1]}, "pctrs has 1 entries, but bids has 2"),
        ({"impressions": [0, np.nan]}, "impressions should be numbers"),
        ({"blacklisted": [True]}, "blacklisted has 1 entries"),
        ({"offsets": [0, 5]}, "end at the number of candidates"),
        ({"offsets": [0, 9, 2]}, "never decrease"),
        ({"offsets": [0, 1.5, 2]}, "whole numbers"),
        ({"policy": Ucb()}, "give a number"),
    ],
)
def test_bad_input_is_named(change, cause):
    with pytest.raises(UserError, match=cause):
        serve(**{"bids": [1, 1], "pctrs": [0.1, 0.1], "impressions": [0, 0]} | change)


class Times(Policy):
    factor: float

    def boost(self, candidates, searches, pctrs):
        pctrs *= self.factor


def test_a_users_policy_cannot_boost_the_blacklist_or_pass_one():
    page = serve([1, 1], [0.1, 0.1], [0, 0], Times(epsilon=1, factor=50), blacklisted=[True, False])
    assert page.pctrs.tolist() == [0.1, 1]
    with pytest.raises(UserError, match="Times gave a pCTR"):
        serve([1], [0.1], [0], Times(epsilon=1, factor=-1))


def test_serving_loads_no_heavy_library():
    code = "import sys; from exploration import serve; serve([1], [0.1], [0]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "numba" in loaded.split()
    assert not {"airflow", "mlflow", "pandas"} & set(loaded.split())


def test_users_keep_their_arms_in_every_release():
    arms = "".join(assign(f"user-{i}", {"a": 1, "b": 1, "c": 2}, salt=1) for i in range(100))
    assert arms == (
        "ccccabccbcbcccbcbbccccbcccacbacbaccbccabcbccaabacc"
        + "acaccacccacbaaabcbccccccccbcacacbbacbbaacabccbaacc"
    )


def test_arms_follow_their_shares_and_the_salt():
    first, second = ([assign(str(i), {"big": 9, "small": 1}, salt) for i in range(5000)] for salt in (1, 2))
    assert first.count("small") == pytest.approx(500, abs=65)
    assert sum(a == b == "small" for a, b in zip(first, second, strict=True)) == pytest.approx(50, abs=25)
