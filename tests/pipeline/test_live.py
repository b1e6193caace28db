import json
import runpy
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest

from exploration.config.spec import Spec
from exploration.errors import NotYet, UserError
from exploration.pipeline import experiments, logs, overruling, reports, steps
from exploration.pipeline.analyze import BucketTest, analyze
from exploration.pipeline.exporting import export
from exploration.pipeline.own_log import export_log
from exploration.pipeline.recordings import check_auction
from exploration.pipeline.whatif import Question, ask
from tests.markets import fingerprint, sql

EXAMPLES = Path(__file__).parents[2] / "examples"
DATES = ["2026-03-01", "2026-03-02", "2026-03-03"]


def watching(name, folder, **changes):
    folder.mkdir(exist_ok=True)
    traffic = {"watch": str(folder), "settle_seconds": 0}
    return Spec.read(EXAMPLES / "live.toml").changed(name=name, traffic=traffic, model="logistic", **changes)


def run(spec):
    with suppress(NotYet):
        list(steps.run(experiments.start(spec)))
    return experiments.get(spec.name)


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def outcome(name, folder):
    """All that follows from the rows: the report, each ad's totals, and what is served next."""
    report = reports.finished(name)
    export(name, folder / name)
    scores = pd.read_parquet(folder / name / "shared.pairs.parquet").fillna("").to_numpy().tolist()
    decisions = [(each["day"], each["decision"], each["reason"]) for each in report["models"]]
    return report["days"], report["cuped"], report["arms"], fingerprint(name)["ad_days"], decisions, scores


@pytest.fixture(scope="module")
def drop(tmp_path_factory):
    """The example's three days: export, serve, drop the log, run."""
    folder = tmp_path_factory.mktemp("live")
    spec = watching("served", folder / "drop")
    for day, when in enumerate(DATES):
        assert run(spec).day == day
        export("served", folder / "export")
        with pytest.MonkeyPatch.context() as patch:
            arguments = [folder / "export", folder / "drop", when, "--searches", 1500]
            patch.setattr(sys, "argv", ["ad_server.py", *map(str, arguments)])
            runpy.run_path(str(EXAMPLES / "ad_server.py"), run_name="__main__")
    run(spec)
    return folder / "drop"


def test_the_examples_log_runs_through_live_mode_for_three_days(drop):
    report, spec = reports.finished("served"), experiments.get("served").spec
    assert (report["evidence"], report["days"], report["learning"], spec.daily) == (
        "observed",
        3,
        "shared",
        True,
    )
    for arm, expected in analyze(drop, BucketTest.of(spec))["arms"].items():
        assert report["arms"][arm]["metrics"] == expected["metrics"]
    assert sql("SELECT count(*) FROM exploration.searches WHERE experiment = 'served'") == [(4500,)]
    assert report["models"][-1]["challenger"]
    assert read(drop / f"{DATES[2]}.csv")["n"].replace("", "0").astype(float).max() > 10


def test_the_examples_log_agrees_with_the_auction_and_supports_what_if(drop, tmp_path):
    auction = experiments.get("served").spec.auction
    export_log("served", tmp_path / "log.parquet")
    agreement = check_auction(tmp_path / "log.parquet", auction)
    assert (agreement["pages"], agreement["prices"]) == (1, 1)
    assert ask(drop, Question(sampling="bid"), auction)["largest_weight"] == pytest.approx(1)
    assert ask(drop, Question(epsilon=0.4), auction)["metrics"]["boosted"]["dr"]["lift"][
        "value"
    ] == pytest.approx(1)


def test_late_rows_restate_their_day_and_give_a_clean_runs_result(drop, tmp_path):
    spec, folder = watching("late", tmp_path / "drop"), tmp_path / "drop"
    first = read(drop / f"{DATES[0]}.csv")
    late = first["query"] == "query 7"
    first[~late].assign(click="0").to_csv(folder / "1.csv", index=False)
    shutil.copy(drop / f"{DATES[1]}.csv", folder)
    assert run(spec).day == 2
    first[late | (first["click"] == "1")].to_csv(folder / "1-late.csv", index=False)
    # As Airflow calls it: for the next day, which has not arrived.
    with pytest.raises(NotYet, match=r"day 3 \(2026-03-03\)"):
        steps.replay("late", 3)
    assert reports.finished("late")["days"] == 2
    shutil.copy(drop / f"{DATES[2]}.csv", folder)
    run(spec)
    assert outcome("late", tmp_path) == outcome("served", tmp_path)
    assert logs.get("late~live").duplicates == ((first["click"] == "1") & ~late).sum()


def test_a_rollback_outlasts_the_restating_of_its_day(drop, tmp_path):
    spec, folder = watching("withdrawn", tmp_path / "drop"), tmp_path / "drop"
    first = read(drop / f"{DATES[0]}.csv")
    first.assign(click="0").to_csv(folder / "1.csv", index=False)
    for when in DATES[1:]:
        shutil.copy(drop / f"{when}.csv", folder)
    run(spec)
    overruling.roll_back("withdrawn", version=1)
    before = reports.finished("withdrawn")["models"][-1]
    first.to_csv(folder / "1-late.csv", index=False)
    run(spec)
    after = reports.finished("withdrawn")["models"][-1]
    assert after["run_id"] != before["run_id"]
    assert (after["day"], after["decision"]) == (3, "rolled back")
    assert export("withdrawn", tmp_path / "export")["arms"]["explore"]["model"].endswith("/1")


def test_a_pre_period_that_arrives_late_redoes_the_warm_up(drop, tmp_path):
    folder = tmp_path / "drop"
    spec = watching("preceded", folder, days=1)
    shutil.copy(drop / f"{DATES[2]}.csv", folder)
    assert not reports.finished(run(spec).name)["cuped"]
    for when, arm in zip(DATES, ["", "control"], strict=False):
        read(drop / f"{when}.csv").assign(arm=arm).to_csv(folder / f"{when}.csv", index=False)
    assert reports.finished(run(spec).name)["cuped"]
    run(watching("clean", folder, days=1))
    assert outcome("preceded", tmp_path) == outcome("clean", tmp_path)
    experiments.delete("clean")
    assert not logs.exists("clean~live")


def test_run_waits_for_a_missing_day_and_reports_what_the_log_lacks(drop, tmp_path, cli):
    (tmp_path / "drop").mkdir()
    text = (EXAMPLES / "live.toml").read_text().replace('name = "live"', 'name = "gap"\nmodel = "logistic"')
    (tmp_path / "live.toml").write_text(text + '[traffic.reading]\ncolumns.click = "hit"')
    for when in DATES[::2]:
        rows = read(drop / f"{when}.csv").drop(columns="price").rename(columns={"click": "hit"})
        rows.replace({"position": {"5": "7"}}).to_csv(tmp_path / f"drop/{when}.csv", index=False)
    report = json.loads(cli("run", tmp_path / "live.toml", "--json").stdout)
    assert (report["days"], report["waiting"][:30]) == (1, "Waiting for day 2 (2026-03-02)")
    assert "no prices" in report["arms"]["explore"]["metrics"]["rpm"]["reason"]
    (tmp_path / "drop/_2026-03-02.done").touch()
    list(steps.run(experiments.get("gap")))
    assert [day["searches"] > 0 for day in reports.finished("gap")["arms"]["control"]["by_day"]] == [
        True,
        False,
        True,
    ]


def test_a_log_with_other_arms_is_refused_and_leaves_nothing(drop, tmp_path):
    spec = watching("misnamed", tmp_path, arms={"control": {}, "boost": {"policy": "ucb"}})
    shutil.copy(drop / f"{DATES[0]}.csv", tmp_path)
    with pytest.raises(UserError, match="arm 'explore' that the spec lacks"):
        experiments.start(spec)
    assert not logs.exists("misnamed~live")
