import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from exploration import Ucb
from exploration.analysis import estimators, whatif
from exploration.analysis.actions import Logged, actions_of
from exploration.analysis.metrics import METRICS
from exploration.errors import UserError
from exploration.pipeline.sources import open_source
from exploration.replay.ledger import Ledger
from exploration.replay.plan import Plan
from exploration.serving.propensity import propensities
from tests.markets import small

LOGGING = Ucb(epsilon=0.3, alpha=60, p_th=0.03, r_max=1)


@pytest.mark.parametrize("target", ["uniform", "ramp"])
def test_the_estimators_match_the_open_bandit_pipelines(data, target):
    log = pd.read_csv(data / "open_bandit/men_bts.csv.gz")
    item, slot, click = log["item_id"].to_numpy(), log["position"].to_numpy() - 1, log["click"].to_numpy()
    ramp = (1 + (np.arange(34) + 7 * slot[:, None]) % 34) / (34 * 35 / 2)
    policy = ramp if target == "ramp" else np.full(ramp.shape, 1 / 34)
    model = (np.bincount(item, click) + 1) / (np.bincount(item) + 200)
    weights = policy[np.arange(len(log)), item] / log["propensity_score"].to_numpy()
    found = {
        "IPW": estimators.ips(weights, click).value,
        "SNIPW": estimators.snips(weights, click).value,
        "DM": estimators.mean(policy @ model).value,
        "DR": estimators.doubly_robust(weights, click, model[item], policy @ model).value,
        "ESS": estimators.effective_sample_size(weights),
    }
    assert found == pytest.approx(
        json.loads((data / "open_bandit/expected.json").read_text())[target], rel=1e-9
    )


def test_a_users_searches_count_as_one_unit():
    once = np.random.default_rng(0).random(500)
    repeated = estimators.mean(np.repeat(once, 8)).standard_error(np.repeat(np.arange(500), 8))
    assert repeated == pytest.approx(once.std(ddof=1) / 500**0.5)


class Uniform(Ucb):
    def boost(self, candidates, searches, pctrs):
        super().boost(candidates._replace(bids=np.ones(len(pctrs))), searches, pctrs)


class World:
    """A market served with fixed, imperfect pCTRs. Each seed has its own users, searches and clicks."""

    def __init__(self):
        self.source = open_source(small(traffic={"source": "thin", "ads": 2000, "users": 3000}))
        market = self.source.traffic()
        noise = np.random.default_rng(0).lognormal(-0.5, 0.5, len(market.true_ctr))
        scores = {
            "pctr": market.true_ctr * noise,
            "device": np.ones(3),
            "n": np.zeros(len(market.catalog.ads)),
        }
        self.plan = Plan.of(self.source.spec, market.catalog, 1, "control", scores)
        self.catalog, self.auction = market.catalog, self.source.spec.auction

    def served(self, policy, seed, count):
        market = self.source._replace(spec=self.source.spec.changed(seed=seed)).traffic()
        searches = market.searches(1, 0, count)
        matches = market.match(1, searches)
        served = replace(self.plan, policy=policy, seed=seed).serve(searches, matches)
        return served._replace(click=market.clicks(1, searches, matches, served.position))

    def truth(self, policy):
        ledger = Ledger(self.catalog, self.auction, 1)
        for seed in range(1000, 1060):
            ledger.add(self.served(policy, seed, 20_000))
        sums = ledger.close()["query_totals"].to_pandas().sum()
        return {key: m.scale * sums[m.numerator] / sums[m.denominator] for key, m in METRICS.items()}

    def logged(self, seed=0, policy=LOGGING, sampling="bid", r_max=None, count=10_000):
        served = self.served(policy, seed, count)
        weights, boosted = (
            served.matches.bid * (served.boost_probability > 0),
            served.boosted_pctr > served.pctr,
        )
        chances = propensities(policy, served.coin, served.matches.offsets, weights, boosted)
        return actions_of(0, served, chances, self.auction, sampling, r_max)


@pytest.fixture(scope="module")
def world():
    return World()


def answer(logged: Logged, epsilon, r_max=None):
    weights = whatif.weights_for(logged, whatif.logged_epsilon(logged), epsilon, r_max)
    return whatif.estimates(logged, weights, {})["metrics"]


@pytest.mark.parametrize(("kind", "epsilon", "r_max"), [(Ucb, 0, None), (Ucb, 0.8, None), (Uniform, 0.8, 1)])
def test_intervals_cover_the_simulators_truth(world, kind, epsilon, r_max):
    truth = world.truth(kind(**LOGGING.model_dump() | {"epsilon": epsilon}))
    runs = [answer(world.logged(seed, sampling="uniform", r_max=r_max), epsilon, r_max) for seed in range(60)]
    for method in ("ips", "snips", "dr"):
        covered = [
            [run[key][method]["low"] <= truth[key] <= run[key][method]["high"] for run in runs]
            for key in ("rpm", "ppc", "ctr", "cy", "nfp")
        ]
        assert 0.9 <= np.mean(covered) <= 0.99
        assert np.mean(covered, axis=1).min() >= 0.85
    # The logged value is not the answer, and the model earns its keep.
    assert (
        np.mean([run["nfp"]["dr"]["low"] <= run["nfp"]["logged"] <= run["nfp"]["dr"]["high"] for run in runs])
        < 0.1
    )
    assert all(run["nfp"]["dr"]["lift"]["se"] < run["nfp"]["ips"]["lift"]["se"] for run in runs)


def test_asking_about_the_logging_policy_gives_the_logged_metrics(world):
    for entry in answer(world.logged(r_max=1), 0.3, 1).values():
        assert [entry[method]["value"] for method in ("ips", "snips", "dr")] == pytest.approx(
            [entry["logged"]] * 3
        )


@pytest.mark.parametrize(
    ("logging", "epsilon", "r_max", "reason"),
    [
        ({"epsilon": 0}, 0.1, None, "never explored"),
        ({"epsilon": 1}, 0.5, None, "always came up"),
        ({"epsilon": 0.003}, 0.5, None, "effective sample size of"),
        ({}, None, 2, "never boosts just 2"),
        ({"r_max": 2}, None, 1, "never boosts just 1"),
    ],
)
def test_a_question_without_support_is_refused(world, logging, epsilon, r_max, reason):
    with pytest.raises(UserError, match=f"no support.*{reason}"):
        answer(world.logged(policy=LOGGING.model_copy(update=logging), r_max=r_max), epsilon, r_max)


def test_propensities_that_cannot_be_right_are_refused(world):
    logged = world.logged(r_max=1)
    coin_alone = np.where(logged.coin, 0.3, 0.7)
    with pytest.raises(UserError, match="coin alone"):
        answer(logged._replace(propensity=coin_alone), 0.5, 1)
    with pytest.raises(UserError, match="lead to expect 500"):
        answer(logged._replace(propensity=np.where(logged.coin, 0.05, 0.95)), 0.5)
    with pytest.raises(UserError, match="empty propensity"):
        answer(logged._replace(propensity=np.where(logged.coin, 0.3, np.nan)), 0.5)
