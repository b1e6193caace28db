import numpy as np
import pyarrow as pa
import pytest

from exploration.click_model import offline
from exploration.click_model.evaluation import Scored
from exploration.config.models import read_model
from exploration.errors import UserError
from exploration.pipeline.memory import rerun
from exploration.pipeline.sources import open_source
from tests.markets import small


def noise_log(timed, rows=20_000):
    """Clicks depend on the keyword alone, and most other ids occur about once."""
    rng = np.random.default_rng(0)
    keyword = rng.integers(2, size=rows)
    columns = {
        name: [f"{name}{i}" for i in rng.integers(rows, size=rows)]
        for name in ("query", "ad_id", "advertiser_id")
    }
    columns |= {
        "keyword": [f"k{i}" for i in keyword],
        "position": np.ones(rows, int),
        "impressions": np.ones(rows, int),
    }
    columns["clicks"] = (rng.random(rows) < 0.05 + 0.2 * keyword) * 1
    return pa.table(columns | ({"day": rng.integers(1, 6, rows)} if timed else {}))


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("name", ["lightgbm", "logistic"])
def test_further_columns_are_used_and_no_row_sees_its_own_click(name, timed):
    log = noise_log(timed)
    training, test = log.slice(0, 15_000), log.slice(15_000)
    pctr = offline.train(read_model(name), training).predict(test)
    truth = np.where(np.array(test["keyword"]) == "k1", 0.25, 0.05)
    ours, best = (
        Scored(p, np.ones(5000), test["clicks"].to_numpy(), np.zeros(5000)).log_loss() for p in (pctr, truth)
    )
    assert ours < best * 1.015


def test_a_feature_that_the_log_lacks_is_named():
    with pytest.raises(UserError, match="Did you mean 'keyword'"):
        offline.train(
            read_model("logistic").model_copy(update={"features": ("keywrd",)}), noise_log(False, 100)
        )


def test_position_weights_recover_the_simulators_though_better_ads_rank_higher():
    spec = small(days=5, model="logistic", traffic={"searches_per_day": 200_000, "ads": 1500})
    catalog = open_source(spec).traffic().catalog
    rows = pa.concat_tables(
        t["outcomes"].append_column("day", pa.repeat(d + 9, len(t["outcomes"]))) for d, t in rerun(spec)
    )
    pair = rows["pair"].to_numpy()
    log = rows.select(["day", "device", "position", "impressions", "clicks"])
    log = log.append_column("query", catalog.queries.take(catalog.pair_query[pair]))
    log = log.append_column("ad_id", catalog.ads.take(catalog.pair_ad[pair]))
    naive = (
        np.bincount(rows["position"], rows["clicks"])[1:]
        / np.bincount(rows["position"], rows["impressions"])[1:]
    )
    assert naive[1] / naive[0] < 0.55
    assert offline.Impressions.of(log).position_weights() == pytest.approx([1, 0.6, 0.4, 0.15, 0.1], rel=0.06)
