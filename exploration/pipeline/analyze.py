"""The report on a live bucket test, straight from its log."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Self

from exploration.analysis import Report, Study, Tally, report_on
from exploration.config.auction import Auction
from exploration.config.report import ReportSettings
from exploration.config.spec import Spec
from exploration.errors import UserError, suggestion
from exploration.importers.options import ReadOptions
from exploration.importers.workspace import literal
from exploration.pipeline.observed import Observed, observe


@dataclass(frozen=True)
class BucketTest:
    """How the test was set up, which its log does not say."""

    control: str = "control"
    shares: Mapping[str, float] = field(default_factory=dict)
    """Equal over the log's arms unless given."""
    auction: Auction = field(default_factory=Auction)
    settings: ReportSettings = field(default_factory=ReportSettings)
    isolated: bool = False
    start: date | None = None
    """Day 1; the first day with an arm unless given. Earlier days are the pre-period."""

    @classmethod
    def of(cls, spec: Spec) -> Self:
        # A spec's default is meant for replay. Live arms share their model unless the spec says otherwise.
        isolated = "learning" in spec.model_fields_set and spec.learning == "isolated"
        return cls(spec.control, spec.shares, spec.auction, spec.report, isolated)


def analyze(source: Path | str, test: BucketTest, options: ReadOptions | None = None) -> Report:
    with observe(source, test.auction, options) as log:
        start = test.start or log.dates[0]
        if not (dates := [day for day in log.dates if day >= start]):
            raise UserError(f"The log ends on {log.dates[-1]}, before the start on {start}.")
        before = [day for day in log.rows.days if day < start]
        shares = _shares(test, _arms_from(log, start) if before else log.arms)
        if before:
            # Whatever the pre-period's rows call their arm, only who searched matters.
            log.rows.space.run(f"UPDATE rows SET arm = {literal(test.control)} WHERE time < '{start}'")
        log = replace(log, arms=list(shares), dates=[*before, *dates])
        study = Study(
            Path(source).name or str(source),
            "observed",
            shares,
            test.control,
            test.isolated,
            test.settings,
            log.catalog,
            assumptions=_assumed(test),
            notes=log.notes,
            unsupported=log.unsupported,
        )
        return report_on(Tally.of(study, enumerate(log.days(), 1 - len(before))))


def _assumed(test: BucketTest) -> list[str]:
    unless_told = {
        "The arms were planned with equal shares (see --shares).": test.shares,
        "The arms shared their counters and model. If not, the intervals are too narrow (see --isolated).": (
            test.isolated
        ),
    }
    return [assumption for assumption, told in unless_told.items() if not told]


def _arms_from(log: Observed, start: date) -> list[str]:
    query = f"SELECT DISTINCT arm FROM rows WHERE arm IS NOT NULL AND time >= '{start}'"
    return [arm for (arm,) in log.rows.space.all(query)]


def _shares(test: BucketTest, arms: list[str]) -> dict[str, float]:
    shares = dict(sorted((test.shares or dict.fromkeys(arms, 1.0)).items()))
    if unplanned := sorted(set(arms) - shares.keys()):
        raise UserError(
            f"The log has an arm {unplanned[0]!r} with no planned share. {suggestion(unplanned[0], shares)}"
        )
    if test.control not in shares:
        raise UserError(
            f"No arm is named {test.control!r}; set --control. {suggestion(test.control, shares)}"
        )
    return shares
