from contextlib import nullcontext

import numpy as np
import pytest

from exploration.pipeline.memory import rerun
from exploration.pipeline.sources import open_source
from exploration.pipeline.starting import read_models
from exploration.records import MICROS, TOTALS, summed
from exploration.replay import day as replaying
from exploration.replay.controls import plan_day
from exploration.replay.loop import run_days
from exploration.replay.plan import score
from exploration.replay.warmup import warm_up
from tests.markets import ARMS, ordered, small, write_market


def first_day(spec):
    traffic = open_source(spec).traffic()
    warmed = warm_up(spec, read_models(spec), traffic, lambda *_: None)
    learning = warmed.learnings[spec.model]
    scores = score(traffic.catalog, traffic.pairs(1), learning.counters, learning.model)
    return warmed.spec, traffic, 1, plan_day(warmed.spec, traffic, 1, dict.fromkeys(spec.arms, scores))


def by_arm(totals, column, table="ad_totals"):
    return np.bincount(totals[table]["arm"], totals[table][column])


@pytest.mark.parametrize("source", ["default", "budget"])
def test_threads_shards_and_batches_change_nothing(monkeypatch, source):
    day = first_day(small(traffic={"source": source}))
    whole = ordered(replaying.replay_day(*day))
    monkeypatch.setattr(replaying, "_CANDIDATES_AT_ONCE", 3000)
    shards = [
        replaying.replay_day(*day, shard=replaying.piece(range(6000), i, 7), threads=3) for i in range(7)
    ]
    assert ordered({name: summed(name, [shard[name] for shard in shards]) for name in TOTALS}) == whole


def test_totals_add_up_to_what_was_served():
    day, batches = first_day(small()), []
    totals = replaying.replay_day(*day, recorder=lambda _: nullcontext(batches.append))
    position, click, price, fate = (
        np.concatenate([getattr(b, c) for b in batches]) for c in ("position", "click", "price", "fate")
    )
    weights = np.array([0, 1, 0.6, 0.4, 0.15, 0.1])[position]
    for table in ("user_totals", "query_totals", "ad_totals"):
        assert by_arm(totals, "revenue", table).sum() / MICROS == pytest.approx(price[click].sum())
        assert by_arm(totals, "north_ec", table).sum() / MICROS == pytest.approx(weights[position <= 3].sum())
        assert by_arm(totals, "impressions", table).sum() == np.count_nonzero(position)
    assert by_arm(totals, "searches", "user_totals").sum() == 6000
    assert by_arm(totals, "clicks", "outcomes").sum() == click.sum()
    fates = ("impressions", "filtered", "under_reserve", "outranked", "out_of_budget")
    assert [by_arm(totals, name).sum() for name in fates] == np.bincount(fate, minlength=5).tolist()
    assert by_arm(totals, "boosts")[0] == 0 < by_arm(totals, "boosted")[1] <= by_arm(totals, "cleared")[1]


def test_the_coin_is_the_same_in_every_arm_and_boost_probabilities_are_true():
    _, traffic, day, plans = first_day(small())
    searches = traffic.searches(day, 0, traffic.count(day))
    control, explore = (plan.serve(searches, traffic.match(day, searches), "all") for plan in plans.values())
    assert np.array_equal(control.coin, explore.coin)
    assert control.coin.mean() == pytest.approx(0.2, abs=0.02)
    assert explore.boost_probability.sum() == pytest.approx(
        np.sum(explore.boosted_pctr > explore.pctr), rel=0.1
    )
    assert not control.boost_probability.any()


def test_blacklisted_ads_are_never_boosted():
    def boosted_ads(spec):
        day = first_day(spec)
        ads = replaying.replay_day(*day)["ad_totals"]
        return set(day[1].catalog.ads.take(ads["ad"].filter(ads["boosts"].to_numpy() > 0)).to_pylist())

    listed = sorted(boosted_ads(small()))[::2]
    boosted = boosted_ads(small(blacklist=listed))
    assert boosted
    assert boosted.isdisjoint(listed)


def test_isolated_control_learns_nothing_from_exploration_and_shared_control_does():
    def control_revenue(learning, epsilon):
        arms = {"control": {"epsilon": 0}, "explore": {"policy": "ucb", "epsilon": epsilon}}
        return [by_arm(totals, "revenue")[0] for _, totals in rerun(small(learning=learning, arms=arms))]

    assert control_revenue("isolated", 0) == control_revenue("isolated", 1)
    quiet, busy = control_revenue("shared", 0), control_revenue("shared", 1)
    assert quiet[:-1] == busy[:-1]
    assert quiet[-1] != busy[-1]


def test_an_arm_can_hold_its_north_footprint_to_controls():
    bold = {"policy": "ucb", "epsilon": 1}
    spec = small(
        arms=ARMS | {"explore": bold, "held": bold | {"hold_nfp": True}},
        traffic={"source": "thin", "ads": 5000, "searches_per_day": 30_000},
    )
    control, free, held = by_arm(replaying.replay_day(*first_day(spec), paired=True), "north")
    assert free > 1.1 * control
    assert held == pytest.approx(control, rel=0.01)


def test_each_arm_spends_its_share_of_a_budget(tmp_path):
    rows = [["q", 1, "capped", "v", 2, 0.2, 1, 0, 1000], ["q", 1, "free", "w", 1, 0.2, 1, 0, ""]]
    source = write_market(tmp_path / "m.csv", rows, ["daily_budget"])
    arms = {"control": {"share": 3}, "other": {"share": 1}}
    totals = replaying.replay_day(
        *first_day(small(arms=arms, traffic={"source": source, "searches_per_day": 40_000}))
    )
    capped = {"ad_totals": totals["ad_totals"].filter(totals["ad_totals"]["ad"].to_numpy() == 0)}
    assert by_arm(capped, "revenue") / MICROS == pytest.approx([750, 250], rel=0.15)
    assert by_arm(capped, "out_of_budget").sum() == by_arm(totals, "out_of_budget").sum() > 30_000


def test_arms_that_differ_only_in_model_each_serve_their_own():
    spec = small(arms={"control": {}, "twin": {}, "other": {"model": "logistic"}})
    traffic = open_source(spec).traffic()
    *_, (_, totals) = run_days(
        warm_up(spec, read_models(spec), traffic, lambda *_: None), traffic, paired=True
    )
    control, other, twin = by_arm(totals, "revenue")
    assert control == twin != other
