"""The whole loop in memory, through the same replay and training code, storing nothing."""

from collections.abc import Iterator

from exploration.config.spec import Spec
from exploration.pipeline.sources import Source, open_source
from exploration.pipeline.starting import read_models
from exploration.records import Totals
from exploration.replay.loop import run_days
from exploration.replay.warmup import warm_up


def rerun(spec: Spec, source: Source | None = None, threads: int = 1) -> Iterator[tuple[int, Totals]]:
    """Each day's totals, the warm-up's first: the same as `run` would store."""
    models, source = read_models(spec), source or open_source(spec)
    traffic, warmup = source.traffic(), []
    warmed = warm_up(source.spec, models, traffic, lambda day, totals: warmup.append((day, totals)), threads)
    yield from warmup
    yield from run_days(warmed, traffic, threads=threads)
