import json

import numpy as np
import pytest
import tomli_w
from scipy import stats

from exploration.config.spec import Spec
from exploration.pipeline.tuning import first_confirmed
from exploration.report.tuning import Trial
from exploration.tracking import store

TRAFFIC = {"source": "thin", "searches_per_day": 20_000, "ads": 1000, "warmup_days": 2}
OWN_POLICY = """
from exploration import Policy

class Optimist(Policy):
    factor: float = 2

    def boost(self, candidates, searches, pctrs):
        for search in searches:
            pctrs[candidates.offsets[search] : candidates.offsets[search + 1]] *= self.factor
"""


def spec_file(folder, arms, **keys):
    spec = {
        "name": "policies",
        "days": 2,
        "model": "logistic",
        "traffic": TRAFFIC,
        "arms": {"control": {}} | arms,
    }
    (folder / "spec.toml").write_text(tomli_w.dumps(spec | keys))
    return folder / "spec.toml"


def test_compare_pairs_its_arms_and_takes_intervals_from_the_seeds(cli, tmp_path):
    (tmp_path / "my_policies.py").write_text(OWN_POLICY)
    arms = {name: {"policy": name} for name in ("ucb", "voi", "thompson", "oracle")}
    arms |= {"twin": {"share": 5}, "own": {"policy": "my_policies:Optimist", "factor": 3}}
    done = cli("compare", spec_file(tmp_path, arms), "--seeds", 3, "--json", PYTHONPATH=str(tmp_path))
    arms = json.loads(done.stdout)["arms"]
    assert {arm["searches"] for arm in arms.values()} == {40_000}
    assert {entry["lift"] for entry in arms["twin"]["metrics"].values()} == {0, None}
    boosted = {name: arm["metrics"]["boosted"]["value"] for name, arm in arms.items()}
    assert 0 < boosted["voi"] < boosted["ucb"] / 2 < boosted["own"]
    assert arms["control"]["regret"] > arms["oracle"]["regret"] == 0
    ceiling = arms["oracle"]["metrics"]["value"]
    assert ceiling["lift"] == pytest.approx(np.mean(ceiling["by_seed"]), rel=0.05)
    assert ceiling["se"] == pytest.approx(stats.sem(ceiling["by_seed"]), rel=0.05)


def test_only_compare_runs_the_oracle(cli, tmp_path):
    spec = spec_file(tmp_path, {"best": {"policy": "oracle"}})
    assert "exploration compare" in cli("run", spec, code=2).stderr
    assert "An interval needs two seeds" in cli("compare", spec, "--seeds", 1).stdout
    assert "--seeds should be from 1" in cli("compare", spec, "--seeds", 0, code=2).stderr


@pytest.mark.parametrize(
    ("finalists", "own", "winner"),
    [
        ([(2, 0), (3, 0)], (1, 0), 1),
        ([(0, 0), (3, 0.1), (2, 0)], (1, 0), 3),
        ([(0, 0), (3, 0.1)], (1, 0), 0),
        ([(0, 0)], (1, 0.1), 1),
        ([(3, 0.1)], (1, 0.1), None),
    ],
)
def test_a_finalist_wins_only_if_fresh_seeds_bear_it_out(finalists, own, winner):
    own, *finalists = (Trial(n, {}, {}, 0, *result) for n, result in enumerate([own, *finalists]))
    assert getattr(first_confirmed(finalists, own), "number", None) == winner


def test_tune_writes_a_better_spec_that_keeps_the_guardrails(cli, tmp_path):
    arms = {"explore": {"policy": "ucb", "epsilon": 0.001}}
    report = {"success": "cy", "margins": {"nfp": 0.1, "ctr": 0.2, "rpm": 0.2}}
    spec = spec_file(tmp_path, arms, report=report)
    tuned = json.loads(cli("tune", spec, "--trials", 8, "--seeds", 1, "--fresh-seeds", 2, "--json").stdout)
    written = Spec.read(tmp_path / "spec-tuned.toml")
    [winner] = [
        t
        for t in tuned["trials"][1:]
        if t["parameters"].items() <= written.arms["explore"].parameters.items()
    ]
    confirmed, own = (tuned["confirmation"]["arms"][f"trial-{n}"]["metrics"] for n in (winner["number"], 0))
    assert abs(confirmed["nfp"]["lift"]) <= 0.1 < max(trial["lifts"]["nfp"] for trial in tuned["trials"])
    assert confirmed["cy"]["lift"] > own["cy"]["lift"]
    assert winner["lifts"]["cy"] not in confirmed["cy"]["by_seed"]
    with store.client() as client:
        runs = client.search_runs([client.get_experiment_by_name("tune~policies").experiment_id])
        assert len(runs) == 9
        assert len(client.list_artifacts(runs[0].info.run_id)) == 2
    assert "exists" in cli("tune", spec, code=2).stderr
