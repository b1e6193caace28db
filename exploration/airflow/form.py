"""The trigger form of `run_experiment`. Its ranges, help and defaults are read off the spec's own model."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from airflow.sdk import Param

from exploration.config.markets import MARKETS
from exploration.config.models import bundled_models
from exploration.config.section import Section, parse_toml
from exploration.config.spec import POLICIES, Spec, policy_class
from exploration.config.traffic import TrafficSettings
from exploration.errors import UserError, suggestion

DEFAULT_NAME = "my-experiment"  # not the name in `init`'s spec, which may have been edited and run
_SPEC_KEYS = ("name", "days", "seed", "model", "learning", "daily", "approve", "shards")
_RULES = ("type", "enum", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_LARGEST_IN_BROWSER = 2**53


def params() -> dict[str, Param]:
    sections = {
        "Experiment": _experiment(),
        "Traffic": _traffic(),
        "Policy": _policy(),
        "Click model": _click_model(),
        "Running": _running(),
        "Instead of the form": _instead(),
    }
    return {
        key: _param(section, **field) for section, fields in sections.items() for key, field in fields.items()
    }


def spec_from(values: Mapping[str, Any]) -> Spec:
    """The form's two arms, `control` and `explore`, or else the whole spec that was pasted in."""
    known = params()
    for key in values.keys() - known.keys():
        raise UserError(f"The form has no field {key!r}. {suggestion(key, known)}")
    if pasted := _pasted(values):
        return Spec.parse(pasted)
    traffic = {
        "source": (values["source"] or "").strip() or values["market"],
        "searches_per_day": values["searches_per_day"],
    }
    explore = {"policy": values["policy"], **_parameters(values)}
    arms = {"control": {"policy": "none"}, "explore": explore}
    return Spec.parse({key: values[key] for key in _SPEC_KEYS} | {"traffic": traffic, "arms": arms})


def name_from(values: Mapping[str, Any]) -> str:
    """The experiment that a run with this configuration works on."""
    pasted = {} if values.get("through_day") else _pasted(values)
    return str((pasted or values).get("name", DEFAULT_NAME))


def _pasted(values: Mapping[str, Any]) -> dict[str, Any]:
    return parse_toml((values.get("spec") or "").encode(), "The spec")


def _parameters(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the chosen policy takes, and that differ from its defaults."""
    fields = policy_class(values["policy"]).model_fields
    return {key: values[key] for key, field in fields.items() if values[key] not in (None, field.default)}


def _experiment() -> dict[str, dict]:
    return {
        "name": _field(
            Spec,
            "name",
            default=DEFAULT_NAME,
            description="A new name starts an experiment. A known one resumes or extends it.",
            pattern="^[A-Za-z0-9][A-Za-z0-9._-]{0,59}$",
        ),
        "days": _field(Spec, "days", description="How many days of traffic to replay."),
        "seed": _field(Spec, "seed", description="The same seed and settings give the same result."),
    }


def _traffic() -> dict[str, dict]:
    return {
        "market": _field(
            TrafficSettings,
            "source",
            title="Market",
            description="A built-in market.",
            enum=list(MARKETS),
            values_display={name: f"{name}: {shape.about}" for name, shape in MARKETS.items()},
        ),
        "source": _optional(
            "Your own traffic",
            "An imported log's name, or a market table's full path. It takes the place of the market.",
            type="string",
        ),
        "searches_per_day": _field(TrafficSettings, "searches_per_day"),
    }


def _policy() -> dict[str, dict]:
    # The oracle reads the true CTR, so only `compare` runs it.
    kinds = {name: policy_class(name) for name in POLICIES if name != "oracle"}
    fields: dict[str, dict] = {
        "policy": {
            "default": "voi",
            "title": "Policy",
            "description": "What the arm `explore` does, beside an arm `control` that does not explore.",
            "type": "string",
            "enum": list(kinds),
        }
    }
    for key in dict.fromkeys(key for kind in kinds.values() for key in kind.model_fields):
        takers = {name: kind for name, kind in kinds.items() if key in kind.model_fields}
        fields[key] = _parameter(key, takers)
    return fields


def _parameter(key: str, takers: Mapping[str, type[Section]]) -> dict[str, Any]:
    """Left empty, it takes each policy's own default, which may be one that the box cannot hold."""
    field = _field(next(iter(takers.values())), key, title=key)
    defaults = {name: kind.model_fields[key].default for name, kind in takers.items() if name != "none"}
    listed = ", ".join(
        f"{'unset' if value is None else value} for {name}" for name, value in defaults.items()
    )
    field["description"] = f"{field['description']} Default: {listed}.".strip()
    if field["type"] == "boolean" and len(set(defaults.values())) == 1:
        return field
    return _optional(**{rule: value for rule, value in field.items() if rule != "default"})


def _click_model() -> dict[str, dict]:
    models = sorted(bundled_models())
    return {
        "model": _field(Spec, "model", description="The click model, retrained each day.", enum=models),
        "learning": _field(Spec, "learning"),
        "approve": _field(Spec, "approve", title="Approve models"),
    }


def _running() -> dict[str, dict]:
    return {"daily": _field(Spec, "daily", title="One day a day"), "shards": _field(Spec, "shards")}


def _instead() -> dict[str, dict]:
    return {
        "spec": _optional(
            "Whole spec",
            "A spec in TOML, as `exploration init` writes it. The fields above are then ignored.",
            type="string",
            format="multiline",
        ),
        "through_day": _optional(
            "Continue through day",
            "Runs the existing experiment of this name up to this day. Only the name is then read.",
            type="integer",
            minimum=1,
        ),
    }


def _param(section: str, description: str, **field: Any) -> Param:
    low, high = field.get("minimum"), field.get("maximum")
    bounds = f" From {low:,} to {high:,}." if None not in (low, high) else ""
    return Param(description_md=description + bounds, section=section, **field)


def _field(section: type[Section], key: str, **overrides: Any) -> dict[str, Any]:
    schema = _properties(section)[key]
    rules = schema["anyOf"][0] if "anyOf" in schema else schema
    field = {rule: rules[rule] for rule in _RULES if rule in rules}
    if field.get("exclusiveMaximum", 0) > _LARGEST_IN_BROWSER:
        del field["exclusiveMaximum"]
    title = key.replace("_", " ").capitalize()
    about = {"default": schema.get("default"), "title": title, "description": schema.get("description", "")}
    return field | about | overrides


def _optional(title: str, description: str, *, type: str, **rules: Any) -> dict[str, Any]:
    if "enum" in rules:
        rules["enum"] = [*rules["enum"], None]
    return {"default": None, "title": title, "description": description, "type": [type, "null"], **rules}


@cache
def _properties(section: type[Section]) -> dict[str, dict]:
    return section.model_json_schema()["properties"]
