import csv
import io
import shutil

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import sync_playwright

from exploration.errors import UserError
from exploration.records import MICROS, Catalog
from exploration.report import files, html, terminal, wording
from tests.totals import arms, day, reported, traffic

SCRIPT = "</script><script>window.hacked=1</script>"
LINK = "<a href='https://example.org'>x</a>"
NAMES = ["control", SCRIPT, LINK, "=1+1", "[bold]\x1b[2J", "'; --"]


@pytest.fixture(scope="module")
def report():
    rng, arm = np.random.default_rng(8), arms(*[400] * 6)
    names, none = pa.array([SCRIPT, "=cmd"]), np.zeros(2, int)
    ads = {"arm": np.arange(6), "matches": 9000, "matched_pctr": 90 * MICROS, "impressions": 900}
    ads |= {"ec": 300 * MICROS, "clicks": 60, "predicted": 55 * MICROS, "boosted": [0, 9, 9, 9, 9, 9]}
    days = [day(traffic(rng, arm, device=(np.arange(2400) == 500) * 1), ads=ads) for _ in range(3)]
    return reported(*days, shares=dict.fromkeys(NAMES, 1), catalog=Catalog(*[names] * 4, none, none, none))


@pytest.fixture
def bare():
    """Only the keys that every report has."""
    metrics = {"rpm": {"value": 51.2, "lift": 0.011, "se": 0.003, "low": 0.002, "high": 0.02}}
    arm = {"searches": 7000311, "users": 250120, "verdict": "ship", "cold_fraction": [1.0, 0.98]}
    both = dict.fromkeys(("control", "explore"), arm | {"metrics": metrics})
    return {"evidence": "simulated", "control": "control", "days": 1, "srm_p": 0.41, "arms": both}


def test_the_table_needs_only_the_common_keys(bare, capsys):
    terminal.show(bare)
    printed = capsys.readouterr().out
    for expected in "simulated", "SHIP", "51.20", "+1.10%", "+0.20% to +2.00%", "7,000,311", "0.980":
        assert expected in printed


def test_the_table_shows_the_curve_that_days_cold_is_worked_out_from(bare, capsys):
    bare["arms"]["explore"]["own_cold_fraction"] = [1.0, 0.993]
    terminal.show(bare)
    assert "0.993" in capsys.readouterr().out


def test_the_page_and_the_csv_need_no_more(bare):
    assert "+0.20% to +2.00%" in html.render(bare)
    assert "explore,overall,,rpm,7000311,250120,51.2,0.011" in files.as_csv(bare)


def test_names_stay_text_in_the_terminal(report, capsys):
    terminal.show(report)
    printed = capsys.readouterr().out
    assert "[bold]" in printed
    assert "\x1b" not in printed


def test_names_stay_text_in_a_spreadsheet(report):
    rows = list(csv.DictReader(io.StringIO(files.as_csv(report))))
    assert "'=1+1" in {row["arm"] for row in rows}
    assert "'=cmd" in {row["device"] for row in rows}
    assert any(row["lift"].startswith("-") for row in rows)
    assert {row["day"] for row in rows if row["scope"] == "day"} == {"1", "2", "3"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_draws_six_arms_offline_and_names_stay_text(report, tmp_path):
    path, requests, errors = files.write(tmp_path / "page.html", html.render(report)), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        assert page.locator(".chart:has(.main-svg)").count() == page.locator("figure").count() == 11
        assert page.locator(".verdict").count() == 5
        assert page.evaluate("window.hacked") is None
        assert page.locator("main a").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
        assert SCRIPT in page.inner_text("#discoveries")
        assert "Not enough data" in page.inner_text("#devices")
    assert (requests, errors) == ([path.as_uri()], [])


@pytest.mark.parametrize("shares", [{"control": 1}, {"control": 1, "explore": 1}])
def test_a_report_of_nothing_still_renders(shares, capsys):
    empty = reported(day(), shares=shares)
    terminal.show(empty)
    assert "n/a" in capsys.readouterr().out
    assert "No ad was cold" in html.render(empty)


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    for path in tmp_path / "missing" / "page.html", tmp_path:
        with pytest.raises(UserError, match="Cannot write"):
            files.write(path, "text")
    assert not list(tmp_path.iterdir())


def test_says_when_the_previous_model_stayed():
    models = [
        {"day": 1, "arm": "explore", "decision": "promoted", "reason": "Better."},
        {"day": 2, "arm": "control", "decision": "skipped", "reason": "The day had no clicks."},
        {"day": 2, "arm": "explore", "decision": "skipped", "reason": "The day had no clicks."},
    ]
    assert wording.kept_models(models) == [
        "The previous model stayed after day 2 (control, explore): The day had no clicks."
    ]
