import json

import numpy as np
import pandas as pd
import pytest

from exploration.config.auction import Auction
from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.importers.options import ReadOptions
from exploration.pipeline import experiments, logs, reports, steps
from exploration.pipeline.analyze import BucketTest, analyze
from exploration.pipeline.connection import connect
from exploration.pipeline.importing import import_log
from exploration.pipeline.memory import rerun
from exploration.pipeline.own_log import export_log
from exploration.pipeline.power import days_needed
from exploration.pipeline.recordings import check_auction
from exploration.pipeline.sources import open_source
from exploration.pipeline.whatif import Question, ask
from exploration.storage import days
from tests.log_files import LOG, saved
from tests.markets import ARMS, ordered, small, sql, write_market

AUCTION = {"reserve": 0.012, "position_weights": [1, 0.6, 0.4, 0.15, 0.1]}


def run(spec):
    list(steps.run(experiments.start(spec)))
    return experiments.get(spec.name)


def replay_of(name="again", traffic=None, **changes):
    traffic = {"source": "origin-log"} | (traffic or {})
    return Spec.parse(
        {"name": name, "model": "logistic", "traffic": traffic, "auction": AUCTION, "arms": ARMS} | changes
    )


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """Four days with budgets and a north reserve that moves, exported and imported again."""
    arms = ARMS | {"explore": ARMS["explore"] | {"hold_nfp": True}}
    traffic = {"source": "budget", "searches_per_day": 2500, "warmup_days": 2}
    settings = {"special_log": "all", "model": "logistic", "auction": AUCTION, "report": {"cuped": False}}
    experiment = run(small("origin", traffic, days=4, arms=arms, **settings))
    path = tmp_path_factory.mktemp("origin") / "log.parquet"
    export_log("origin", path)
    import_log([path], "origin-log")
    return experiment


@pytest.mark.parametrize("file", [None, "log.csv.gz"])
def test_an_exported_experiment_gives_the_same_metrics_pages_and_prices(origin, tmp_path, file):
    source = tmp_path / file if file else "origin-log"
    if file:
        export_log("origin", source)
    ours, theirs = reports.finished("origin")["arms"], analyze(source, BucketTest.of(origin.spec))["arms"]
    for arm in ARMS:
        assert (theirs[arm]["searches"], theirs[arm]["users"]) == (ours[arm]["searches"], ours[arm]["users"])
        for key in ours[arm]["metrics"].keys() - {"cold_days"}:
            for part in ("value", "lift"):
                assert theirs[arm]["metrics"][key][part] == ours[arm]["metrics"][key][part]
    agreement = check_auction(source, origin.spec.auction)
    assert (agreement["pages"], agreement["prices"], agreement["first_difference"]) == (1, 1, None)
    assert agreement["searches"] > 5000
    assert sql("SELECT sum(out_of_budget) > 0 FROM exploration.ad_days WHERE experiment = 'origin'") == [
        (True,)
    ]
    assert sql(
        "SELECT count(DISTINCT north_reserve) > 1 FROM exploration.log_rows WHERE log = 'origin-log'"
    ) == [(True,)]


def test_wrong_auction_settings_show_in_the_agreement(origin, cli):
    assert check_auction("origin-log", Auction(aqf=0.03, reserve=0.012))["pages"] < 0.9
    found = json.loads(cli("agreement", "origin-log", "--json").stdout)
    assert found["prices"] < 1
    assert found["lowest_shown"]["reserve"] == pytest.approx(0.012, rel=0.02)


def test_the_logs_own_searches_are_replayed_after_its_real_history(origin):
    again = run(replay_of(days=1, shards=2))
    assert (again.evidence, again.spec.traffic.warmup_days) == ("fitted", 2)
    again = run(replay_of(shards=2))
    assert again.day == 2
    by_day = """
        SELECT day + :shift, ad_id, sum({}) FROM exploration.ad_days
        WHERE experiment = :name AND day + :shift BETWEEN 1 AND :last
        GROUP BY 1, 2 HAVING sum(matches - out_of_budget) > 0 ORDER BY 1, 2"""
    for column, last in (("matches - out_of_budget", 4), ("clicks", 2)):
        query = by_day.format(column)
        assert sql(query, name="again", shift=2, last=last) == sql(query, name="origin", shift=0, last=last)
    with connect().transaction() as connection:
        for day, totals in rerun(replay_of()):
            assert ordered(
                {name: days.read_totals(connection, again.id, day, name) for name in totals}
            ) == ordered(totals)
    report = reports.finished("again")
    assert report["agreement"]["pages"] == 1
    assert any("logged page on 100% of" in note for note in report["notes"])
    [(ad_load,)] = sql("""
        SELECT count(position)::float / count(DISTINCT search_id) FROM exploration.log_rows
        WHERE log = 'origin-log'
            AND date > (SELECT max(date) - 2 FROM exploration.log_days WHERE log = 'origin-log')""")
    assert report["logged"]["ad_load"] == pytest.approx(ad_load)
    gap = report["arms"]["control"]["metrics"]["ad_load"]["value"] / ad_load - 1
    assert any(f"Ad load {gap:+.0%}" in note for note in report["notes"])
    assert any("Clicks are simulated" in each for each in report["assumptions"])
    with pytest.raises(UserError, match=r"3 days were asked for, but .* has 2 to replay"):
        experiments.start(replay_of(days=3, shards=2))


def test_a_plan_from_a_log_is_labelled_fitted(origin):
    assert days_needed(replay_of(), 0.02, 0.8, pilot_days=2)["evidence"] == "fitted"


def test_pessimism_lowers_the_ads_that_were_never_shown_and_spares_the_known(origin):
    hopeful, wary = (open_source(replay_of(traffic={"pessimism": each})).traffic() for each in (0, 0.5))
    shown = dict(
        sql(
            "SELECT ad_id, sum(clicks) FROM exploration.log_rows "
            "WHERE log = 'origin-log' AND position > 0 GROUP BY 1"
        )
    )
    clicks = np.array([shown.get(ad, -1) for ad in hopeful.catalog.ads.to_pylist()])[hopeful.catalog.pair_ad]
    assert (wary.true_ctr / hopeful.true_ctr)[clicks < 0] == pytest.approx(0.5)
    assert np.median((wary.true_ctr / hopeful.true_ctr)[clicks >= 20]) > 0.8
    other = open_source(replay_of(seed=2, traffic={"pessimism": 0})).traffic()
    spread = np.abs(np.log(other.true_ctr / hopeful.true_ctr))
    assert spread[clicks < 0].mean() > 1.2 * spread[clicks >= 10].mean()


@pytest.mark.parametrize(("ignored", "least"), [((), 0.8), (("pctr", "boosted_pctr"), 0.6)])
def test_by_default_unshown_ads_are_not_taken_to_be_as_good_as_shown_ones(origin, tmp_path, ignored, least):
    export_log("origin", tmp_path / "log.parquet")
    import_log([tmp_path / "log.parquet"], "judged", ReadOptions(ignore=ignored), anew=True)
    traffic = open_source(replay_of(traffic={"source": "judged"})).traffic()
    fitted = (
        pd.Series(traffic.true_ctr)
        .groupby(traffic.catalog.ads.take(traffic.catalog.pair_ad).to_pylist())
        .mean()
    )
    true = open_source(origin.spec).table.to_pandas().groupby("ad_id")["true_ctr"].mean()
    unshown = (
        pd.read_parquet(tmp_path / "log.parquet").groupby("ad_id")["position"].count().loc[lambda n: n == 0]
    )
    assert least < fitted[unshown.index].mean() / true[unshown.index].mean() < 1.2


def test_a_market_is_fitted_on_request_or_when_the_log_is_too_short(origin, tmp_path):
    assert "competitors were added" in " ".join(
        open_source(replay_of(traffic={"recorded": False})).assumptions
    )
    with pytest.raises(UserError, match="leaves none of the 4 days"):
        open_source(replay_of(traffic={"warmup_days": 4}))
    import_log([saved(tmp_path, LOG)], "two-days")
    assert "it has 2 day(s)" in open_source(replay_of(traffic={"source": "two-days"})).assumptions[-1]
    with pytest.raises(UserError, match="cannot be replayed: it has 2 day"):
        open_source(replay_of(traffic={"source": "two-days", "recorded": True}))
    logs.delete("two-days")


def test_whatif_reads_an_experiments_log(origin, cli):
    answer = json.loads(
        cli("whatif", "origin-log", "--epsilon", 0.4, "--sampling", "uniform", "--json").stdout
    )
    assert (answer["arm"], answer["logged_epsilon"], answer["r_max"]) == ("explore", 0.2, 2)
    explore = reports.finished("origin")["arms"]["explore"]["metrics"]
    assert {key: entry["logged"] for key, entry in answer["metrics"].items()} == pytest.approx(
        {key: explore[key]["value"] for key in answer["metrics"]}, rel=1e-5
    )
    assert "leave out learning" in cli("whatif", "origin-log", "--epsilon", 0).stdout
    assert "no support" in cli("whatif", "origin-log", "--epsilon", 0.1, "--arm", "control", code=2).stderr


def test_a_log_with_unshown_ads_only_where_the_coin_came_up_is_not_taken_for_whole(origin, tmp_path):
    export_log("origin", tmp_path / "all.parquet")
    rows = pd.read_parquet(tmp_path / "all.parquet")
    unlogged = ~rows["coin"] & rows["position"].isna()
    rows.loc[unlogged, "ad_id"] = None
    rows[~unlogged | ~rows.groupby("search_id")["position"].transform("any")].to_parquet(
        tmp_path / "log.parquet"
    )
    import_log([tmp_path / "log.parquet"], "special")
    assert "no unshown ads of all" in open_source(replay_of(traffic={"source": "special"})).assumptions[-1]
    rpm = ask("special", Question(epsilon=1), origin.spec.auction)["metrics"]["rpm"]
    assert rpm["dr"]["value"] == pytest.approx(rpm["snips"]["value"], rel=0.02)


def test_text_stays_text_through_an_export(tmp_path, cli):
    queries = ["=1+1", "-x", '@a,"b"', "<script>x</script>", "'; --", "NA", "007", "two\nlines"]
    rows = [[query, 1, f"+{query}", "null", 1, 0.1, 1, 0] for query in queries]
    traffic = {"source": write_market(tmp_path / "m.csv", rows), "searches_per_day": 300}
    run(small("texts", traffic, days=1, model="logistic"))
    assert 'special_log = "all"' in cli("export", "texts", "--log", tmp_path / "log.csv").stdout
    cells = pd.read_csv(tmp_path / "log.csv", dtype=str, keep_default_na=False)[["query", "ad_id"]]
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells.to_numpy().ravel())
    with logs.opened(tmp_path / "log.csv") as log:
        found = log.space.all("SELECT DISTINCT query, ad_id, advertiser_id FROM rows WHERE ad_id IS NOT NULL")
    assert set(found) == {(query, f"+{query}", "null") for query in queries}
