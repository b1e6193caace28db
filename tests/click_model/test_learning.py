from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from exploration.click_model.counters import Counters
from exploration.click_model.evaluation import Scored, metrics
from exploration.click_model.learning import KEPT, PROMOTED, Learning
from exploration.click_model.model import ClickModel
from exploration.click_model.promotion import objection
from exploration.config.models import Gate, read_model
from exploration.errors import UserError
from exploration.pipeline.memory import rerun
from exploration.pipeline.sources import open_source
from exploration.records import TOTALS
from tests.markets import small

SPEC = small(days=4, traffic={"searches_per_day": 30_000, "ads": 3000})
WEIGHTS = SPEC.auction.position_weights


@pytest.fixture(scope="module")
def days():
    return open_source(SPEC).traffic().catalog, [totals for _, totals in rerun(SPEC)]


def learned(days, model):
    catalog, totals = days
    learning = Learning(model, Counters.empty(model))
    for day in totals:
        learning, holdout = learning.observe(catalog, day, (0, 1), WEIGHTS)
    return learning, holdout


@pytest.mark.parametrize("name", ["lightgbm", "logistic"])
def test_models_are_calibrated_on_a_later_day_and_survive_saving(days, name):
    learning, holdout = learned(days, read_model(name))
    learning, contest = learning.retrain(holdout, 500)
    found = metrics(contest.challenger_scores, 500)
    assert found["calibration"] == pytest.approx(1, abs=0.06)
    assert found["auc"] > 0.7
    reloaded = ClickModel.from_json(learning.model.to_json())
    assert np.array_equal(reloaded.predict(holdout.features), learning.model.predict(holdout.features))


def test_a_large_days_examples_are_thinned_but_all_its_clicks_are_counted(days, monkeypatch):
    whole, _ = learned(days, read_model("lightgbm"))
    monkeypatch.setattr("exploration.click_model.learning.MOST_EXAMPLES", 1000)
    thinned, holdout = learned(days, read_model("lightgbm"))
    assert len(thinned.examples[-1]["ec"]) == 1000 < len(holdout.features["ec"])
    assert np.array_equal(thinned.counters.pair_clicks, whole.counters.pair_clicks)
    scores = thinned.retrain(holdout, 500)[1].challenger_scores
    assert scores.calibration() == pytest.approx(1, abs=0.06)


def test_a_worse_or_broken_challenger_is_not_served(days):
    model = read_model("lightgbm")
    learning, holdout = learned(days, model)
    learning, first = learning.retrain(holdout, 500)
    assert first.decision == learning.retrain(holdout, 500)[1].decision == PROMOTED
    overfitted = {"num_leaves": 200, "min_data_in_leaf": 2, "rounds": 40, "max_delta_step": 1}
    for parameters, reason in ((overfitted, "worse: its log loss"), ({"num_leaves": -1}, "broken")):
        after, contest = replace(learning, spec=model.model_copy(update={"parameters": parameters})).retrain(
            holdout, 500
        )
        assert (contest.decision, after.champion) == (KEPT, learning.champion)
        assert reason in contest.reason


def test_a_first_model_that_cannot_be_trained_is_the_users_to_fix(days):
    learning, holdout = learned(days, read_model("logistic").model_copy(update={"parameters": {"Cc": 1}}))
    with pytest.raises(UserError, match=r"logistic model cannot be trained.*Cc"):
        learning.retrain(holdout, 500)


def test_a_day_with_no_clicks_or_no_impressions_keeps_the_model(days):
    learning, holdout = learned(days, read_model("logistic"))
    learning, _ = learning.retrain(holdout, 500)
    last = days[1][-1]
    unclicked = last | {"outcomes": last["outcomes"].filter(last["outcomes"]["clicks"].to_numpy() == 0)}
    empty = {name: schema.empty_table() for name, schema in TOTALS.items()}
    for totals, reason in ((unclicked, "the day had no clicks"), (empty, "the day had no impressions")):
        later, holdout = learning.observe(days[0], totals, (0, 1), WEIGHTS)
        later, contest = later.retrain(holdout, 500)
        assert (contest.decision, contest.reason, later.champion) == (KEPT, reason, learning.champion)


def test_being_wrong_on_cold_ads_alone_is_enough_to_lose():
    right = Scored(np.array([0.05, 0.02]), np.array([1e7, 1e4]), np.array([5e5, 200]), np.array([9000, 3]))
    assert objection(right, right, Gate(), 500) is None
    assert "cold ads" in objection(right._replace(pctr=np.array([0.05, 0.03])), right, Gate(), 500)


@given(
    st.lists(st.tuples(st.sampled_from([0.01, 0.1, 0.5]), st.integers(0, 4), st.integers(0, 4)), max_size=8)
)
def test_metrics_agree_with_scikit_learn(rows):
    pctr, hits, misses = map(np.array, zip((0.2, 1, 1), *rows, strict=True))
    scored = Scored(pctr, hits + misses, hits, np.zeros(len(pctr)))
    labels, flat = (
        np.repeat([1, 0], [hits.sum(), misses.sum()]),
        np.r_[pctr.repeat(hits), pctr.repeat(misses)],
    )
    assert scored.log_loss() == pytest.approx(log_loss(labels, flat))
    assert scored.auc() == pytest.approx(roc_auc_score(labels, flat))


def test_the_logistic_model_does_not_extrapolate_a_known_bad_ad_to_the_top():
    # Among the ads that were shown, the higher rate belonged to the worse ad.
    seen = {"rate": [0.1, 0.15], "ec": [1e5, 1e5], "clicks": [15_000, 200]}
    model = ClickModel.fit(read_model("logistic"), [{name: np.array(v) for name, v in seen.items()}])
    assert model.predict({"rate": np.array([0.1, 0.002])}) == pytest.approx([0.15, 0.0054], rel=0.02)


def test_a_first_model_that_saw_only_ads_without_history_is_not_served(days):
    learning, holdout = learned((days[0], days[1][:2]), read_model("logistic"))
    learning, contest = learning.retrain(holdout, 500)
    assert learning.model.kind == "counts"
    assert "far worse" in contest.reason
