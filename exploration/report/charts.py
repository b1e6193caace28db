"""The page's charts, as Plotly figures."""

from collections.abc import Callable, Iterator, Sequence
from html import escape
from itertools import cycle
from typing import Any, NamedTuple

from exploration.analysis import Report
from exploration.report import wording

_GREY = "#7b8794"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
_FATES = {
    "shown": ("Shown", "#2a9d8f"),
    "filtered": ("Quality filter", "#e76f51"),
    "under_reserve": ("Under reserve", "#e9c46a"),
    "outranked": ("Outranked", "#52677d"),
    "out_of_budget": ("Out of budget", "#b8c0c9"),
}
_STAGES = ("eligible", "boosted", "cleared", "shown", "clicked")

Series = tuple[Sequence[Any], Sequence[Any]]


class Chart(NamedTuple):
    title: str
    reading: str
    traces: list[Report]
    layout: Report
    absent: str = "Not enough data."

    @property
    def drawn(self) -> bool:
        return any(value is not None for trace in self.traces for value in trace["y"])


def colours(report: Report) -> dict[str, str]:
    return {report["control"]: _GREY} | dict(zip(wording.treatments(report), cycle(_PALETTE)))


def learning(report: Report) -> list[Chart]:
    if "cold_ads" not in report:
        return []
    return [chart(report) for chart in (_warming, _funnel, _fates, _coldness, _bias, _error, _persistence)]


def daily(report: Report) -> Iterator[Chart]:
    if not (arms := wording.treatments(report)) or not all(arm.get("by_day") for arm in arms.values()):
        return
    for metric in "rpm", "ctr", "cy", "nfp":
        traces = []
        for place, (name, arm) in enumerate(arms.items()):
            entries = [day["metrics"][metric] for day in arm["by_day"]]
            nudge = (place - (len(arms) - 1) / 2) * 0.5 / len(arms)
            days = [day["day"] + nudge for day in arm["by_day"]]
            bars = {"array": _gaps(entries, "high"), "arrayminus": _gaps(entries, "low"), "width": 0}
            traces.append(
                _trace(report, name, (days, [entry["lift"] for entry in entries]), "scatter")
                | {"mode": "markers", "error_y": bars | {"thickness": 1, "color": colours(report)[name]}}
            )
        layout = _axes("Day", "Lift", "+.1~%", _day_ticks(report))
        reading = "Each day alone. Look for a trend; decide from the totals above."
        yield Chart(f"{wording.label(metric)} by day", reading, traces, layout)


def _warming(report: Report) -> Chart:
    control = report["arms"][report["control"]]
    own = any(arm["cold_fraction"] != arm["own_cold_fraction"] for arm in report["arms"].values())
    traces = _each_arm(report, "scatter", lambda arm: _from(0, arm["own_cold_fraction"] or []))
    reading = (
        f"f(t): of {wording.counted(report['cold_ads'], 'cold, persistent ad')}, the share still under "
        f"{report['settings']['n_th']:g} impressions. Lower is faster learning."
    )
    if own:
        reading += " Each arm counts its own impressions, at an equal split of traffic."
    layout = _axes("Day", "Still cold", ".1~%", _day_ticks(report))
    return Chart("How fast cold ads warm", reading, traces, layout, control.get("cold_fraction_reason", ""))


def _funnel(report: Report) -> Chart:
    names = [stage.title() for stage in _STAGES]
    traces = _each_arm(
        report, "bar", lambda arm: (names, [arm["funnel"][stage] or None for stage in _STAGES])
    )
    traces = [trace for trace in traces if any(trace["y"])]
    if len(traces) < 3:
        traces = [trace | {"texttemplate": "%{y:,}", "textposition": "auto"} for trace in traces]
    layout = _axes("", "Matches (log scale)", "~s")
    layout["yaxis"] |= {"type": "log", "dtick": 1}
    reading = "Cleared means past the filter and the reserve. The biggest step down is where boosts are lost."
    absent = report["arms"][report["control"]]["funnel"].get("reason", "No ad was eligible for a boost.")
    return Chart("From eligible to clicked", reading, traces, layout, absent)


def _fates(report: Report) -> Chart:
    arms = {name: arm["cold_fates"] for name, arm in report["arms"].items() if arm["cold_fates"]}
    arms = {name: fates for name, fates in arms.items() if any(fates.values())}
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "name": label,
            "marker": {"color": colour},
            "y": [_text(name) for name in arms],
            "x": [fates[fate] / sum(fates.values()) for fates in arms.values()],
            "texttemplate": "%{x:.0%}",
            "textposition": "inside",
            "textangle": 0,
        }
        for fate, (label, colour) in _FATES.items()
        if any(fates[fate] for fates in arms.values())
    ]
    layout = {
        "barmode": "stack",
        "xaxis": {"tickformat": ".1~%", "range": [0, 1]},
        "yaxis": {"type": "category", "autorange": "reversed"},
        "uniformtext": {"mode": "hide", "minsize": 10},
    }
    reading = "What became of each match of a cold ad. A boost can undo the filter, the reserve or the rank."
    absent = report["arms"][report["control"]].get("cold_fates_reason", "No cold ad was matched.")
    return Chart("Why cold ads go unshown", reading, traces, layout, absent)


def _coldness(report: Report) -> Chart:
    def shares(arm: Report) -> Series:
        total = sum(part["matches"] for part in arm["by_coldness"])
        return _bins(arm), [part["matches"] / total if total else None for part in arm["by_coldness"]]

    reading = "Ads left of the dotted line were cold when matched; those at 0 had never been shown."
    layout = _over_bins(report, "Share of matches", ".0%")
    return Chart("Matched ads by coldness", reading, _each_arm(report, "bar", shares), layout)


def _bias(report: Report) -> Chart:
    reading = "Predicted over actual clicks of shown ads. Below zero, the model expects too little of them."
    return _accuracy(report, "bias", reading, "+.1~%")


def _error(report: Report) -> Chart:
    reading = "How far one ad's pCTR typically is from its CTR, chance aside. The fall is what warming buys."
    return _accuracy(report, "error", reading, ".0%")


def _accuracy(report: Report, key: str, reading: str, tick_format: str) -> Chart:
    traces = _each_arm(
        report, "scatter", lambda arm: (_bins(arm), [part[key] for part in arm["by_coldness"]])
    )
    absent = report["arms"][report["control"]]["by_coldness"][0].get("reason", "")
    layout = _over_bins(report, key.title(), tick_format)
    return Chart(f"Prediction {key} by coldness", reading, traces, layout, absent)


def _persistence(report: Report) -> Chart:
    days, ads = _from(1, report["persistence"])
    trace = {"type": "bar", "x": days, "y": ads, "name": "Cold ads", "marker": {"color": "#52677d"}}
    layout = _axes("Days on which the ad was matched", "Cold ads", ",", _day_ticks(report))
    reading = "Ads on the left are matched too seldom to be learned, so boosts spent on them are wasted."
    return Chart("Persistence of cold ads", reading, [trace], layout | {"showlegend": False})


def _each_arm(report: Report, kind: str, series: Callable[[Report], Series]) -> list[Report]:
    return [_trace(report, name, series(arm), kind) for name, arm in report["arms"].items()]


def _trace(report: Report, name: str, series: Series, kind: str) -> Report:
    marker = {"color": colours(report)[name]} | ({"size": 5} if kind == "scatter" else {})
    return {"type": kind, "name": _text(name), "x": series[0], "y": series[1], "marker": marker}


def _axes(across: str, up: str, tick_format: str, ticks: Report | None = None) -> Report:
    return {
        "xaxis": {"title": {"text": across}, **(ticks or {})},
        "yaxis": {"title": {"text": up}, "tickformat": tick_format},
    }


def _over_bins(report: Report, up: str, tick_format: str) -> Report:
    bins = report["arms"][report["control"]]["by_coldness"]
    edge = [part["n_from"] for part in bins].index(report["settings"]["n_th"]) - 0.5
    line = {"type": "line", "x0": edge, "x1": edge, "yref": "paper", "y0": 0, "y1": 1}
    layout = _axes(
        "Position-weighted impressions so far (EC)",
        up,
        tick_format,
        {"type": "category", "tickfont": {"size": 11}},
    )
    return layout | {"shapes": [line | {"line": {"dash": "dot", "width": 1.5, "color": _GREY}}]}


def _bins(arm: Report) -> list[str]:
    return [
        "more" if part["n_to"] is None else f"< {part['n_to']:,g}" if part["n_to"] else "0"
        for part in arm["by_coldness"]
    ]


def _day_ticks(report: Report) -> Report:
    return {"dtick": report["days"] // 15 + 1, "tick0": 0, "zeroline": False}


def _from(first: int, values: Sequence[Any]) -> Series:
    return list(range(first, first + len(values))), values


def _gaps(entries: list[Report], end: str) -> list[float]:
    return [0 if entry[end] is None else abs(entry[end] - entry["lift"]) for entry in entries]


def _text(name: str) -> str:
    """Plotly reads tags in labels."""
    return escape(name, quote=False)
