"""How an experiment is judged: the spec's [report] table."""

from typing import Literal

from pydantic import Field

from exploration.config.section import Section


class Margins(Section):
    """The largest relative change that a launch may cause: 0.02 is 2%."""

    rpm: float = Field(0.02, ge=0, le=1)
    ctr: float = Field(0.02, ge=0, le=1)
    cy: float = Field(0.02, ge=0, le=1)
    nfp: float = Field(0.02, ge=0, le=1)
    """In either direction; the others limit only a fall."""


class ReportSettings(Section):
    n_th: float = Field(500, gt=0)
    """An ad is cold below this many position-weighted impressions. A spec defaults to its policies' n_th."""
    success: Literal["cold_days", "rpm", "ppc", "ctr", "cy", "ecpm", "value"] = "cold_days"
    """The metric that must be shown better for an arm to ship."""
    margins: Margins = Field(default_factory=Margins)
    confidence: float = Field(0.95, ge=0.5, le=0.9999)
    """For each metric, over all arms together."""
    sequential: bool = True
    """Whether intervals hold however often they are read. If false, read the report once, on a set day."""
    horizon_days: int = Field(14, ge=1, le=1000)
    """The day around which sequential intervals are tightest. They hold on every other day too."""
    cuped: bool = True
    """Whether lifts are adjusted for what each user did in the pre-period."""
