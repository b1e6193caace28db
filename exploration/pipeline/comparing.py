"""Paired reruns of a spec over several seeds, in memory."""

from collections.abc import Callable, Sequence

import numpy as np
from joblib import Parallel, delayed

from exploration.analysis import Report, Study, Tally, report_on
from exploration.analysis.seeds import over_seeds
from exploration.config.environment import cores
from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.pipeline.sources import open_source
from exploration.pipeline.starting import read_models
from exploration.replay.loop import run_days
from exploration.replay.warmup import warm_up

MAX_SEEDS = 1000


def compare(spec: Spec, seeds: int, on_seed: Callable[[], None] = lambda: None) -> Report:
    """With the spec's seed and the ones after it."""
    if not 1 <= seeds <= MAX_SEEDS:
        raise UserError(f"--seeds should be from 1 to {MAX_SEEDS}, not {seeds}.")
    return summary(spec, rerun_seeds(spec, range(spec.seed, spec.seed + seeds), on_seed))


def rerun_seeds(spec: Spec, seeds: Sequence[int], on_seed: Callable[[], None] = lambda: None) -> list[Report]:
    read_models(spec)
    paired = spec.changed(
        learning="isolated", arms={n: a.model_dump() | {"share": 1} for n, a in spec.arms.items()}
    )
    runs = []
    for run in Parallel(min(cores(), len(seeds)), return_as="generator")(
        delayed(_rerun)(paired.changed(seed=s)) for s in seeds
    ):
        runs.append(run)
        on_seed()
    return runs


def summary(spec: Spec, runs: list[Report]) -> Report:
    notes = ["The spec's shared learning was set aside: arms that share cannot be told apart when paired."]
    study = Study.of(
        spec,
        runs[0]["evidence"],
        assumptions=runs[0]["assumptions"],
        notes=notes if spec.learning == "shared" else [],
    )
    return over_seeds(study, runs, next(iter(spec.oracles), None))


def _rerun(spec: Spec) -> Report:
    source = open_source(spec)
    traffic, spec = source.traffic(), source.spec
    tally = Tally(Study.of(spec, source.evidence, assumptions=source.assumptions))
    warmed = warm_up(spec, read_models(spec), traffic, tally.add)
    truth = {"pctr": traffic.true_ctr.astype(np.float32), "device": traffic.device_factors.astype(np.float32)}
    for day, totals in run_days(warmed, traffic, paired=True, given=dict.fromkeys(spec.oracles, truth)):
        tally.add(day, totals)
    return report_on(tally)
