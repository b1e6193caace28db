import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from exploration.config.models import read_model
from exploration.config.spec import Spec
from exploration.errors import UserError

MINIMAL = 'name = "x"\n{top}\n[arms.control]\n[arms.explore]\npolicy = "ucb"\n{arm}\n'


def read(tmp_path, top="", arm=""):
    path = tmp_path / "spec.toml"
    path.write_text(MINIMAL.format(top=top, arm=arm))
    return Spec.read(path)


def test_defaults_are_the_papers(tmp_path):
    policy = read(tmp_path).policies["explore"]
    assert (policy.epsilon, policy.p_th, policy.n_th, policy.r_max, policy.beta) == (0.05, 0.02, 500, 2, 100)
    assert (policy.alpha, policy.replacement) == ("auto", False)


def test_control_tosses_the_same_coin_and_cold_means_what_the_policy_says(tmp_path):
    spec = read(tmp_path, arm="epsilon = 0.3\nn_th = 80")
    assert spec.policies["control"].epsilon == 0.3
    assert spec.report.n_th == 80
    assert read(tmp_path, top="report.n_th = 9", arm="n_th = 80").report.n_th == 9


@pytest.mark.parametrize(
    ("top", "arm", "message"),
    [
        ("dayz = 3", "", "unknown key 'dayz'. Did you mean 'days'"),
        ("", "epsilom = 0.1", "arms.explore: unknown key 'epsilom' .* Did you mean 'epsilon'"),
        ("traffic.searches_a_day = 5", "", "Did you mean 'searches_per_day'"),
        ("", "epsilon = 5", "epsilon: input should be less than or equal to 1, got 5"),
        ("", "epsilon = nan", "epsilon"),
        ("", 'alpha = "big"', 'alpha: should be a number from 0 up, or "auto"'),
        ("days = true", "", "days should be a number"),
        ("days = 1000000000000", "", "days: input should be less than or equal to 1000"),
        ("traffic.searches_per_day = 1e15", "", "searches_per_day: input should be less"),
        ('control = "base"', "", "no arm is named 'base'"),
        ("auction.position_weights = [1, 0.5]", "", "5 slots need as many position_weights"),
        ("", '[arms.third]\npolicy = "ucbb"', "Did you mean 'ucb'"),
        ("", '[arms.third]\npolicy = "nowhere.at.all:Policy"', "cannot import policy"),
        ("", '[arms.third]\npolicy = "os:getcwd"', "not a subclass"),
        ("", '[arms."../x"]', "not a valid name"),
        ("days = ", "", "not valid TOML"),
        ("seed = " + "[" * 5000, "", "not valid TOML"),
    ],
    ids=lambda value: value[:25],
)
def test_mistakes_are_named(tmp_path, top, arm, message):
    with pytest.raises(UserError, match=message) as caught:
        read(tmp_path, top, arm)
    assert "default factory" not in str(caught.value)


def test_a_spec_saved_on_windows_reads_the_same(tmp_path):
    clean = read(tmp_path)
    (tmp_path / "spec.toml").write_text(MINIMAL.format(top="", arm=""), "utf-8-sig", newline="\r\n")
    assert Spec.read(tmp_path / "spec.toml") == clean


def test_files_are_found_beside_the_spec(tmp_path):
    (tmp_path / "mine.toml").write_text('learner = "counts"')
    assert read_model(read(tmp_path, top='model = "mine.toml"').model).learner == "counts"
    with pytest.raises(UserError, match="Did you mean 'lightgbm'"):
        read_model("lightgmb")


KEYS = st.sampled_from(
    [*Spec.model_fields, "policy", "alpha", "source", "north_slots", "reserve", "n_th", "x"]
)
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["ucb", ":", "a:b"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=400)
@given(st.dictionaries(KEYS, VALUES, max_size=2), st.dictionaries(KEYS, VALUES, max_size=2))
def test_any_values_give_a_spec_that_survives_storing_or_else_a_message(top, arm):
    with contextlib.suppress(UserError):
        spec = Spec.parse({"name": "x", "arms": {"control": arm}} | top)
        assert Spec.model_validate(spec.model_dump(mode="json")).model_dump() == spec.model_dump()
