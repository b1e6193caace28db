"""Training on an imported log, where no row's features may include its own click."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exploration.click_model import hierarchy
from exploration.click_model.bundle import Bundle, columns_of, id_numbers, level_ids
from exploration.click_model.counters import ID_LEVELS, LEVELS
from exploration.click_model.evaluation import Scored
from exploration.click_model.hierarchy import CREATIVE, PAIR, Hierarchy, Ids
from exploration.click_model.model import ClickModel, Columns
from exploration.click_model.positions import estimate_weights
from exploration.config.models import OTHER_COLUMNS, ModelSpec
from exploration.errors import UserError, suggestion

_FOLDS = 8
_LEAST_DAYS = 3
_NOT_LEVELS = {"position", "impressions", "clicks", "day", "bid", "pctr", *columns_of(LEVELS)}


@dataclass(frozen=True)
class Impressions:
    """A log's shown ads, with ids as numbers."""

    rows: pa.Table
    names: dict[str, pa.Array]
    ids: Ids

    @classmethod
    def of(cls, rows: pa.Table) -> Self:
        levels = [level for level in ID_LEVELS if set(columns_of([level])) <= set(rows.column_names)]
        levels += [
            column for column in rows.column_names if column not in _NOT_LEVELS and column not in LEVELS
        ]
        encoded = {level: pc.dictionary_encode(level_ids(rows, level)) for level in levels}
        ids = {level: codes.indices.to_numpy().astype(np.intp) for level, codes in encoded.items()}
        return cls(rows, {level: codes.dictionary for level, codes in encoded.items()}, ids)

    def __getitem__(self, column: str) -> np.ndarray:
        return self.rows[column].to_numpy()

    @property
    def days(self) -> np.ndarray | None:
        """Each row's day, if there are enough days to learn from one to the next."""
        timed = "day" in self.rows.column_names and len(pc.unique(self.rows["day"])) >= _LEAST_DAYS
        return self["day"] if timed else None

    def position_weights(self) -> np.ndarray:
        strata = [self.ids[level] for level in (CREATIVE, PAIR) if level in self.ids]
        # Both an ad's rank and its CTR may move from day to day, and from one device to another.
        settings = [ids for ids in (self.days, self.ids.get("device")) if ids is not None]
        if strata and settings:
            key = np.ravel_multi_index(
                [strata[-1], *settings], [ids.max() + 1 for ids in (strata[-1], *settings)]
            )
            strata.append(np.unique(key, return_inverse=True)[1])
        return estimate_weights(strata, self["position"], self["impressions"], self["clicks"])

    def levels(self, spec: ModelSpec) -> list[str]:
        for name in spec.features:
            if name not in (*self.ids, *LEVELS, OTHER_COLUMNS):
                raise UserError(
                    f"The model's feature {name!r} is not in the log. {suggestion(name, self.ids)}"
                )
        others = OTHER_COLUMNS in spec.features
        if levels := [name for name in self.ids if name in spec.features or (others and name not in LEVELS)]:
            return levels
        raise UserError("The log has none of the columns that the model's features are made from.")


def train(spec: ModelSpec, rows: pa.Table) -> Bundle:
    log = Impressions.of(rows)
    if not 0 < log["clicks"].sum() < log["impressions"].sum():
        raise UserError("A click model needs some impressions that were clicked and some that were not.")
    levels, weights = log.levels(spec), log.position_weights()
    ec, clicks = log["impressions"] * weights[log["position"] - 1], log["clicks"].astype(float)
    numbers = _numbers(log, levels) if spec.id_numbers else {}

    def counted(evidence: np.ndarray) -> Hierarchy:
        used = np.flatnonzero(evidence)
        ids = {level: log.ids[level][used] for level in levels}
        return hierarchy.fit(ids, (ec * evidence)[used], (clicks * evidence)[used])

    examples = [
        counted(evidence).features({level: log.ids[level][held] for level in levels})
        | {name: values[held] for name, values in (numbers | {"ec": ec, "clicks": clicks}).items()}
        for evidence, held in _splits(spec, log)
    ]
    counts = counted(np.ones(len(ec)) if log.days is None else _faded(spec, log.days, log.days.max() + 1))
    names = {level: log.names[level][: len(counts.levels[level].ec) - 1] for level in counts.levels}
    return Bundle(ClickModel.fit(spec, examples), counts, names, tuple(weights.tolist()), {})


def held_out(rows: pa.Table) -> tuple[np.ndarray, str]:
    """The rows to judge on when no test file is given, and what they are."""
    if "day" in rows.column_names and len(days := np.unique(rows["day"])) > _LEAST_DAYS:
        count = max(1, len(days) // 5)
        return rows["day"].to_numpy() >= days[-count], f"the last {count} of its {len(days)} days"
    return np.random.default_rng(0).random(len(rows)) < 0.2, "a random fifth of its rows"


def scored(pctr: np.ndarray, test: pa.Table, trained_on: pa.Table, weights: tuple[float, ...]) -> Scored:
    ads = pc.dictionary_encode(level_ids(trained_on, CREATIVE))
    ec = trained_on["impressions"].to_numpy() * np.take(
        weights, trained_on["position"].to_numpy() - 1, mode="clip"
    )
    n = np.append(np.bincount(ads.indices, ec), 0)[
        pc.index_in(level_ids(test, CREATIVE), ads.dictionary).fill_null(-1)
    ]
    return Scored(pctr, test["impressions"].to_numpy(), test["clicks"].to_numpy(), n)


def _splits(spec: ModelSpec, log: Impressions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """How much each row counts as evidence, and the rows that this evidence gives features to."""
    if (days := log.days) is not None:
        for day in np.unique(days)[1:][-spec.window :]:
            yield _faded(spec, days, day), np.flatnonzero(days == day)
    else:
        folds = np.random.default_rng(1).integers(_FOLDS, size=len(log.rows))
        for fold in range(_FOLDS):
            yield (folds != fold) * 1.0, np.flatnonzero(folds == fold)


def _faded(spec: ModelSpec, days: np.ndarray, today: int) -> np.ndarray:
    return (days < today) * 0.5 ** (np.maximum(today - 1 - days, 0) / spec.half_life)


def _numbers(log: Impressions, levels: list[str]) -> Columns:
    numbers = {f"{level}_number": id_numbers(log.rows, level) for level in levels if level != PAIR}
    return {name: values for name, values in numbers.items() if np.mean(values > 0) > 0.5}
