"""The report as one page that needs no network."""

from typing import NamedTuple

import tomli_w
from jinja2 import Environment, PackageLoader
from plotly.offline import get_plotlyjs

from exploration.analysis import Report
from exploration.analysis.metrics import MEANINGS
from exploration.analysis.verdict import is_better, standing
from exploration.config.report import ReportSettings
from exploration.report import charts, wording

_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "number": wording.number,
    "percent": wording.percent,
    "span": wording.span,
    "counted": wording.counted,
    "label": wording.label,
    "count": lambda count: "n/a" if count is None else f"{count:,.0f}",
}
_STANDINGS = {
    "within": ("good", "Within margin"),
    "beyond": ("bad", "Beyond margin"),
    "open": ("open", "Undecided"),
}


class Row(NamedTuple):
    """One metric in the table of lifts."""

    metric: str
    role: str
    reach: float
    """The lift at either end of its axis."""
    margins: list[float]
    standings: dict[str, tuple[str, str]]

    def at(self, lift: float) -> float:
        """How far along the axis a lift lies, in percent."""
        return round(50 + 50 * max(-1, min(1, lift / self.reach)), 2)


def render(report: Report) -> str:
    settings = ReportSettings.parse(report.get("settings", {}))
    control = report["arms"][report["control"]]
    deciding = dict.fromkeys([settings.success, *settings.margins.model_dump(), *control["metrics"]])
    spec = report.get("spec") or {"report": settings.model_dump()}
    return _TEMPLATES.get_template("page.html").render(
        report=report,
        control=control,
        treatments=wording.treatments(report),
        colours=charts.colours(report),
        evidence=wording.EVIDENCE[report["evidence"]],
        interval_note=wording.interval_note(report) if "settings" in report else "",
        rows=[_row(report, settings, metric) for metric in deciding if metric in control["metrics"]],
        meanings=MEANINGS,
        learning=charts.learning(report),
        daily=list(charts.daily(report)),
        spec=tomli_w.dumps(_without_nulls(spec)),
        plotly=get_plotlyjs(),
    )


def _row(report: Report, settings: ReportSettings, metric: str) -> Row:
    entries = {name: arm["metrics"][metric] for name, arm in wording.treatments(report).items()}
    margin = settings.margins.model_dump().get(metric)
    margins = [] if margin is None else [-margin, margin] if metric == "nfp" else [-margin]
    standings = {}
    for name, entry in entries.items():
        if margin is not None:
            standings[name] = _STANDINGS[standing(metric, entry, margin)]
        elif metric == settings.success:
            standings[name] = ("good", "Better") if is_better(metric, entry) else _STANDINGS["open"]
    ends = [entry[end] or 0 for entry in entries.values() for end in ("low", "high")]
    reach = min(1.1 * max(map(abs, [*ends, *margins, 0.001])), 2)
    role = "goal" if metric == settings.success else "guardrail" if margins else ""
    return Row(metric, role, reach, margins, standings)


def _without_nulls(table: Report) -> Report:
    """TOML has no null."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in table.items()
        if value is not None
    }
