"""A click model together with the counts that it looks ads up in: what is registered in MLflow."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exploration.click_model.counters import NEWCOMER, Counters
from exploration.click_model.hierarchy import ADVERTISER, CREATIVE, PAIR, VINTAGE, Hierarchy, Ids, Level
from exploration.click_model.model import ClickModel, Columns
from exploration.errors import UserError
from exploration.records import Catalog

_COLUMNS = {
    ADVERTISER: ("advertiser_id",),
    CREATIVE: ("ad_id",),
    VINTAGE: ("ad_id",),
    PAIR: ("query", "ad_id"),
}
_SEPARATOR = "\x1f"
_NUMBER = r"^\d{1,18}$"


def columns_of(levels: Iterable[str]) -> list[str]:
    """The columns of a log that identify these levels."""
    return list(dict.fromkeys(column for level in levels for column in _COLUMNS.get(level, (level,))))


def level_ids(rows: pa.Table, level: str) -> pa.Array:
    """As text. A missing id is the empty one."""
    parts = [rows[column].cast(pa.string()).fill_null("") for column in columns_of([level])]
    return pc.binary_join_element_wise(*parts, _SEPARATOR).combine_chunks()


def id_numbers(rows: pa.Table, level: str) -> np.ndarray:
    """0 for an id that is not a whole number."""
    ids = level_ids(rows, level)
    return pc.if_else(pc.match_substring_regex(ids, _NUMBER), ids, "0").cast(pa.float32()).to_numpy()


def _names(catalog: Catalog, level: str, numbers: np.ndarray) -> pa.Array:
    if level == PAIR:
        queries, ads = (
            catalog.queries.take(catalog.pair_query[numbers]),
            catalog.ads.take(catalog.pair_ad[numbers]),
        )
        return level_ids(pa.table({"query": queries, "ad_id": ads}), PAIR)
    return {"query": catalog.queries, ADVERTISER: catalog.advertisers}.get(level, catalog.ads).take(numbers)


@dataclass(frozen=True)
class Bundle:
    model: ClickModel
    hierarchy: Hierarchy
    names: dict[str, pa.Array]
    """For each level, the ids in the order of its counts."""
    position_weights: tuple[float, ...]
    device_factors: dict[str, float]

    @classmethod
    def of(cls, model: ClickModel, counters: Counters, catalog: Catalog, weights: tuple[float, ...]) -> Self:
        levels, names = {}, {}
        for name, level in counters.hierarchy.levels.items():
            seen = np.flatnonzero(counters.vintage if name == VINTAGE else level.ec)
            rows = level.rows(
                np.append(counters.vintage[seen], NEWCOMER) if name == VINTAGE else np.append(seen, -1)
            )
            levels[name] = Level(level.ec[rows], level.clicks[rows], level.expected[rows], level.variance)
            names[name] = _names(catalog, name, seen)
        devices = dict(zip(catalog.devices.to_pylist(), counters.device_factors.tolist(), strict=False))
        return cls(model, counters.hierarchy._replace(levels=levels), names, weights, devices)

    @property
    def columns(self) -> list[str]:
        """What `predict` needs. `position` is optional, and so is `device` unless it is listed."""
        return columns_of(self.names)

    def features(self, rows: pa.Table) -> Columns:
        if missing := [column for column in self.columns if column not in rows.column_names]:
            raise UserError(
                f"The model needs the column {missing[0]!r}, which the rows to score do not have."
            )
        ids: Ids = {
            level: pc.index_in(level_ids(rows, level), names.cast(pa.string())).fill_null(-1).to_numpy()
            for level, names in self.names.items()
        }
        numbered = [level for level in self.names if f"{level}_number" in self.model.columns]
        return self.hierarchy.features(ids) | {
            f"{level}_number": id_numbers(rows, level) for level in numbered
        }

    def predict(self, rows: pa.Table) -> np.ndarray:
        """The probability of a click at each row's position, or at the top where it has none."""
        pctr = self.model.predict(self.features(rows))
        if "position" in rows.column_names:
            position = rows["position"].cast(pa.int64()).fill_null(1).to_numpy()
            pctr *= np.array(self.position_weights)[np.clip(position, 1, len(self.position_weights)) - 1]
        if self.device_factors and "device" in rows.column_names:
            device = pc.index_in(level_ids(rows, "device"), pa.array(list(self.device_factors))).fill_null(-1)
            pctr *= np.array([*self.device_factors.values(), 1])[device.to_numpy()]
        return np.minimum(pctr, 1 - 1e-6)

    def counts(self) -> pa.Table:
        """All but the model, as one table. A null id stands for every id that is not listed."""
        about = {
            "rate": self.hierarchy.rate,
            "variances": {name: level.variance for name, level in self.hierarchy.levels.items()},
            "position_weights": self.position_weights,
            "device_factors": self.device_factors,
        }
        parts = []
        for name, level in self.hierarchy.levels.items():
            ids = pa.concat_arrays([self.names[name].cast(pa.string()), pa.nulls(1, pa.string())])
            parts.append(
                pa.table([pa.repeat(name, len(ids)), ids, *level[:3]], ["level", "id", *Level._fields[:3]])
            )
        return pa.concat_tables(parts).replace_schema_metadata({"about": json.dumps(about)})

    @classmethod
    def from_counts(cls, model: ClickModel, counts: pa.Table) -> Self:
        about, levels, names = json.loads(counts.schema.metadata[b"about"]), {}, {}
        for name, variance in about["variances"].items():
            rows = counts.filter(pc.field("level") == name)
            ec, clicks, expected = (rows[part].to_numpy() for part in Level._fields[:3])
            levels[name], names[name] = (
                Level(ec, clicks, expected, variance),
                rows["id"].combine_chunks()[:-1],
            )
        hierarchy = Hierarchy(about["rate"], levels)
        return cls(model, hierarchy, names, tuple(about["position_weights"]), about["device_factors"])
