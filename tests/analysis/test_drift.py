import numpy as np
import pytest

from tests.totals import arms, day, reported, traffic

ARM = arms(600, 600)
QUERIES = 40


def nfp(rng, ads_on, isolated=True):
    """`ads_on(day)` gives the ads per search, by arm and query."""
    days = []
    for each in range(10):
        query = rng.integers(0, QUERIES, len(ARM))
        users = traffic(rng, ARM, ads=ads_on(each)[ARM, query])
        days.append(day(users, users | {"query": query}))
    return reported(*days, isolated=isolated)["arms"]["explore"]["metrics"]["nfp"]


def luck_by_query(rng):
    luck = 2 * rng.lognormal(0, 0.15, (2, QUERIES))
    return lambda _: luck


def shifting_models(rng):
    shifts = np.zeros((10, 2, 1))
    for each in range(1, 10):
        shifts[each] = 0.8 * shifts[each - 1] + rng.normal(0, 0.03, (2, 1))
    return lambda each: np.full((2, QUERIES), 2) * np.exp(shifts[each])


@pytest.mark.parametrize("noise", [luck_by_query, shifting_models])
def test_isolated_errors_match_the_scatter_that_user_errors_miss(noise):
    rng = np.random.default_rng(10)
    entries = [nfp(rng, noise(rng)) for _ in range(60)]
    scatter, se = (np.sqrt(np.mean([entry[key] ** 2 for entry in entries])) for key in ("lift", "se"))
    assert se == pytest.approx(scatter, rel=0.3)
    assert nfp(rng, noise(rng), isolated=False)["se"] < scatter / 3


def test_an_effect_that_grows_steadily_is_not_taken_for_noise():
    rng = np.random.default_rng(11)
    entries = [nfp(rng, lambda each: np.full((2, QUERIES), 2) * [[1], [1 + 0.04 * each]]) for _ in range(9)]
    assert np.median([entry["se"] for entry in entries]) < 0.012


def test_harm_that_ends_with_the_boosts_is_not_taken_for_noise():
    rng, days = np.random.default_rng(12), []
    for each in range(10):
        boosted = ARM * (each < 3)
        days.append(day(traffic(rng, ARM, rate=0.4 - 0.2 * boosted, boosted=boosted)))
    assert reported(*days, isolated=True)["arms"]["explore"]["verdict"] == "stop"


def test_boosts_that_act_on_a_few_queries_are_not_taken_for_noise():
    rng, days = np.random.default_rng(16), []
    for _ in range(2):
        query = rng.integers(0, QUERIES, len(ARM))
        users = traffic(rng, ARM)
        users["boosted"] = 4 * users["searches"] * ARM * (query < 3)
        users["north"] = users["north"] + users["boosted"]
        days.append(day(users, users | {"query": query}))
    assert reported(*days, isolated=True)["arms"]["explore"]["metrics"]["nfp"]["low"] > 0.02
