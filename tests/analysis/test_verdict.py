import numpy as np
import pytest

from exploration.analysis import Check
from exploration.analysis.verdict import judge
from exploration.config.report import ReportSettings
from tests.totals import arms, day, reported, traffic


@pytest.fixture
def rng():
    return np.random.default_rng(2)


def verdict(settings=None, checks=(), users=1000, **spans):
    spans = {"cold_days": (-0.2, -0.1)} | dict.fromkeys(("rpm", "ctr", "cy", "nfp"), (-0.01, 0.01)) | spans
    metrics = {
        key: {"lift": low and (low + high) / 2, "se": low and 0.01, "low": low, "high": high}
        for key, (low, high) in spans.items()
    }
    return judge(metrics, ReportSettings(**settings or {}), checks, users)


@pytest.mark.parametrize(
    ("case", "expected", "named"),
    [
        ({}, "ship", "Days cold"),
        ({"rpm": (0.1, 0.2)}, "ship", "within"),
        ({"cold_days": (-0.1, 0.01)}, "continue", "not yet"),
        ({"cold_days": (0.1, 0.2)}, "continue", "not yet"),
        ({"cold_days": (None, None)}, "continue", "cannot be compared"),
        ({"cy": (-0.03, 0.01)}, "continue", "CY may"),
        ({"rpm": (None, None)}, "continue", "RPM cannot"),
        ({"nfp": (0.01, 0.03)}, "continue", "NFP may"),
        ({"ctr": (-0.05, -0.03)}, "stop", "CTR"),
        ({"nfp": (0.03, 0.05)}, "stop", "NFP"),
        ({"nfp": (-0.05, -0.03)}, "stop", "NFP"),
        ({"nfp": (0.03, 0.05), "settings": {"margins": {"nfp": 0.06}}}, "ship", "within"),
        ({"settings": {"success": "rpm"}}, "continue", "RPM at"),
        ({"settings": {"success": "rpm"}, "rpm": (0.01, 0.02)}, "ship", "RPM at"),
        ({"users": 5}, "continue", "Not enough data"),
        ({"checks": [Check("days", False, "Day 3 is missing.")], "cy": (-0.5, -0.4)}, "invalid", "Day 3"),
    ],
)
def test_verdict(case, expected, named):
    decision, reason = verdict(**case)
    assert decision == expected
    assert named in reason


def test_a_planned_arm_with_no_users_raises_the_alarm(rng):
    report = reported(day(traffic(rng, arms(1000, 1000))), shares={"control": 1, "explore": 1, "lost": 1})
    assert report["srm_p"] < 1e-6
    assert [report["arms"][arm]["verdict"] for arm in ("explore", "lost")] == ["invalid", "invalid"]


def test_a_planned_uneven_split_raises_none(rng):
    users = day(traffic(rng, arms(9500, 500)))
    report = reported(users, shares={"control": 95, "explore": 5})
    assert report["srm_p"] == pytest.approx(1)
    assert report["arms"]["explore"]["verdict"] == "continue"
    assert reported(users)["arms"]["explore"]["verdict"] == "invalid"


@pytest.mark.parametrize(("moved", "expected"), [(1, "continue"), (50, "invalid")])
def test_users_in_two_arms_are_counted(rng, moved, expected):
    arm = arms(500, 500)
    later = np.where(np.arange(1000) < moved, 1, arm)
    report = reported(day(traffic(rng, arm)), day(traffic(rng, later)))
    assert report["mixed_users"] == moved
    assert report["arms"]["explore"]["verdict"] == expected


@pytest.mark.parametrize(("ads", "said"), [(2.4, True), (2.0, False)])
def test_says_when_revenue_rose_with_more_ads(rng, ads, said):
    arm = arms(5000, 5000)
    result = reported(day(traffic(rng, arm, np.where(arm, 0.12, 0.1), ads=np.where(arm, ads, 2))))
    assert result["arms"]["explore"]["metrics"]["rpm"]["lift"] > 0
    assert any("more ads were shown" in note for note in result["arms"]["explore"]["notes"]) == said
