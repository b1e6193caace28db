"""What the Experiments page says about each experiment."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from exploration.pipeline.experiments import Experiment

HEADLINES = {"cold_days": "Days cold"} | {key: key.upper() for key in ("rpm", "ppc", "ctr", "cy", "nfp")}


class Row(NamedTuple):
    experiment: "Experiment"
    state: str
    arms: dict[str, Any]
    """The report's arms, other than control."""


def rows(run_states: Mapping[str, str]) -> list[Row]:
    from exploration.pipeline import experiments, reports

    found = []
    for experiment in experiments.listed():
        report = reports.latest(experiment.name) or {"arms": {}}
        arms = {name: arm for name, arm in report["arms"].items() if name != report["control"]}
        found.append(Row(experiment, _state(experiment, run_states.get(experiment.name)), arms))
    return found


def _state(experiment: "Experiment", run_state: str | None) -> str:
    if experiment.day == experiment.resolved["days"]:
        return "finished"
    if run_state in ("queued", "running", "failed"):
        return str(run_state)
    return "daily" if experiment.resolved["daily"] else "unfinished"
