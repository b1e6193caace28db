import json

import numpy as np
import pyarrow as pa
import pytest
import tea_tasting as tt
from hypothesis import given
from hypothesis import strategies as st

from exploration.analysis import Tally, report_on
from exploration.analysis.intervals import critical_value
from exploration.analysis.metrics import COLUMNS, METRICS
from exploration.config.report import ReportSettings
from exploration.records import summed
from tests.totals import arms, day, reported, study, traffic


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def explore(report):
    return report["arms"]["explore"]


def excludes_zero(entry):
    return entry["low"] > 0 or entry["high"] < 0


def test_metrics_follow_their_definitions():
    users = {
        "arm": [0, 0, 1, 1],
        "user_key": [1, 2, 3, 4],
        "searches": [4, 6, 5, 15],
        "impressions": [10, 15, 20, 30],
        "north": [5, 15, 10, 20],
        "north_ec": [4e6, 6e6, 5e6, 11e6],
        "north_clicks": [1, 0, 1, 3],
        "clicks": [1, 1, 2, 3],
        "revenue": [0.5e6, 0.3e6, 1e6, 1.5e6],
        "value": [1e6, 1e6, 2e6, 4e6],
        "boosted": [0, 0, 1, 2],
    }
    metrics = explore(reported(day(users)))["metrics"]
    expected = {"rpm": 125, "ppc": 0.5, "ctr": 0.25, "cy": 0.25, "nfp": 1.5, "ecpm": 50, "value": 300}
    assert {key: metrics[key]["value"] for key in expected} == pytest.approx(expected)
    assert (metrics["boosted"]["value"], metrics["ad_load"]["value"]) == (150, 2.5)
    assert metrics["rpm"]["lift"] == pytest.approx(125 / 80 - 1)


@given(st.integers(0, 2**32), st.integers(100, 400), st.integers(100, 400))
def test_agrees_with_tea_tasting(seed, first, second):
    users = traffic(np.random.default_rng(seed), arms(first, second))
    metrics = explore(reported(day(users)))["metrics"]
    for key in "rpm", "ppc", "ctr":
        ratio = tt.RatioOfMeans(METRICS[key].numerator, METRICS[key].denominator)
        table = pa.table({name: values.astype(float) for name, values in users.items()})
        theirs = ratio.analyze(table, 0, 1, "arm")
        assert metrics[key]["lift"] == pytest.approx(theirs.rel_effect_size, abs=1e-9)
        their_se = np.log((1 + theirs.rel_effect_size_ci_upper) / (1 + theirs.rel_effect_size)) / 1.96
        assert metrics[key]["se"] / (1 + metrics[key]["lift"]) == pytest.approx(their_se, rel=0.015)


@given(st.lists(st.lists(st.integers(0, 3), min_size=12, max_size=12), max_size=12), st.booleans())
def test_whatever_is_undefined_is_null_with_a_reason(rows, isolated):
    columns = np.array(rows, int).reshape(-1, 12).T
    users = dict(zip(("user_key", "device", "arm", *COLUMNS), columns, strict=True))
    users |= {"arm": users["arm"] % 2, "searches": users["searches"] + 1}
    report = reported(day(users), day(users), day(), first=0, isolated=isolated)
    json.dumps(report, allow_nan=False)
    for arm in report["arms"].values():
        for part in arm, *arm["by_day"], *arm["by_device"].values():
            for entry in part["metrics"].values():
                if entry["lift"] is None:
                    assert entry["reason"]
                else:
                    assert -1 <= entry["low"] <= entry["lift"] + 1e-12 <= entry["high"] + 2e-12


def test_a_segment_with_one_user_has_not_enough_data(rng):
    arm = arms(200, 200)
    devices = explore(reported(day(traffic(rng, arm, device=np.isin(np.arange(400), [0, 399]) * 1))))[
        "by_device"
    ]
    assert devices["1"]["metrics"]["nfp"]["lift"] is None
    assert "Not enough data" in devices["1"]["metrics"]["nfp"]["reason"]
    assert devices["0"]["metrics"]["nfp"]["se"] > 0


def test_an_arm_with_no_clicks(rng):
    arm = arms(1000, 1000)
    result = explore(reported(day(traffic(rng, arm, rate=np.where(arm, 0, 0.1)))))
    assert (result["metrics"]["cy"]["value"], result["metrics"]["cy"]["lift"]) == (0, -1)
    assert result["metrics"]["ppc"]["value"] is None
    assert "no clicks" in result["metrics"]["ppc"]["reason"]
    assert result["verdict"] == "stop"


def test_a_few_clicks_against_none_prove_nothing(rng):
    users = traffic(rng, arms(100, 100), rate=(np.arange(200) < 2) * 1.0)
    assert explore(reported(day(users)))["metrics"]["cy"]["high"] > 0


def test_every_click_costs_the_same(rng):
    days = [day(traffic(rng, arms(3000, 3000), price=0.1)) for _ in range(3)]
    ppc = explore(reported(*days, first=0))["metrics"]["ppc"]
    assert ppc["value"] == pytest.approx(0.1)
    assert [ppc[key] for key in ("lift", "se", "low", "high")] == [0, 0, 0, 0]


@pytest.mark.parametrize("before", ["missing", "zero", "other users"])
def test_without_a_pre_period_the_result_is_unadjusted(rng, before):
    arm = arms(500, 500)
    today = day(traffic(rng, arm))
    earlier = {
        "missing": day(),
        "zero": day({"arm": arm, "user_key": np.arange(1000), "searches": 1}),
        "other users": day(traffic(rng, arm, user_key=np.arange(5000, 6000))),
    }[before]
    report = reported(earlier, today, first=0)
    assert explore(report)["metrics"] == explore(reported(today, cuped=False))["metrics"]
    assert not report["cuped"]
    assert any("unadjusted" in note for note in report["notes"])


def test_cuped_narrows_the_error_and_stays_honest(rng):
    arm, entries = arms(400, 400), []
    for _ in range(300):
        habit = rng.beta(0.5, 1.5, len(arm))
        days = [day(traffic(rng, arm, habit * (1 + 0.1 * arm * (each > 0)) / 1.1)) for each in (-1, 0, 1)]
        entries.append(explore(reported(*days, first=-1))["metrics"]["cy"])
    lift, raw, se = (np.array([entry[key] for entry in entries]) for key in ("lift", "raw_lift", "se"))
    assert lift.mean() == pytest.approx(0.1, abs=0.015)
    assert lift.std() < 0.85 * raw.std()
    assert se.mean() == pytest.approx(lift.std(), rel=0.12)


def test_the_arm_named_control_is_the_baseline(rng):
    arm = arms(2000, 2000)
    report = reported(day(traffic(rng, arm, np.where(arm, 0.1, 0.2))), shares={"boost": 1, "control": 1})
    assert report["control"] == "control"
    assert report["arms"]["boost"]["metrics"]["cy"]["lift"] == pytest.approx(1, abs=0.25)


def test_a_user_who_searches_on_many_days_is_one_unit(rng):
    days = [day(traffic(rng, arms(300, 300), device=each % 2)) for each in range(5)]
    at_once = day() | {"user_totals": summed("user_totals", [each["user_totals"] for each in days])}
    spread, together = explore(reported(*days)), explore(reported(at_once, first=5))
    assert spread["users"] == 300
    assert spread["metrics"] == together["metrics"]


def test_reading_every_day_keeps_false_positives_under_five_percent(rng):
    arm, runs, sequential, fixed = arms(150, 150), 120, 0, 0
    for _ in range(runs):
        habit, tally, entries = rng.beta(6, 24, len(arm)), Tally(study()), []
        for each in range(1, 15):
            tally.add(each, day(traffic(rng, arm, habit)))
            entries.append(explore(report_on(tally))["metrics"]["cy"])
        sequential += any(map(excludes_zero, entries))
        fixed += any(abs(entry["lift"]) > 1.96 * entry["se"] for entry in entries)
    assert sequential / runs <= 0.05 < fixed / runs


@pytest.mark.parametrize("comparisons", [1, 5])
def test_the_boundary_holds_for_a_year_of_daily_reading_of_all_arms(rng, comparisons):
    days = np.arange(1, 366)
    walks = rng.normal(size=(2000, comparisons + 1, len(days))).cumsum(axis=2)
    z = abs(walks[:, 1:] - walks[:, :1]) / np.sqrt(2 * days)
    boundary = [critical_value(ReportSettings(), each, comparisons) for each in days]
    assert 0.01 < (z > boundary).any(axis=(1, 2)).mean() <= 0.05


def test_fixed_horizon_intervals_are_the_textbook_ones():
    fixed = ReportSettings(sequential=False)
    assert critical_value(fixed, 3, 1) == pytest.approx(1.96, abs=1e-3)
    assert critical_value(fixed, 3, 5) == pytest.approx(2.576, abs=1e-3)


def test_a_measure_that_the_log_lacks_is_null_with_its_reason(rng):
    result = explore(reported(day(traffic(rng, arms(100, 100))), unsupported={"revenue": "No prices."}))
    assert result["metrics"]["rpm"]["value"] is None
    assert result["metrics"]["ppc"]["reason"] == "No prices."
    assert result["metrics"]["cy"]["lift"] is not None
