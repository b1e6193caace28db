import numpy as np
import pyarrow as pa
import pytest

from exploration.config.markets import MARKETS
from exploration.config.traffic import TrafficSettings
from exploration.errors import UserError
from exploration.pipeline.sources import open_source
from exploration.simulator.builtin import builtin_table
from exploration.simulator.fitted import fit_market
from tests.markets import small, write_market


def market_of(source="default", **traffic):
    return open_source(small(traffic={"source": source, "ads": 20_000} | traffic)).traffic()


@pytest.mark.parametrize("name", MARKETS)
def test_auctions_are_as_deep_as_declared(name):
    market = market_of(name)
    depths = np.diff(market.match(1, market.searches(1, 0, 6000)).offsets)
    assert depths.mean() == pytest.approx(MARKETS[name].depth, rel=0.1)
    assert depths.min() == 0
    assert depths.max() > 3 * depths.mean()


def test_queries_are_skewed_users_return_and_ads_come_and_go():
    market = market_of()
    first, second = market.searches(1, 0, 6000), market.searches(2, 0, 6000)
    assert np.sort(np.bincount(first.query))[-50:].sum() > 0.25 * 6000
    assert np.isin(second.user, first.user).mean() > 0.5
    assert set(first.device) == {0, 1, 2}
    before, after = set(market.pairs(1)), set(market.pairs(2))
    assert 0.01 < len(after - before) / len(before) < 0.04
    assert 0.01 < len(before - after) / len(before) < 0.04


def test_ctr_spreads_as_in_the_real_log_and_an_advertisers_ads_are_alike():
    market = market_of()
    logs, owner = np.log(market.true_ctr), market.catalog.ad_advertiser[market.catalog.pair_ad]
    assert logs.std() == pytest.approx(0.85, abs=0.04)
    means = np.bincount(owner, logs) / np.bincount(owner)
    assert (logs - means[owner]).std() < 0.9 * logs.std()


def test_more_days_only_add_ads():
    traffic = TrafficSettings(ads=500)
    short, long = builtin_table(traffic, 3), builtin_table(traffic, 9)
    assert len(long) > len(short)
    assert long.slice(0, len(short)).equals(short)


def test_an_absurd_market_is_refused_before_it_is_built():
    with pytest.raises(UserError, match="the limit is"):
        builtin_table(TrafficSettings(ads=5_000_000, source="fast"), 1000)


@pytest.mark.parametrize("ctr", [0.1, 0.8])
def test_a_table_is_followed(tmp_path, ctr):
    rows = [
        ["q", 3, "old", "v", 1, ctr, 0.5, 0, ""],
        ["q", 3, "new", "v", 1, ctr, 1, 2, 2],
        ["empty", 1, *[""] * 7],
    ]
    market = market_of(write_market(tmp_path / "m.csv", rows, ["last_day"]), users=100_000)
    assert [len(market.pairs(day)) for day in (-9, 1, 2, 3)] == [1, 1, 2, 1]
    searches = market.searches(1, 0, 200_000)
    matches = market.match(1, searches)
    assert len(matches.ad) / 200_000 == pytest.approx(0.75 * 0.5, rel=0.01)
    for position, weight in ((1, 1), (3, 0.4)):
        clicks = market.clicks(1, searches, matches, np.full(len(matches.ad), position, np.int8))
        assert clicks.mean() == pytest.approx(ctr * weight, rel=0.05)


def test_a_fitted_market_keeps_the_logs_ads_and_follows_its_clicks():
    ads = 60
    rows = pa.table(
        {
            "query": [f"q{i % 6}" for i in range(ads)],
            "ad_id": [f"a{i}" for i in range(ads)],
            "advertiser_id": [f"v{i % 7}" for i in range(ads)],
            "position": [1] * ads,
            "impressions": [20_000 if i < 40 else 1 for i in range(ads)],
            "clicks": [200 + 40 * i if i < 40 else 0 for i in range(ads)],
        }
    )
    one, two = (fit_market(rows, small(seed=seed, traffic={"min_depth": 15})) for seed in (1, 2))
    assert one.table["ad_id"][:ads].to_pylist() == rows["ad_id"].to_pylist()
    assert len(one.table) > ads
    first, second = (fitted.table["true_ctr"].to_numpy()[:ads] for fitted in (one, two))
    assert first[:40] == pytest.approx(rows["clicks"].to_numpy()[:40] / 20_000, rel=0.25)
    assert np.log(first / second)[40:ads].std() > 3 * np.log(first / second)[:40].std()
    assert all(any(word in line for line in one.assumptions) for word in ("Bids", "Arrival", "competitors"))
