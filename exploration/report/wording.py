"""The words and number formats that the terminal and the page share."""

from math import floor, log10

from exploration.analysis import Report
from exploration.analysis.metrics import COLD_DAYS, LABELS

EVIDENCE = {
    "simulated": "Searches, ads and clicks all come from a simulated market.",
    "fitted": "Real searches or ads, with clicks drawn from a model fitted to the log.",
    "observed": "Real outcomes of a live test.",
}
_RECENT_TRAININGS = 3


def number(value: float | None) -> str:
    """Four significant digits, never in scientific notation."""
    if not value:
        return "n/a" if value is None else "0"
    return f"{value:,.{min(max(3 - floor(log10(abs(value))), 0), 8)}f}"


def percent(lift: float | None) -> str:
    if lift is None:
        return "n/a"
    return "over +9999%" if lift >= 100 else f"{lift:+.{2 if abs(lift) < 1 else 0}%}"


def span(entry: Report) -> str:
    return "" if entry.get("low") is None else f"{percent(entry['low'])} to {percent(entry['high'])}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def label(metric: str) -> str:
    return LABELS.get(metric, metric)


def treatments(report: Report) -> dict[str, Report]:
    return {name: arm for name, arm in report["arms"].items() if name != report["control"]}


def headline(report: Report) -> str:
    lines = [
        f"{name}: {arm['verdict']} (RPM {percent(arm['metrics']['rpm']['lift'])}, "
        f"days cold {percent(arm['metrics'][COLD_DAYS]['lift'])})"
        for name, arm in treatments(report).items()
    ]
    return "; ".join(lines) or f"RPM {number(report['arms'][report['control']]['metrics']['rpm']['value'])}"


def interval_note(report: Report) -> str:
    settings = report["settings"]
    validity = "valid however often they are read" if settings["sequential"] else "valid for one reading"
    allowances = [
        *(["corrected for the number of arms"] if len(report["arms"]) > 2 else []),
        *(["with learning noise included"] if report["learning"] == "isolated" else []),
    ]
    adjusted = " Lifts are adjusted for each user's pre-period (CUPED)." if report["cuped"] else ""
    return f"Intervals are {settings['confidence'] * 100:g}%, {', '.join([validity, *allowances])}.{adjusted}"


def kept_models(models: list[Report]) -> list[str]:
    """Notes on the trainings after which the previous model stayed in service."""
    kept: dict[tuple[int, str], list[str]] = {}
    for training in models:
        if training["decision"] != "promoted":
            kept.setdefault((training["day"], training["reason"].rstrip(".")), []).append(training["arm"])
    notes = [
        f"The previous model stayed after day {day} ({', '.join(arms)}): {reason}."
        for (day, reason), arms in list(kept.items())[-_RECENT_TRAININGS:]
    ]
    if earlier := len(kept) - len(notes):
        notes.append(f"It also stayed after {counted(earlier, 'earlier training')}, listed with the models.")
    return notes
