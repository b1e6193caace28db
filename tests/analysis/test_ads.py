import numpy as np
import pytest

from exploration.analysis import Tally, report_on
from exploration.analysis.discoveries import paper_classes, posterior, posterior_classes
from exploration.records import MICROS
from tests.totals import arms, day, reported, study, traffic


def shown(arm, ad, ec, matches=1000, **more):
    """Ads that were shown `ec` times at the top."""
    return {"arm": arm, "ad": ad, "impressions": ec, "ec": np.multiply(ec, MICROS), "matches": matches} | more


@pytest.fixture
def days():
    """Ad 0 starts warm; 1, 2 and 3 are cold; 4 is seldom matched; 5 arrives on day 2."""
    return [
        day(ads=shown(0, [0, 1, 4], [300, 400, 0])),
        day(ads=shown(0, [0, 1], 0)),
        day(ads=shown(0, [0, 1, 2], 0)),
        day(ads=shown(1, [0, 1, 2], [300, 0, 0])),
        day(ads=shown([0, 0, 1, 1, 1, 1], [0, 1, 1, 2, 3, 4], [9, 60, 100, 250, 0, 900])),
        day(ads=shown([0, 1, 1], [2, 2, 5], [10, 250, 900])),
    ]


def test_cold_fraction_counts_each_isolated_arm_alone(days):
    report = reported(*days, first=-3, isolated=True)
    control, explore = report["arms"].values()
    assert report["cold_ads"] == 3
    assert control["cold_fraction"] == [1, 1, 1]
    assert explore["cold_fraction"] == explore["own_cold_fraction"] == [1, 2 / 3, 1 / 3]
    assert explore["metrics"]["cold_days"]["value"] == 1
    assert explore["metrics"]["cold_days"]["lift"] == -0.5
    assert explore["cost"]["ads_warmed"] == 4
    assert report["persistence"] == [4, 1]


def test_shared_learning_warms_every_arm_but_credits_the_one_that_showed_the_ad(days):
    report = reported(*days, first=-3)
    control, explore = report["arms"].values()
    assert control["cold_fraction"] == explore["cold_fraction"] == [1, 2 / 3, 1 / 3]
    assert control["own_cold_fraction"] == [1, 1, 1]
    assert any("direct effect" in note for note in report["notes"])


def test_no_ad_warming_in_either_arm_is_not_certainty():
    entry = reported(day(ads=shown(1, np.arange(100), 1)))["arms"]["explore"]["metrics"]["cold_days"]
    assert entry["low"] < entry["lift"] == 0 < entry["high"]


def test_a_larger_share_alone_does_not_count_as_faster_warming():
    rng = np.random.default_rng(3)
    rate, arm = rng.gamma(0.5, 200, 4000), arms(4000, 4000)
    days = [
        day(ads=shown(arm, np.tile(np.arange(4000), 2), rng.poisson(np.outer([0.95, 0.05], rate).ravel())))
        for _ in range(14)
    ]
    entry = reported(*days, shares={"control": 95, "explore": 5})["arms"]["explore"]["metrics"]["cold_days"]
    assert entry["value"] < 12
    assert abs(entry["lift"]) < 3 * entry["se"] < 0.02


def test_matches_fates_and_bias_go_by_the_mornings_n():
    first = shown(1, [0, 1], [600, 50], filtered=[400, 900], outranked=[0, 50], clicks=[90, 10])
    second = shown(1, [0, 1], [1000, 0], under_reserve=[0, 1000], clicks=[100, 0])
    funnel = {"eligible": 50, "boosts": 20, "cleared": 10, "boosted": 4, "boosted_clicks": 1}
    days = day(ads=first | funnel | {"predicted": [70e6, 10e6]}), day(ads=second | {"predicted": [110e6, 0]})
    arm = reported(*days, isolated=True)["arms"]["explore"]
    assert [part["matches"] for part in arm["by_coldness"]] == [2000, 0, 0, 1000, 0, 1000, 0, 0]
    assert [arm["by_coldness"][part]["bias"] for part in (0, 3, 5)] == pytest.approx([-0.2, None, 0.1])
    assert list(arm["cold_fates"].values()) == [650, 1300, 1000, 50, 0]
    assert arm["funnel"] == {"eligible": 100, "boosted": 40, "cleared": 20, "shown": 8, "clicked": 2}


def test_the_prediction_error_leaves_out_chance():
    rng, size = np.random.default_rng(15), 20_000
    clicks = rng.poisson(2 * rng.gamma(4, 1 / 4, size))
    report = reported(day(ads=shown(1, np.arange(size), 100, predicted=2 * MICROS, clicks=clicks)))
    assert report["arms"]["explore"]["by_coldness"][0]["error"] == pytest.approx(0.5, abs=0.02)


def test_the_papers_rule_calls_noise_good_or_bad_and_the_posterior_does_not():
    first, impressions = np.full(20_000, 0.01), np.full(20_000, 500)
    clicks = np.random.default_rng(4).binomial(impressions, first)
    paper = paper_classes(first, clicks, impressions)
    assert (paper["good"].mean(), paper["bad"].mean()) == pytest.approx((0.38, 0.44), abs=0.015)
    assert posterior_classes(first, *posterior(first, clicks, impressions))["undecided"].mean() > 0.99


def test_ads_that_the_posterior_calls_good_mostly_are():
    rng, first, ec = np.random.default_rng(5), np.full(5000, 0.015), np.full(5000, 600)
    truth = first * rng.lognormal(-0.25, 0.7, len(first))
    good = posterior_classes(first, *posterior(first, rng.poisson(truth * ec), ec))["good"]
    assert good.sum() > 300
    assert (truth[good] > 0.016).mean() >= 0.9


def test_position_does_not_make_an_ad_bad_and_the_best_are_listed_with_their_cost():
    rng = np.random.default_rng(6)
    # All are predicted at 1% and shown low on the page. Ad 1 is truly 5%; ad 2 was never boosted.
    ads = {"arm": 1, "ad": [0, 1, 2], "matches": 9000, "matched_pctr": 90 * MICROS, "impressions": 8000}
    ads |= {"ec": 800 * MICROS, "clicks": [8, 40, 40], "boosted": [500, 500, 0]}
    arm = arms(3000, 3000)
    days = [day(traffic(rng, arm, np.where(arm, 0.08, 0.1)), ads=ads) for _ in range(2)]
    control, explore = reported(*days)["arms"].values()
    found, cost = explore["discoveries"], explore["cost"]
    assert found["paper"] == {"good": 0, "bad": 2, "neutral": 0}
    assert found["posterior"] == {"good": 1, "bad": 0, "neutral": 0, "undecided": 1}
    assert [(ad["ad"], ad["low"] < 0.05 < ad["high"]) for ad in found["best"]] == [("1", True)]
    assert found["good_in_control"] == 0
    lost = control["metrics"]["rpm"]["value"] - explore["metrics"]["rpm"]["value"]
    assert cost["revenue"] == pytest.approx(lost * explore["searches"] / 1000)
    assert cost["revenue"] == cost["per_good_ad"] == pytest.approx(3 * cost["per_ad_warmed"])


def test_a_restored_tally_goes_on_as_if_never_saved(days):
    rng, described = np.random.default_rng(7), study(isolated=True)
    unbroken = Tally(described)
    restored = Tally(described)
    for number, ads in enumerate(days, -3):
        users = traffic(rng, arms(60, 60), device=rng.integers(0, 2, 120))
        totals = day(users, users | {"query": rng.integers(0, 9, 120)}) | {"ad_totals": ads["ad_totals"]}
        unbroken.add(number, totals)
        restored.add(number, totals)
        restored = Tally.restore(described, restored.tables())
    assert report_on(restored) == report_on(unbroken)
