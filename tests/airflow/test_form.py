import pytest
from airflow.sdk.definitions.param import ParamsDict
from airflow.sdk.exceptions import ParamValidationError

from exploration.airflow import form
from exploration.config.markets import MARKETS
from exploration.config.spec import Spec
from exploration.errors import UserError

PASTED = 'name = "pasted"\ndays = 3\n[arms.control]\n'


def filled(**conf):
    params = ParamsDict(form.params())
    params.update(conf)
    return form.spec_from(params.validate())


def test_the_defaults_are_the_specs_own():
    arms = {"control": {}, "explore": {"policy": "voi"}}
    assert filled() == Spec.parse({"name": "my-experiment", "arms": arms})


def test_fields_reach_the_spec():
    spec = filled(name="x", days=3, searches_per_day=50, market="thin", epsilon=0, boosts=30, daily=True)
    assert (spec.name, spec.days, spec.daily) == ("x", 3, True)
    assert (spec.traffic.source, spec.traffic.searches_per_day) == ("thin", 50)
    assert spec.arms["explore"].parameters == {"epsilon": 0, "boosts": 30}
    assert filled(source=" my-log ").traffic.source == "my-log"


@pytest.mark.parametrize("policy", form.params()["policy"].schema["enum"])
def test_every_policy_runs_with_its_own_defaults(policy):
    assert filled(policy=policy).arms["explore"].parameters == {}


def test_a_policy_gets_only_the_parameters_it_takes():
    assert filled(policy="none", epsilon=0.2, beta=5).arms["explore"].parameters == {"epsilon": 0.2}


def test_every_field_has_help_and_a_section():
    params = form.params()
    assert all(param.schema["description_md"] and param.schema["section"] for param in params.values())
    assert params["market"].schema["enum"] == list(MARKETS)


@pytest.mark.parametrize(
    "conf", [{"days": 0}, {"days": 1001}, {"epsilon": 1.5}, {"beta": 0}, {"name": "../x"}, {"model": "nope"}]
)
def test_airflow_refuses_what_is_out_of_range(conf):
    with pytest.raises(ParamValidationError, match=next(iter(conf))):
        filled(**conf)


def test_a_pasted_spec_replaces_the_fields():
    assert (filled(spec=PASTED, days=9).days, filled(spec=" \n", days=9).days) == (3, 9)
    assert form.name_from({"spec": PASTED, "name": "other"}) == "pasted"
    assert form.name_from({}) == filled().name


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"spec": "name = "}, "not valid TOML"),
        ({"spec": "dayz = 3\n" + PASTED}, "Did you mean 'days'"),
        ({"epsilom": 0.1}, "Did you mean 'epsilon'"),
    ],
)
def test_mistakes_are_named(conf, message):
    with pytest.raises(UserError, match=message):
        filled(**conf)
