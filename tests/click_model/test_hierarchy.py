import numpy as np
import pytest

from exploration.click_model import hierarchy
from exploration.click_model.counters import Counters
from exploration.click_model.learning import Learning
from exploration.config.models import ModelSpec
from exploration.pipeline.memory import rerun
from exploration.pipeline.sources import open_source
from tests.markets import small

VARIANCES = {"query": 0.1, "advertiser": 0.3, "creative": 0.2, "query_ad": 0.05}


@pytest.fixture(scope="module")
def world():
    rng, pairs = np.random.default_rng(0), 24_000
    ad = np.arange(pairs) // 4
    ids = {
        "query": rng.integers(600, size=pairs),
        "advertiser": ad // 10,
        "creative": ad,
        "query_ad": np.arange(pairs),
    }
    truth = 0.03 * np.prod([rng.gamma(1 / v, v, pairs)[ids[level]] for level, v in VARIANCES.items()], 0)
    ec = rng.lognormal(4, 1.5, pairs) * (ad % 10 > 0)
    clicks, seen = rng.poisson(ec * truth).astype(float), ec > 0
    fitted = hierarchy.fit({level: v[seen] for level, v in ids.items()}, ec[seen], clicks[seen])
    return fitted, fitted.features(ids), truth, ec


def test_priors_are_estimated_from_the_data(world):
    estimated = {name: level.variance for name, level in world[0].levels.items()}
    assert estimated == pytest.approx(VARIANCES, rel=0.4)


def test_frozen_ads_borrow_from_their_advertiser_and_query(world):
    _, features, truth, ec = world
    rate, truth = features["rate"][ec == 0], truth[ec == 0]
    assert rate.sum() / truth.sum() == pytest.approx(1, abs=0.06)
    assert np.corrcoef(np.log(rate), np.log(truth))[0, 1] > 0.65


def test_uncertainty_matches_the_error_and_falls_with_evidence(world):
    _, features, truth, ec = world
    error, said = truth / features["rate"] - 1, features["uncertainty"]
    for rows in (ec == 0, (ec > 0) & (ec < 100), ec > 1000):
        assert np.sqrt(np.mean(said[rows] ** 2)) == pytest.approx(error[rows].std(), rel=0.3)
    assert said[ec > 1000].mean() < said[ec == 0].mean() / 2


def test_an_id_never_seen_gets_its_parents_rate(world):
    unseen = world[0].features(dict.fromkeys(VARIANCES, np.array([-1, 10**9])))
    assert unseen["rate"] == pytest.approx([world[0].rate] * 2)
    assert unseen["creative_ec"].tolist() == [0, 0]


def test_evidence_fades_but_n_does_not_and_a_day_never_sees_its_own_clicks():
    spec, model = small(), ModelSpec(learner="counts", half_life=1)
    catalog, (_, totals) = open_source(spec).traffic().catalog, next(rerun(spec))
    day = catalog, totals, (0, 1), spec.auction.position_weights
    once, _ = Learning(model, Counters.empty(model)).observe(*day)
    twice, _ = once.observe(*day)
    assert twice.counters.pair_clicks == pytest.approx(1.5 * once.counters.pair_clicks)
    assert twice.counters.n == pytest.approx(2 * once.counters.n)
    assert once.examples[0]["clicks"].sum() > 0
    assert np.all(once.examples[0]["creative_coec"] == 1)
