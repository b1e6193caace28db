import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from exploration.tracking.store import client, tracking_uri

RELOAD = """
import json, sys, mlflow, pandas as pd
model = mlflow.pyfunc.load_model(sys.argv[1])
rows = pd.DataFrame({"query": "q", "ad_id": ["a", "b", "c"], "advertiser_id": "v", "device": ["x", "y", "z"]})
scores = [model.predict(each).tolist() for each in (rows, rows[2:], rows.assign(position=2))]
print(json.dumps([*scores, model.metadata.signature.inputs.input_names()]))
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory, cli):
    rng, count = np.random.default_rng(0), 40_000
    ad, position = rng.integers(3, size=count), rng.integers(1, 3, count)
    truth = np.array([0.01, 0.02, 0.03])[ad]
    rows = pd.DataFrame(
        {
            "search_id": range(count),
            "query": "q",
            "ad_id": np.array(list("abc"))[ad],
            "advertiser_id": "v",
            "device": np.array(list("xyz"))[ad],
            "pctr": truth * 3,
            "position": position,
            "click": (rng.random(count) < truth / position) * 1,
        }
    )
    path = tmp_path_factory.mktemp("log") / "log.csv"
    rows.to_csv(path, index=False)
    cli("import", path, "--name", "two-percent")
    return rows


@pytest.mark.parametrize("model", ["lightgbm", "logistic"])
def test_a_registered_model_gives_probabilities_in_a_new_process_without_pickle(
    cli, log, home, monkeypatch, model
):
    trained = json.loads(cli("train", "two-percent", "--model", model, "--json").stdout)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    done = subprocess.run(
        [sys.executable, "-c", RELOAD, trained["uri"]], capture_output=True, text=True, check=True
    )
    batch, alone, second, inputs = json.loads(done.stdout)
    assert batch == pytest.approx([0.01, 0.02, 0.03], rel=0.25)
    assert alone == batch[2:]
    assert second == pytest.approx(np.array(batch) / 2, rel=0.2)
    assert {"query", "ad_id", "position"} <= set(inputs)
    assert not [path for path in (home / "mlflow").rglob("*") if path.suffix in (".pkl", ".pickle")]


def test_predictions_have_a_row_for_each_test_row(cli, log, tmp_path):
    test = log[:50].drop(columns="click").assign(ad_id=["never seen", *log["ad_id"][1:50]])
    test.to_csv(tmp_path / "test.csv", index=False)
    cli("train", "two-percent", "--test", "test.csv", "--predictions", "out.csv", cwd=tmp_path)
    pctr = pd.read_csv(tmp_path / "out.csv")["pctr"]
    assert len(pctr) == 50
    assert np.corrcoef(pctr[1:], (test["pctr"] / test["position"])[1:])[0, 1] > 0.9
    refusal = cli(
        "train", "two-percent", "--test", "test.csv", "--predictions", "test.csv", cwd=tmp_path, code=2
    )
    assert "would overwrite" in refusal.stderr


def test_models_are_ranked_beside_the_logs_own_pctr(cli, log):
    ranked = json.loads(cli("compare-models", "two-percent", "--json").stdout)
    assert sorted(each["model"] for each in ranked[:2]) == ["lightgbm", "logistic"]
    assert ranked[2]["model"] == "production pctr"
    assert ranked[2]["metrics"]["calibration"] == pytest.approx(3, rel=0.25)
    with client() as mlflow:
        assert [mlflow.get_run(each["run_id"]).data.metrics["rank"] for each in ranked] == [1, 2, 3]


@pytest.mark.parametrize(("model", "most"), [("lightgbm", 0.427), ("logistic", 0.4351)])
def test_the_real_log(cli, data, tmp_path, model, most):
    with (data / "kdd2012/click_prediction_small.csv").open() as file:
        header, *rows = (row for row in csv.reader(file) if row)
    rows = pd.DataFrame(rows, columns=header).assign(impression=1)
    test = rows[rows.index % 5 == 4]
    test.to_csv(tmp_path / "test.csv", index=False)
    rows.drop(test.index).to_csv(tmp_path / "train.csv", index=False)
    cli(
        "train", "train.csv", "--model", model, "--test", "test.csv", "--predictions", "out.csv", cwd=tmp_path
    )
    assert log_loss(test["click"].astype(int), pd.read_csv(tmp_path / "out.csv")["pctr"]) <= most
