import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from exploration.analysis import Study, Tally, report_on
from exploration.config.spec import Spec
from exploration.pipeline import experiments, reports, steps
from exploration.pipeline.connection import connect
from exploration.pipeline.memory import rerun
from exploration.storage import results
from exploration.storage.database import execute


def spec_of(name, **changes):
    traffic = {"searches_per_day": 4000, "ads": 300, "warmup_days": 3}
    arms = {"control": {}, "explore": {"policy": "ucb", "epsilon": 0.5}}
    return Spec.parse(
        {"name": name, "days": 3, "model": "logistic", "traffic": traffic, "arms": arms} | changes
    )


def in_memory(spec):
    return report_on(Tally.of(Study.of(spec), rerun(spec)))


@pytest.fixture(scope="module")
def experiment():
    list(steps.run(experiments.start(spec_of("reported"))))
    yield experiments.get("reported")
    experiments.delete("reported")


def test_the_stored_report_is_the_one_made_in_memory(experiment):
    stored, expected = reports.latest("reported"), in_memory(spec_of("reported"))
    for arm in "control", "explore":
        for key in "metrics", "by_day", "cold_fraction", "funnel", "verdict":
            assert stored["arms"][arm][key] == expected["arms"][arm][key]
    assert {model["day"] for model in stored["models"]} == {0, 1, 2, 3}
    assert stored["spec"]["name"] == "reported"


def test_refolding_the_days_gives_the_same_report(experiment):
    folded = reports.latest("reported")
    with connect().transaction() as connection:
        assert results.load_tally(connection, experiment.id, Study.of(experiment.spec), 2) is None
        assert "explore: continue" in reports.summarise(connection, experiment, 3)
    assert reports.latest("reported") == folded


def test_running_totals_are_dropped_when_a_day_is_logged_again(experiment):
    study = Study.of(experiment.spec)
    with connect().transaction() as connection:
        assert results.load_tally(connection, experiment.id, study, 3).day == 3
        again = "UPDATE steps SET finished_at = now() WHERE experiment_id = :id AND step = 'log' AND day = 1"
        execute(connection, again, id=experiment.id)
        assert results.load_tally(connection, experiment.id, study, 3) is None


def test_the_view_the_json_the_csv_and_the_page_agree(experiment, cli, tmp_path):
    files = "--csv", tmp_path / "out.csv", "--html", tmp_path / "out.html"
    rpm = json.loads(cli("report", "reported", "--json", *files).stdout)["arms"]["explore"]["metrics"]["rpm"]
    with connect().transaction() as connection:
        query = """SELECT scope, day, latest, lift FROM exploration.results
                   WHERE experiment = 'reported' AND arm = 'explore' AND metric = 'rpm' AND device IS NULL"""
        rows = execute(connection, query).all()
    assert len(rows) == 6
    assert [row.lift for row in rows if row.latest and row.scope == "overall"] == [rpm["lift"]]
    exported = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert str(rpm["lift"]) in {row["lift"] for row in exported}
    assert f"{rpm['lift']:+.2%}" in cli("report", "reported").stdout
    assert reports.write_page("reported").read_text() == (tmp_path / "out.html").read_text()


def test_an_unknown_name_is_a_clear_error(experiment, cli):
    assert "reported" in cli("report", "reportd", code=2).stderr


def market(path, old, new, bid, ctr):
    """Each query has good old ads, and new ones whose bids are too low to be shown without a boost."""
    ads = [("old", 1.0, 0.15, 0)] * old + [("new", bid, ctr, 1)] * new
    rows = [
        {"query": f"q{query}", "query_weight": 1, "match_rate": 1.0, "ad_id": f"{query}-{number}"}
        | dict(zip(("advertiser_id", "bid", "true_ctr", "first_day"), ad, strict=True))
        for query in range(60)
        for number, ad in enumerate(ads)
    ]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return str(path)


@pytest.mark.parametrize(
    ("ads", "expected"),
    [((5, 20, 0.5, 0.002), "stop"), ((3, 1, 0.02, 0.15), "ship")],
    ids=["poor ads take the top slots", "good ads fill empty slots"],
)
def test_the_verdict_follows_the_market(tmp_path, ads, expected):
    traffic = {
        "source": market(tmp_path / "market.parquet", *ads),
        "searches_per_day": 200_000,
        "warmup_days": 3,
    }
    arms = {"control": {}, "explore": {"policy": "ucb", "epsilon": 0.5, "alpha": 300, "p_th": 1}}
    arm = in_memory(spec_of("judged", days=7, traffic=traffic, arms=arms))["arms"]["explore"]
    assert arm["verdict"] == expected, arm["reason"]
