from concurrent.futures import ThreadPoolExecutor

import mlflow
import numpy as np
import pandas as pd
import pytest

from exploration.errors import UserError
from exploration.pipeline import experiments, overruling, reports, steps, training
from exploration.pipeline.connection import connect
from exploration.pipeline.memory import rerun
from exploration.storage import days
from exploration.tracking import store
from tests.markets import ARMS, fingerprint, ordered, small, sql, write_market


def run(spec):
    experiment = experiments.start(spec)
    for _ in steps.run(experiment):
        pass
    return experiments.get(spec.name)


def champions(name, day):
    query = "SELECT arm, champion FROM exploration.trainings WHERE experiment = :name AND day = :day"
    return dict(sql(query, name=name, day=day))


def alias(registered):
    with store.client() as client:
        return int(client.get_model_version_by_alias(registered, "champion").version)


def served_by(name, day, version):
    """Whether that registered version, loaded as a user would, gives the day's logged pCTRs."""
    columns = ["query", "ad_id", "advertiser_id", "device", "pctr"]
    query = f"SELECT {', '.join(columns)} FROM exploration.candidates"
    query += " WHERE experiment = :name AND day = :day AND arm = 'explore'"
    rows = pd.DataFrame(sql(query, name=name, day=day), columns=columns)
    mlflow.set_tracking_uri(store.tracking_uri())
    pctr = mlflow.pyfunc.load_model(f"models:/{name}~explore/{version}").predict(rows[columns[:-1]])
    return np.allclose(pctr, rows["pctr"], rtol=1e-5)


@pytest.fixture(scope="module")
def plain():
    return run(small("plain"))


def test_postgres_holds_what_the_same_spec_gives_in_memory(plain):
    with connect().transaction() as connection:
        for day, totals in rerun(small()):
            assert ordered(
                {name: days.read_totals(connection, plain.id, day, name) for name in totals}
            ) == ordered(totals)


def test_retraining_one_arm_at_a_time_changes_nothing(plain, monkeypatch):
    monkeypatch.setattr(training, "_PAIRS_AT_ONCE", 1)
    run(small("in-turn"))
    assert fingerprint("in-turn") == fingerprint("plain")


def test_the_views_give_the_reports_metrics(plain):
    mine = "experiment = 'plain' AND arm = 'explore'"
    [(searches, coins)] = sql(
        f"SELECT count(*), count(*) FILTER (WHERE coin) FROM exploration.searches WHERE {mine}"
    )
    [(clicks, revenue)] = sql(f"SELECT count(*), sum(price) FROM exploration.clicks WHERE {mine}")
    [(north, north_clicks, ec)] = sql(f"""
        SELECT count(*), sum(click::int), sum((ARRAY[1, 0.6, 0.4]::float8[])[position])
        FROM exploration.impressions WHERE {mine} AND position <= 3""")
    expected = {
        "rpm": 1000 * revenue / searches,
        "ppc": revenue / clicks,
        "ctr": north_clicks / ec,
        "cy": clicks / searches,
        "nfp": north / searches,
    }
    arm = reports.latest("plain")["arms"]["explore"]
    assert {key: arm["metrics"][key]["value"] for key in expected} == pytest.approx(expected)
    assert (arm["searches"], coins / searches) == (searches, pytest.approx(0.2, abs=0.02))


def test_the_special_log_covers_coin_searches_in_every_arm_or_else_all(plain):
    query = "SELECT DISTINCT arm, coin FROM exploration.candidates WHERE experiment = 'plain' ORDER BY 1"
    assert sql(query) == [("control", True), ("explore", True)]
    run(small("everything", days=1, special_log="all"))
    counted = sql("""
        SELECT arm, ad_id, count(*), sum((fate = 'shown')::int), sum((fate = 'filtered')::int)
        FROM exploration.candidates WHERE experiment = 'everything' GROUP BY 1, 2""")
    totals = sql(
        "SELECT arm, ad_id, matches, shown, filtered FROM exploration.ad_days "
        "WHERE experiment = 'plain' AND day = 1"
    )
    assert sorted(counted) == sorted(totals)


def test_each_day_is_a_run_and_the_next_day_serves_its_version(plain):
    with store.client() as client:
        runs = {
            r.info.run_name: r
            for r in client.search_runs([client.get_experiment_by_name("plain").experiment_id])
        }
        curve = client.get_metric_history(runs["explore all days"].info.run_id, "log_loss")
        day = runs["explore day 01 lightgbm"]
        plots = [file.path for file in client.list_artifacts(day.info.run_id, "plots")]
    assert len(runs) == 2 * 4
    assert [point.step for point in curve] == [0, 1, 2]
    assert {"arm": "explore", "day": "1", "learner": "lightgbm"}.items() <= day.data.tags.items()
    assert {
        "log_loss",
        "auc_cold",
        "calibration_warm",
        "champion_log_loss",
        "rpm",
        "nfp",
    } <= day.data.metrics.keys()
    assert len(plots) == 3
    assert len(day.inputs.dataset_inputs) == 2
    assert alias("plain~explore") == champions("plain", 2)["explore"]
    assert served_by("plain", 1, 1)
    assert not served_by("plain", 1, 2)


def test_shards_extension_and_rival_runs_give_the_same_rows(plain):
    run(small("rivals", days=1, shards=3))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run, [small("rivals", shards=3)] * 2))
    assert fingerprint("rivals") == fingerprint("plain")
    assert reports.latest("rivals")["arms"] == reports.latest("plain")["arms"]
    assert champions("rivals", 2) == champions("plain", 2)


def test_steps_run_in_order_and_once(plain):
    before = fingerprint("plain")
    for step in (steps.replay, steps.log, steps.retrain, steps.report):
        assert "already done" in step("plain", 1)
    assert fingerprint("plain") == before
    experiments.start(small("ordered"))
    with pytest.raises(UserError, match="yet to finish day 1"):
        steps.replay("ordered", 2)
    with pytest.raises(UserError, match="needs its log step"):
        steps.retrain("ordered", 1)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 2}, "seed was 1, and is now 2"),
        ({"days": 1}, "days was 2, and is now 1"),
        ({"arms": ARMS | {"explore": {"policy": "ucb"}}}, "arms.explore.epsilon was 0.2, and is now 0.05"),
        ({"arms": ARMS | {"third": {}}}, "arms.third.policy was not set"),
    ],
)
def test_a_changed_spec_is_refused_by_name(plain, change, named):
    with pytest.raises(UserError, match=named):
        experiments.start(small("plain", **change))
    assert experiments.start(plain.spec) == experiments.start(small("plain")) == plain


def test_a_market_table_is_kept_and_an_edit_is_noticed(tmp_path):
    rows = [["<q>", 1, f"ad'{i}", "v", 1, 0.1, 1, 0] for i in range(3)]
    spec = small("table", traffic={"source": write_market(tmp_path / "m.csv", rows)})
    experiments.start(spec)
    write_market(tmp_path / "m.csv", rows[1:])
    with pytest.raises(UserError, match=r"m\.csv has been edited"):
        experiments.start(spec)
    (tmp_path / "m.csv").unlink()
    run(spec)
    assert sql("SELECT DISTINCT query FROM exploration.impressions WHERE experiment = 'table'") == [("<q>",)]


@pytest.mark.parametrize("first_day", [0, 99])
def test_a_market_with_no_clicks_or_no_ads_yet_still_runs_and_the_report_says_so(tmp_path, first_day):
    source = write_market(tmp_path / "m.csv", [["q", 1, "a", "v", 1, 0, 1, first_day]])
    name = run(small(f"barren-{first_day}", traffic={"source": source})).name
    assert champions(name, 2) == {"control": 1, "explore": 1}
    assert any("the day had no" in note for note in reports.latest(name)["notes"])


def test_a_failed_start_leaves_nothing(tmp_path):
    (tmp_path / "bad.toml").write_text('learner = "lightgbm"\nparameters.num_leaves = -1')
    tables = sql("SELECT count(*) FROM pg_tables")
    with pytest.raises(UserError, match="cannot be trained"):
        experiments.start(small("unborn", model=str(tmp_path / "bad.toml")))
    assert "unborn" not in [each.name for each in experiments.listed()]
    assert sql("SELECT count(*) FROM pg_tables") == tables


def test_delete_removes_everything_of_its_own_and_frees_the_name(plain):
    with store.client() as client:
        theirs = client.create_experiment("doomed", store.artifact_location("theirs"))
        doomed = run(small("doomed", days=1, learning="shared"))
        assert len(client.search_registered_models("name LIKE 'doomed%'")) == 1
        experiments.delete("doomed")
        assert not client.search_registered_models("name LIKE 'doomed%'")
        assert client.get_experiment(theirs).lifecycle_stage == "active"
    assert sql(
        "SELECT count(*) FROM pg_tables WHERE tablename LIKE :like", like=f"%\\_e{doomed.id}\\_d%"
    ) == [(0,)]
    assert sql("SELECT count(*) FROM ads WHERE experiment_id = :id", id=doomed.id) == [(0,)]
    assert experiments.start(small("doomed", seed=5)).day == 0
    assert fingerprint("plain")["searches"][0][0] == 12_000


def test_rejecting_and_rolling_back(tmp_path, cli):
    (tmp_path / "m.toml").write_text(
        'learner = "logistic"\n[gate]\nlog_loss = 9\ncold_log_loss = 9\ncalibration = 9\ncold_calibration = 9'
    )
    spec = small("overruled", days=1, approve=True, model=str(tmp_path / "m.toml"))
    experiments.start(spec)
    for step in (steps.replay, steps.log, steps.retrain):
        step("overruled", 1)
    assert (champions("overruled", 1)["explore"], alias("overruled~explore")) == (2, 1)
    overruling.reject("overruled", 1)
    run(spec.changed(days=2))
    assert champions("overruled", 1) == {"control": 1, "explore": 1}
    assert any("a person rejected" in note for note in reports.latest("overruled")["notes"])
    assert alias("overruled~explore") == 3

    cli("rollback", "overruled", "--arm", "explore")
    assert (champions("overruled", 2), alias("overruled~explore")) == ({"control": 3, "explore": 1}, 1)
    assert "has no version 9" in cli("rollback", "overruled", "--to", 9, code=2).stderr
