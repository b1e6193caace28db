"""What `exploration export` writes, loaded in an ad server."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow.parquet as pq

from exploration.config.auction import Auction
from exploration.config.spec import policy_class
from exploration.errors import UserError
from exploration.serving.assignment import assign
from exploration.serving.page import Page
from exploration.serving.policy import Candidates, Policy
from exploration.serving.propensity import propensities

SETTINGS = "export.json"
EDITION = "edition"


class _Table:
    """Values by name. The name None stands for every one that is not listed."""

    def __init__(self, path: Path, keys: Sequence[str], edition: str) -> None:
        table = pq.ParquetFile(path).read()
        if (table.schema.metadata or {}).get(EDITION.encode()) != edition.encode():
            raise ValueError(f"{path.name} is from another export. If one is being written, try again")
        names = zip(*(table[key].to_pylist() for key in keys), strict=True)
        self.rows = {name: row for row, name in enumerate(names)}
        # pyarrow's own to_numpy would import pandas.
        self._columns = {
            name: np.from_dlpack(table[name].combine_chunks())
            for name in table.column_names
            if name not in keys
        }

    def take(self, rows: list[int]) -> dict[str, np.ndarray]:
        return {name: values[rows] for name, values in self._columns.items()}


@dataclass(frozen=True)
class ExportedArm:
    name: str
    policy: Policy
    auction: Auction
    model: str
    """The click model's address in MLflow."""
    blacklist: frozenset[str]
    devices: Mapping[str, float]
    _ads: _Table
    _pairs: _Table

    def admitted(self, ad_ids: Sequence[str], rng: np.random.Generator) -> np.ndarray:
        """A mask of the ads whose budgets let them into this auction."""
        return rng.random(len(ad_ids)) < self._of_ads(ad_ids)["throttle"]

    def inputs(self, query: str, ad_ids: Sequence[str], device: str | None = None) -> dict[str, Any]:
        """Every argument of `serve` but the bids, for one search."""
        scores = self._of_ads(ad_ids) | self._pairs.take([self._pair(query, ad) for ad in ad_ids])
        scores["volume"] = scores["volume"] * scores["throttle"]
        return {
            "pctrs": np.minimum(scores["pctr"] * self.devices.get(device or "unknown", 1), 1).astype(float),
            "impressions": scores["n"].astype(float),
            "policy": self.policy,
            "auction": self.auction,
            "blacklisted": np.array([ad in self.blacklist for ad in ad_ids], bool),
        } | {name: scores[name].astype(float) for name in Candidates._field_defaults if name in scores}

    def logged(self, bids: Sequence[float], inputs: dict[str, Any], page: Page) -> tuple[dict, dict]:
        """The log table's columns for what `serve` did: those of the search, and arrays by candidate."""
        offsets, prices, coin = (
            np.array([0, len(bids)]),
            np.asarray(bids, float),
            np.array([len(page.explored) > 0]),
        )
        known = {name: value for name, value in inputs.items() if name != "policy"}
        candidates = Candidates(offsets=offsets, bids=prices, keys=np.zeros(1, np.int64), **known)
        boosted = page.pctrs > candidates.pctrs
        chances = self.policy.boost_probabilities(candidates, np.arange(1))
        chances = (boosted if chances is None else chances).astype(float)
        propensity = propensities(self.policy, coin, offsets, prices * (chances > 0), boosted)
        of_search = {
            "coin": int(coin[0]),
            "propensity": propensity[0],
            "north_reserve": self.auction.north_reserve,
        }
        return of_search | {"arm": self.name}, {
            "bid": prices,
            "pctr": candidates.pctrs,
            "boosted_pctr": page.pctrs,
            "position": page.positions,
            "price": page.prices,
            "n": candidates.impressions,
            "boost_probability": chances * self.policy.epsilon,
        }

    def _of_ads(self, ad_ids: Sequence[str]) -> dict[str, np.ndarray]:
        rows = self._ads.rows
        return self._ads.take([rows.get((ad,), rows[None,]) for ad in ad_ids])

    def _pair(self, query: str, ad: str) -> int:
        rows = self._pairs.rows
        return next(
            rows[key] for key in ((query, ad), (None, ad), (query, None), (None, None)) if key in rows
        )


@dataclass(frozen=True)
class Export:
    experiment: str
    day: int
    """The day that it is for."""
    salt: int
    shares: Mapping[str, float]
    arms: Mapping[str, ExportedArm]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        try:
            about = json.loads((folder / SETTINGS).read_bytes())
            tables = {
                name: _Table(folder / name, keys, about[EDITION])
                for name, keys in {
                    arm[kind]: keys
                    for arm in about["arms"].values()
                    for kind, keys in (("ads", ["ad_id"]), ("pairs", ["query", "ad_id"]))
                }.items()
            }
            arms = {name: _arm(name, about, tables) for name in about["arms"]}
            return cls(
                about["experiment"],
                about["day"],
                about["assignment"]["salt"],
                about["assignment"]["shares"],
                arms,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"Cannot load the export in {folder}: {error}.") from None

    def arm_of(self, user_id: str) -> ExportedArm:
        return self.arms[assign(user_id, self.shares, self.salt)]


def _arm(name: str, about: dict[str, Any], tables: dict[str, _Table]) -> ExportedArm:
    arm = about["arms"][name]
    return ExportedArm(
        name,
        policy_class(arm["policy"]).parse(arm["parameters"], f"The policy of {name!r}"),
        Auction.parse(arm["auction"], f"The auction of {name!r}"),
        arm["model"],
        frozenset(about["blacklist"]),
        arm["devices"],
        tables[arm["ads"]],
        tables[arm["pairs"]],
    )
