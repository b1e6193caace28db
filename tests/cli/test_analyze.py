import json

import numpy as np
import pytest

HEADER = "search_id,time,user_id,query,arm,ad_id,bid,pctr,position,click,price\n"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Two days before the test, with no arms, then two days of it. Users keep their click habits."""
    rng, rows = np.random.default_rng(9), []
    for user, habit in enumerate(rng.beta(0.5, 1, 400)):
        for search in range(12):
            day, click = 1 + search // 3, int(rng.random() < habit)
            arm = "" if day < 3 else ("old", "new")[user % 2]
            rows.append(f"s{user}-{search},2026-05-0{day} 12:00,u{user},q,{arm},a,1,0.1,2,{click},0.5\n")
    path = tmp_path_factory.mktemp("analyze") / "log.csv"
    path.write_text(HEADER + "".join(rows))
    return path


def analyzed(cli, *arguments):
    return json.loads(cli("analyze", *arguments, "--json").stdout)


def test_reproduces_the_reference_figures(cli, data, tmp_path):
    files = "--html", tmp_path / "page.html", "--csv", tmp_path / "results.csv"
    report = analyzed(cli, data / "bucket_log/log.csv.gz", "--control", "control", *files)
    control, boost = report["arms"]["control"], report["arms"]["boost"]
    for metric, expected in json.loads((data / "bucket_log/expected.json").read_text()).items():
        found = boost["metrics"][metric]
        values = control["metrics"][metric]["value"], found["value"], found["lift"], found["se"]
        assert values == pytest.approx(
            [expected[key] for key in ("control", "boost", "lift", "se")], rel=1e-9
        )
    assert (report["evidence"], report["days"], boost["verdict"]) == ("observed", 7, "continue")
    assert (control["searches"] + boost["searches"], control["users"] + boost["users"]) == (25_843, 6000)
    assert "+2.13%" in (tmp_path / "page.html").read_text()
    assert "boost,overall,,rpm" in (tmp_path / "results.csv").read_text()


def test_days_before_the_start_are_the_pre_period(cli, log, tmp_path):
    spec = tmp_path / "spec.toml"
    spec.write_text('name = "x"\ncontrol = "old"\nreport.cuped = false\n[arms.old]\n[arms.new]\n')
    adjusted, plain = analyzed(cli, log, "--control", "old"), analyzed(cli, log, "--spec", spec)
    assert (adjusted["days"], adjusted["cuped"], plain["cuped"]) == (2, True, False)
    assert adjusted["arms"]["new"]["searches"] == 1200
    assert adjusted["arms"]["new"]["metrics"]["cy"]["se"] < 0.8 * plain["arms"]["new"]["metrics"]["cy"]["se"]
    assert analyzed(cli, log, "--control", "old", "--start", "2026-05-04")["arms"]["new"]["searches"] == 600


def test_the_page_layout_and_planned_shares_are_used(cli, log):
    options = "--position-weights", "1,0.25", "--north-slots", 2, "--shares", "old=1,new=1,lost=1"
    new = analyzed(cli, log, "--control", "old", *options)["arms"]["new"]
    assert new["metrics"]["ctr"]["value"] == pytest.approx(4 * new["metrics"]["cy"]["value"])
    assert new["verdict"] == "invalid"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "No arm is named 'control'"),
        (["--shares", "old=1,new=-1"], "--shares should"),
        (["--shares", "old=1,nwe=1"], "'new' with no planned share"),
        (["--position-weights", "1,x,3"], "position_weights"),
        (["--start", "2027-01-01"], "The log ends on 2026-05-04"),
    ],
)
def test_mistakes_are_named(cli, log, options, message):
    assert message in cli("analyze", log, *options, code=2).stderr


def test_the_log_is_never_overwritten(cli, log):
    assert "the log itself" in cli("analyze", log, "--control", "old", "--csv", log, code=2).stderr
