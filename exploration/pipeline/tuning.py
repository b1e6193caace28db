"""Searches one arm's policy parameters under the spec's guardrails."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import optuna
import tomli_w

from exploration.analysis import Report
from exploration.analysis.metrics import COLD_DAYS, LABELS
from exploration.config.report import ReportSettings
from exploration.config.spec import Spec
from exploration.errors import UserError, suggestion
from exploration.pipeline import comparing
from exploration.pipeline.experiments import installation
from exploration.report import tuning as drawing
from exploration.report.tuning import Trial
from exploration.tracking.workspace import Run, workspace

MAX_TRIALS = 1000
_AT_ONCE = 4  # trials that share one warm-up and one control
_FINALISTS = 3


class Tuned(NamedTuple):
    summary: str
    trials: list[Trial]
    confirmation: Report
    """`compare`'s report of the finalists and the spec's own settings, on seeds that the search never saw."""
    spec: str | None
    """As TOML; None if no finalist kept to the guardrails."""
    page: str
    mlflow_experiment: str


def tune(
    spec: Spec,
    arm: str | None = None,
    trials: int = 24,
    seeds: int = 2,
    fresh_seeds: int = 4,
    on_trial: Callable[[], None] = lambda: None,
) -> Tuned:
    """The goal is the spec's success metric. Trial 0 is the spec as it stands."""
    if not (
        1 <= trials <= MAX_TRIALS
        and 1 <= seeds <= comparing.MAX_SEEDS
        and 2 <= fresh_seeds <= comparing.MAX_SEEDS
    ):
        raise UserError(
            f"Tuning takes 1 to {MAX_TRIALS} trials, at least 1 seed, and at least 2 fresh seeds."
        )
    arm = _arm_to_tune(spec, arm)
    with workspace(f"tune~{spec.name}", installation()) as tracked:
        tried = []
        for trial in _search(spec, arm, trials, range(spec.seed, spec.seed + seeds)):
            tracked.record(_run(trial, spec, arm))
            tried.append(trial)
            on_trial()
        ranked = sorted(tried, key=lambda trial: (trial.excess, -trial.gain))[:_FINALISTS]
        fresh = range(spec.seed + seeds, spec.seed + seeds + fresh_seeds)
        finalists = {trial.number: trial.parameters for trial in (*ranked, tried[0])}
        confirmation, confirmed = _evaluate(spec, arm, finalists, fresh)
        winner = first_confirmed([confirmed[trial.number] for trial in ranked], confirmed[0])
        summary = _summary(spec.report, winner, confirmed[0])
        written = _written(spec, arm, winner) if winner else None
        page = drawing.render(spec.name, confirmation["evidence"], summary, tried, winner and winner.number)
        files = {"learning_against_cost.html": page} | ({"tuned.toml": written} if written else {})
        final = _run(winner or confirmed[0], spec, arm)
        tags = final.tags | {"summary": summary}
        tracked.record(replace(final, name=f"confirmation of {final.name}", tags=tags, files=files))
        return Tuned(summary, tried, confirmation, written, page, tracked.id)


def first_confirmed(finalists: list[Trial], own: Trial) -> Trial | None:
    """In the search's order: taking the best on the fresh seeds would make their figure too good."""
    kept = (trial for trial in (*finalists, own) if not trial.excess)
    return next((trial for trial in kept if own.excess or trial.gain >= own.gain), None)


def _arm_to_tune(spec: Spec, arm: str | None) -> str:
    tunable = [name for name, policy in spec.policies.items() if policy.ranges and name != spec.control]
    if not tunable:
        raise UserError("The spec has no arm whose policy has parameters to tune.")
    if arm is None and len(tunable) > 1:
        raise UserError(f"Say which arm to tune: {', '.join(tunable)}.")
    if arm is not None and arm not in tunable:
        raise UserError(f"The arm {arm!r} cannot be tuned. {suggestion(arm, tunable)}")
    return arm or tunable[0]


def _search(spec: Spec, arm: str, trials: int, seeds: range) -> Iterator[Trial]:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        seed=spec.seed % 2**32, n_startup_trials=2 * _AT_ONCE, constant_liar=True
    )
    study, ranges = optuna.create_study(direction="maximize", sampler=sampler), spec.policies[arm].ranges
    for start in range(0, trials, _AT_ONCE):
        asked = {number: study.ask() for number in range(max(start, 1), min(start + _AT_ONCE, trials))}
        settings = {number: _suggested(trial, ranges) for number, trial in asked.items()}
        _, results = _evaluate(spec, arm, ({} if start else {0: {}}) | settings, seeds)
        for number, trial in asked.items():
            trial.set_constraint("excess", results[number].excess)
            study.tell(trial, results[number].gain)
        yield from results.values()


def _suggested(trial: optuna.Trial, ranges: dict[str, tuple[float, float]]) -> dict[str, float]:
    return {
        name: trial.suggest_int(name, low, int(high), log=True)
        if isinstance(low, int)
        else float(f"{trial.suggest_float(name, low, high, log=True):.3g}")
        for name, (low, high) in ranges.items()
    }


def _evaluate(
    spec: Spec, arm: str, settings: dict[int, dict[str, Any]], seeds: range
) -> tuple[Report, dict[int, Trial]]:
    arms = {f"trial-{number}": spec.arms[arm].model_dump() | values for number, values in settings.items()}
    # Cold keeps the spec's meaning, whatever n_th a trial has.
    contest = spec.changed(
        arms={spec.control: spec.arms[spec.control].model_dump()} | arms, report=spec.report.model_dump()
    )
    report = comparing.summary(contest, comparing.rerun_seeds(contest, seeds))
    return report, {
        n: _judged(n, values, report["arms"][f"trial-{n}"]["metrics"], spec.report)
        for n, values in settings.items()
    }


def _judged(number: int, parameters: dict[str, Any], metrics: Report, settings: ReportSettings) -> Trial:
    lifts = {key: entry["lift"] for key, entry in metrics.items() if entry["lift"] is not None}
    margins = settings.margins.model_dump()
    if unknown := next((key for key in (settings.success, *margins) if key not in lifts), None):
        raise UserError(f"Tuning needs a lift in {LABELS[unknown]}. {metrics[unknown]['reason']}")
    excess = max(
        0, *((abs(lifts[key]) if key == "nfp" else -lifts[key]) - margin for key, margin in margins.items())
    )
    gain = -lifts[COLD_DAYS] if settings.success == COLD_DAYS else lifts[settings.success]
    return Trial(number, parameters, lifts, metrics["boosted"]["value"], gain, excess)


def _summary(settings: ReportSettings, winner: Trial | None, own: Trial) -> str:
    goal = settings.success
    if winner is None:
        return "No finalist kept to the guardrails on fresh seeds. Try more trials, or hold_nfp."
    result = f"on fresh seeds, {LABELS[goal]} moved {winner.lifts[goal]:+.2%} within the guardrails"
    caveat = "" if winner.gain > 0 else " That is no better than control."
    if winner is own:
        return f"The spec's own settings won: {result}.{caveat}"
    values = ", ".join(f"{name} = {value:g}" for name, value in winner.parameters.items())
    breach = ", which break them" if own.excess else ""
    return (
        f"Trial {winner.number} won ({values}): {result}, "
        f"against {own.lifts[goal]:+.2%} for the spec's own settings{breach}.{caveat}"
    )


def _written(spec: Spec, arm: str, winner: Trial) -> str:
    """Under a new name, since an experiment's spec cannot change."""
    values = spec.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    values["arms"][arm] |= winner.parameters
    values["report"] = values.get("report", {}) | {"n_th": spec.report.n_th}
    return tomli_w.dumps(values | {"name": f"{spec.name[:54]}-tuned"})


def _run(trial: Trial, spec: Spec, arm: str) -> Run:
    metrics = {f"{key}_lift": lift for key, lift in trial.lifts.items()} | {
        "boosted": trial.boosted,
        "beyond_margins": trial.excess,
    }
    parameters = spec.policies[arm].model_dump() | trial.parameters
    return Run(
        f"trial {trial.number}", {"arm": arm, "policy": spec.arms[arm].policy}, metrics, parameters=parameters
    )
