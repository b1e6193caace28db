"""How an experiment is judged: the spec's [report] table."""

from pydantic import Field

from exploration.config.section import Section


class ReportSettings(Section):
    n_th: float = Field(500, gt=0)
    """An ad is cold below this many position-weighted impressions. A spec defaults to its policies' n_th."""
