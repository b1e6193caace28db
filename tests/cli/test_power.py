import json
from pathlib import Path

import pytest

from exploration.config.spec import Spec

SPEC = """
name = "planned"
model = "logistic"
traffic = { searches_per_day = 20_000, ads = 300, warmup_days = 3 }
arms.control.share = 95
arms.explore = { policy = "ucb", share = 5 }
"""


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "spec.toml").write_text(SPEC)
    return tmp_path / "spec.toml"


def test_plans_from_a_pilot(cli, spec):
    plan = json.loads(cli("power", spec, "--lift", 0.5, "--pilot-days", 4, "--json").stdout)
    cy, nfp = (plan["arms"]["explore"][metric] for metric in ("cy", "nfp"))
    assert 1 <= nfp["days_needed"] <= cy["days_needed"] <= 14
    assert 0 < cy["detectable_lift"] < 0.5
    assert "more traffic" in cli("power", spec, "--lift", 0.0001, "--pilot-days", 2).stdout


def test_a_lift_in_percent_is_refused(cli, spec):
    assert "0.01 is 1%" in cli("power", spec, "--lift", 2, code=2).stderr


def test_the_papers_example_has_its_settings():
    paper = Spec.read(Path(__file__).parents[2] / "examples/paper.toml")
    policy = paper.policies["explore"]
    assert (paper.learning, policy.epsilon, policy.p_th, policy.n_th, policy.r_max) == (
        "shared",
        0.05,
        0.02,
        500,
        2,
    )
