"""The report as a table. It needs only the keys that `report`, `analyze` and `compare` have in common."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from exploration.analysis import Report
from exploration.report import wording

_COLOURS = {"ship": "green", "continue": "yellow", "stop": "red", "invalid": "magenta"}
_POINTS = 8


def show(report: Report) -> None:
    console = _console()
    facts = [wording.counted(report["days"], "day"), f"evidence: {report['evidence']}"]
    console.print(Text.assemble((_plain(report.get("name", "Report")), "bold"), f" ({', '.join(facts)})"))
    control = report["arms"][report["control"]]
    for name, arm in wording.treatments(report).items():
        verdict = arm.get("verdict") or ""
        heading = Text.assemble("\n", (_plain(name), "bold"), ": ")
        heading.append(verdict.upper(), f"bold {_COLOURS.get(verdict, '')}")
        console.print(heading)
        for line in filter(None, [arm.get("reason"), *arm.get("notes", [])]):
            console.print(_plain(line))
        console.print(_table({report["control"]: control, name: arm}))
    if len(report["arms"]) == 1:
        console.print(_table(report["arms"]))
    if all(arm.get("cold_fraction") for arm in report["arms"].values()):
        console.print(_curves(report["arms"]))
    for line in _footnotes(report):
        console.print(_plain(line), style="dim")


def show_plan(plan: Report) -> None:
    console = _console()
    console.print(
        f"{plan['name']}: lifts shown with {plan['power']:.0%} power, "
        f"from a pilot of {wording.counted(plan['pilot_days'], 'day')} (evidence: {plan['evidence']})"
    )
    headers = [f"Days for {wording.percent(plan['lift'])}", f"Smallest lift on day {plan['days']}"]
    for name, metrics in plan["arms"].items():
        table = _empty_table(name, headers)
        for metric, entry in metrics.items():
            needed = str(entry["days_needed"] or "n/a")
            table.add_row(wording.label(metric), needed, wording.percent(entry["detectable_lift"]))
        console.print(table)
        for metric, entry in metrics.items():
            if "reason" in entry:
                console.print(f"{wording.label(metric)}: {entry['reason']}", style="dim")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _table(arms: dict[str, Report]) -> Table:
    """Control's values, then those of the arm compared with it, if there is one."""
    compared = len(arms) > 1
    table = _empty_table("Metric", [*arms, *(["Lift", "Interval"] if compared else [])])
    for metric, entry in list(arms.values())[-1]["metrics"].items():
        values = [wording.number(arm["metrics"].get(metric, {}).get("value")) for arm in arms.values()]
        lift = [wording.percent(entry.get("lift")), wording.span(entry)] if compared else []
        clear = entry.get("low") is not None and (entry["low"] > 0 or entry["high"] < 0)
        table.add_row(wording.label(metric), *values, *lift, style="bold" if clear else None)
    for size in "searches", "users":
        table.add_row(size.title(), *(f"{arm.get(size) or 0:,.0f}" for arm in arms.values()), style="dim")
    return table


def _curves(arms: dict[str, Report]) -> Table:
    """The curves that `cold_days` is the area under. `compare` has only one kind."""
    curves = {name: arm.get("own_cold_fraction") or arm["cold_fraction"] for name, arm in arms.items()}
    last = min(map(len, curves.values())) - 1
    days = sorted({round(last * point / (_POINTS - 1)) for point in range(_POINTS)})
    table = _empty_table("f(t), day", [str(day) for day in days])
    for name, curve in curves.items():
        table.add_row(_plain(name), *(f"{curve[day]:.3f}" for day in days))
    return table


def _empty_table(first: str, headers: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, overflow="fold")
    for header in headers:
        table.add_column(_plain(header), justify="right", overflow="fold")
    return table


def _footnotes(report: Report) -> list[str]:
    gaps: dict[str, dict[str, None]] = {}
    for arm in wording.treatments(report).values():
        for metric, entry in arm["metrics"].items():
            if entry.get("reason"):
                gaps.setdefault(entry["reason"], {})[wording.label(metric)] = None
    return [
        *([wording.interval_note(report)] if "settings" in report else []),
        *(f"n/a ({', '.join(labels)}): {reason}" for reason, labels in gaps.items()),
        *(check["detail"] for check in report.get("checks", []) if _worth_saying(check, report)),
        *report.get("notes", []),
        *(f"Assumed: {assumption}" for assumption in report.get("assumptions", [])),
    ]


def _worth_saying(check: Report, report: Report) -> bool:
    return check["name"] != "mixed_users" or report["mixed_users"] > 0


def _plain(text: str) -> str:
    """Names from a log may hold the control characters that steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
