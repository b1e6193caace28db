"""The three pictures of a training run, as SVG from a template, which is far quicker than Matplotlib."""

from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader

from exploration.click_model.evaluation import Scored

_TEMPLATES = Environment(loader=PackageLoader("exploration.tracking"), autoescape=True)
_EC_BOUNDS = np.array([1e-9, 10, 50, 150, 500, 2000, 10_000])
_EC_LABELS = (
    "0 (frozen)",
    "under 10",
    "10 to 50",
    "50 to 150",
    "150 to 500",
    "500 to 2,000",
    "2,000 to 10,000",
    "over 10,000",
)


def draw(folder: Path, scored: Scored | None, importance: dict[str, float]) -> None:
    folder.mkdir()
    ranked = sorted(importance.items(), key=lambda item: -item[1])
    total = sum(importance.values()) or 1
    _bars(
        folder / "importance.svg",
        "Share of what the learner adds to the shrunk rate",
        [n for n, _ in ranked],
        {"importance": [v / total for _, v in ranked]},
    )
    if scored is None:
        return
    order = np.argsort(scored.pctr)
    tenths = np.empty(len(order), int)
    tenths[order] = 10 * (np.cumsum(scored.impressions[order]) - 1) // scored.impressions.sum()
    _rates(
        folder / "calibration.svg",
        "CTR by tenth of predicted CTR",
        scored,
        tenths,
        tuple(f"tenth {i}" for i in range(1, 11)),
    )
    _rates(
        folder / "bias_by_ec.svg",
        "CTR by the ad's EC",
        scored,
        np.searchsorted(_EC_BOUNDS, scored.n, "right"),
        _EC_LABELS,
    )


def _rates(path: Path, title: str, scored: Scored, bins: np.ndarray, labels: tuple[str, ...]) -> None:
    impressions, predicted, clicks = scored.binned(bins)
    used = np.flatnonzero(impressions)
    series = {"predicted": predicted[used] / impressions[used], "actual": clicks[used] / impressions[used]}
    _bars(
        path,
        title,
        [f"{labels[i]} ({clicks[i]:,.0f} clicks)" for i in used],
        {k: v.tolist() for k, v in series.items()},
    )


def _bars(path: Path, title: str, labels: list[str], series: dict[str, list[float]]) -> None:
    longest = max(max(values) for values in series.values()) or 1
    path.write_text(
        _TEMPLATES.get_template("bars.svg").render(
            title=title, labels=labels, series=series, longest=longest
        ),
        "utf-8",
    )
