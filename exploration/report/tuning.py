"""The page that draws a tuning's trials: learning against cost."""

from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader
from plotly import graph_objects as go

from exploration.analysis.metrics import COLD_DAYS

_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True)


class Trial(NamedTuple):
    number: int
    parameters: dict[str, Any]
    """Those that differ from the spec's."""
    lifts: dict[str, float]
    boosted: float
    gain: float
    """The success metric's lift, signed so that more is better."""
    excess: float
    """How far the worst guardrail is beyond its margin; 0 if all are kept."""


def render(name: str, evidence: str, summary: str, trials: list[Trial], winner: int | None) -> str:
    by_boosts = _chart(
        trials,
        winner,
        [trial.boosted for trial in trials],
        {
            "title": "Boosted ads shown per 1,000 searches",
            "type": "log",
            "dtick": "D2",
            "minorloglabels": "complete",
        },
    )
    by_revenue = _chart(
        trials,
        winner,
        [-trial.lifts["rpm"] for trial in trials],
        {"title": "RPM given up (below 0 is a gain)", "tickformat": ".1%"},
    )
    charts = [
        chart.to_html(full_html=False, include_plotlyjs=chart is by_boosts, config={"displayModeBar": False})
        for chart in (by_boosts, by_revenue)
    ]
    return _TEMPLATES.get_template("tuning.html").render(
        name=name, evidence=evidence, summary=summary, charts=charts, trials=trials, winner=winner
    )


def _chart(trials: list[Trial], winner: int | None, costs: list[float], axis: dict[str, str]) -> go.Figure:
    groups = {
        "Within the guardrails": ([t for t in trials if not t.excess], {"color": "#2563eb", "size": 10}),
        "Beyond a guardrail": (
            [t for t in trials if t.excess],
            {"color": "#9ca3af", "size": 9, "symbol": "x"},
        ),
        "The spec's own": (trials[:1], {"color": "#f59e0b", "size": 18, "symbol": "square-open"}),
        "Winner": (
            [t for t in trials if t.number == winner],
            {"color": "#16a34a", "size": 22, "symbol": "circle-open"},
        ),
    }
    points = [
        go.Scatter(
            x=[costs[trial.number] for trial in members],
            y=[-trial.lifts.get(COLD_DAYS, 0) for trial in members],
            text=[f"Trial {trial.number}" for trial in members],
            name=label,
            mode="markers",
            marker=marker,
        )
        for label, (members, marker) in groups.items()
    ]
    learning = {"title": "Learning: fewer days cold", "tickformat": ".2%"}
    legend = {"orientation": "h", "y": 1.15}
    return go.Figure(
        points,
        {
            "template": "plotly_white",
            "xaxis": axis,
            "yaxis": learning,
            "legend": legend,
            "height": 400,
            "margin": {"t": 50, "r": 10},
        },
    )
