import shutil
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest

from exploration.errors import UserError
from exploration.pipeline import experiments, steps
from exploration.pipeline.exporting import export
from exploration.serving.exported import Export
from exploration.tracking import store
from tests.markets import ARMS, small, sql


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Exported after day 1, and then day 2 is replayed."""
    arms = ARMS | {"explore": ARMS["explore"] | {"hold_nfp": True}, "informed": {"policy": "thompson"}}
    spec = small(
        "handed", {"source": "budget", "searches_per_day": 3000}, days=2, arms=arms, model="logistic"
    )
    experiments.start(spec)
    for step in steps.STEPS:
        getattr(steps, step)("handed", 1)
    folder = tmp_path_factory.mktemp("export")
    export("handed", folder)
    list(steps.run(experiments.get("handed")))
    return folder


def test_a_server_gets_what_replay_serves_the_next_day_with(folder):
    arm = Export.load(folder).arms["explore"]
    logged = sql("""
        SELECT query, device, array_agg(ad_id), array_agg(pctr), array_agg(n) FROM exploration.candidates
        WHERE experiment = 'handed' AND day = 2 AND arm = 'explore' GROUP BY search, 1, 2""")
    assert len(logged) > 100
    for query, device, ads, pctrs, n in logged:
        inputs = arm.inputs(query, ads, device)
        assert inputs["pctrs"] == pytest.approx(pctrs, rel=1e-5)
        assert inputs["impressions"] == pytest.approx(n, rel=1e-5)
    assert arm.policy == experiments.get("handed").spec.policies["explore"]
    assert arm.auction.north_reserve > arm.auction.reserve
    held_back = """
        SELECT ad_id FROM exploration.ad_days
        WHERE experiment = 'handed' AND day = 2 AND arm = 'explore' AND out_of_budget > matches / 2"""
    assert arm.admitted([ad for (ad,) in sql(held_back)], np.random.default_rng(0)).mean() < 0.6


def test_unseen_ads_and_queries_get_the_registered_models_pctr(folder):
    arm = Export.load(folder).arms["explore"]
    [known] = sql(
        "SELECT query, ad_id, advertiser_id FROM exploration.clicks "
        "WHERE experiment = 'handed' AND day = 1 LIMIT 1"
    )
    rows = [known, ("new", *known[1:]), (known[0], "new", "new"), ("new", "new", "new")]
    mlflow.set_tracking_uri(store.tracking_uri())
    model = mlflow.pyfunc.load_model(arm.model)
    expected = model.predict(pd.DataFrame(rows, columns=["query", "ad_id", "advertiser_id"]))
    assert [arm.inputs(query, [ad])["pctrs"][0] for query, ad, _ in rows] == pytest.approx(expected, rel=1e-5)
    assert arm.inputs("new", ["new"])["impressions"] == [0]


def test_serving_from_an_export_imports_nothing_heavy(folder):
    program = f"""
import sys
from exploration import serve
from exploration.serving.exported import Export
for arm in Export.load({str(folder)!r}).arms.values():
    for ads in (["a"], []):
        inputs = arm.inputs("q", ads)
        arm.logged([1.0] * len(ads), inputs, serve([1.0] * len(ads), **inputs))
print(*sorted({{"airflow", "mlflow", "pandas"}} & sys.modules.keys()))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr


def test_files_of_two_exports_are_never_mixed(folder, tmp_path):
    export("handed", tmp_path)
    shutil.copy(folder / "explore.ads.parquet", tmp_path)
    with pytest.raises(UserError, match="from another export"):
        Export.load(tmp_path)
