import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exploration import Auction, Candidates, Thompson, Ucb, Voi, serve
from exploration.errors import UserError
from exploration.serving.page import decide
from exploration.serving.policy import search_keys

EAGER = Voi(epsilon=1, min_gain=0)
WARM = {"bid": 1, "pctr": 0.04, "uncertainty": 0.05, "volume": 100}
COLD = {"bid": 1, "pctr": 0.018, "uncertainty": 0.6, "volume": 100}


def page_of(*ads, policy=EAGER):
    bids, pctrs, uncertainty, volume = ([ad[key] for ad in ads] for key in WARM)
    page = serve(bids, pctrs, [0] * len(ads), policy, uncertainty=uncertainty, volume=volume, seed=1)
    return page, np.flatnonzero(page.pctrs > pctrs).tolist()


def traffic(seed, searches, auction=None):
    rng = np.random.default_rng(seed)
    offsets = np.r_[0, np.cumsum(rng.integers(0, 15, searches))]
    count = offsets[-1]
    return Candidates(
        offsets,
        rng.lognormal(0, 0.6, count) * (rng.random(count) > 0.05),
        np.minimum(rng.lognormal(-3.9, 1, count), 1),
        rng.lognormal(4, 2, count),
        rng.random(count) < 0.1,
        search_keys(seed, np.arange(searches)),
        auction or Auction(),
        rng.uniform(0, 0.8, count),
        rng.lognormal(5, 2, count),
    )


@given(st.integers(0, 2**32), st.integers(0, 4), st.integers(0, 4), st.sampled_from([0, 0.01, 0.05]))
def test_a_lone_voi_boost_wins_a_better_slot_and_settled_ads_are_left_alone(
    seed, north, south, north_reserve
):
    candidates = traffic(seed, 30, Auction(north_slots=north, south_slots=south, north_reserve=north_reserve))
    page, plain = decide(candidates, EAGER), decide(candidates, Voi(epsilon=0))
    boosted = page.pctrs != candidates.pctrs
    assert not np.any(boosted & (candidates.blacklisted | (candidates.uncertainty <= 0.2)))
    assert np.all(page.pctrs >= candidates.pctrs)
    # Two boosted ads may be after the same slot.
    in_search = np.diff(np.r_[0, np.cumsum(boosted)][candidates.offsets])
    alone = boosted & np.repeat(in_search == 1, np.diff(candidates.offsets))
    assert np.all(page.positions[alone] > 0)
    assert np.all((page.positions < plain.positions)[alone] | (plain.positions[alone] == 0))
    assert np.all(page.prices <= candidates.bids)


@pytest.mark.parametrize("better", [{"volume": 150}, {"bid": 1.5}, {"uncertainty": 0.65}])
def test_voi_prefers_the_ad_about_which_knowledge_is_worth_more(better):
    page, boosted = page_of(WARM, COLD, COLD | better)
    assert boosted == [1, 2]
    assert page.positions[2] < page.positions[1]


def test_voi_takes_an_empty_slot_but_will_not_displace_ads_that_it_could_never_beat():
    page, boosted = page_of(WARM | {"bid": 30}, COLD)
    assert (boosted, page.positions.tolist()) == ([1], [1, 2])
    assert page_of(*[WARM | {"bid": 30}] * 5, COLD)[1] == []


@pytest.mark.parametrize("policy", [Voi(epsilon=1, min_gain=0.01), Thompson(epsilon=1)])
def test_boost_probabilities_are_true(policy):
    candidates = traffic(1, 40_000)
    chances = policy.boost_probabilities(candidates, np.arange(40_000))
    boosted = decide(candidates, policy).pctrs > candidates.pctrs
    assert not boosted[chances == 0].any()
    for rows in (chances < 0.45, chances >= 0.45):
        assert boosted[rows].sum() == pytest.approx(
            chances[rows].sum(), abs=3 * float(chances[rows].sum()) ** 0.5
        )


def test_voi_keeps_to_its_budget():
    policy, today = Voi(boosts=30).for_day(1, lambda: traffic(1, 40_000)), traffic(2, 40_000)
    assert np.sum(decide(today, policy).pctrs > today.pctrs) == pytest.approx(30 * 40, rel=0.1)


def test_voi_keeps_to_its_budget_when_all_ads_are_alike():
    count = 40_000
    alike = traffic(1, count)._replace(
        offsets=np.arange(count + 1),
        bids=np.ones(count),
        pctrs=np.full(count, 0.018),
        impressions=np.zeros(count),
        blacklisted=np.zeros(count, bool),
        uncertainty=np.full(count, 0.6),
        volume=np.full(count, 50.0),
    )
    policy = Voi(boosts=30).for_day(1, lambda: alike)
    assert np.count_nonzero(decide(alike, policy).positions) == pytest.approx(30 * 40, rel=0.1)


def test_voi_spends_less_once_the_papers_policy_would_have_warmed_its_ads():
    def boosts(day, volume):
        searches = traffic(1, 20_000)
        searches = searches._replace(volume=np.full(len(searches.bids), volume))
        return np.sum(
            decide(searches, Voi(paper_alpha=20).for_day(day, lambda: searches)).pctrs > searches.pctrs
        )

    paper = traffic(1, 20_000)
    page = decide(paper, Ucb(alpha=20))
    assert 0.3 < boosts(1, 100.0) / np.count_nonzero(page.positions[page.pctrs > paper.pctrs]) < 0.5
    assert boosts(20, 5.0) == pytest.approx(boosts(1, 5.0), rel=0.05)
    assert boosts(20, 5000.0) < 0.5 * boosts(1, 5000.0)


def test_thompson_draws_from_the_posterior_of_cold_ads_only():
    count = 50_000
    n = np.tile([0, 500], count // 2)
    inputs = {
        "uncertainty": np.full(count, 0.5),
        "volume": np.ones(count),
        "offsets": np.arange(0, count + 1, 2),
    }
    drawn = serve(np.ones(count), np.full(count, 0.02), n, Thompson(epsilon=1), seed=1, **inputs).pctrs
    assert (drawn[::2].mean(), drawn[::2].std()) == pytest.approx((0.02, 0.01), rel=0.03)
    assert np.all(drawn[1::2] == 0.02)


def test_what_these_policies_need_is_named():
    with pytest.raises(UserError, match="uncertainty and volume"):
        serve([1], [0.1], [0], Thompson())
    with pytest.raises(UserError, match="give min_gain"):
        page_of(COLD, policy=Voi())
