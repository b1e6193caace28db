"""What an ad server needs to serve an experiment's next day."""

import json
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from exploration.pipeline import replaying, sources
from exploration.pipeline.connection import connect
from exploration.records import Catalog
from exploration.replay.controls import plan_day
from exploration.replay.plan import Plan, Scores
from exploration.report.files import replacing
from exploration.serving.exported import EDITION, SETTINGS
from exploration.storage import experiments, trainings
from exploration.storage.database import lock

_UNSEEN = pa.nulls(1, pa.string())


def export(name: str, folder: Path) -> dict[str, Any]:
    """Returns the settings, which are written last."""
    with connect().transaction() as connection:
        lock(connection, f"experiment {name}")
        experiment = experiments.get(connection, name)
        spec, day, traffic = experiment.spec, experiment.day + 1, sources.traffic_of(connection, experiment)
        known = _with_unseen(traffic.catalog)
        scores = replaying.scores_of(connection, experiment, known, np.arange(len(known.pair_ad)), day)
        scope_of = {arm: scope.name for scope in spec.scopes for arm in scope.serves}
        plans = plan_day(spec, traffic, day, {arm: scores[scope] for arm, scope in scope_of.items()})
        trained = trainings.of_day(connection, experiment.id, day - 1)
    edition, arms = uuid4().hex, {}
    tables: dict[str, pa.Table] = {}
    for arm, plan in plans.items():
        files = {"ads": f"{arm}.ads.parquet", "pairs": f"{scope_of[arm]}.pairs.parquet"}
        tables |= {files["ads"]: _ads(known, plan), files["pairs"]: _pairs(known, plan.scores)}
        arms[arm] = files | {
            "policy": spec.arms[arm].policy,
            "parameters": plan.policy.model_dump(mode="json"),
            "auction": plan.auction.model_dump(mode="json"),
            "model": f"models:/{trained[arm].registered}/{trained[arm].champion}",
            "devices": dict(zip(known.devices.to_pylist(), plan.scores["device"].tolist(), strict=True)),
        }
    settings = {
        "experiment": name,
        "day": day,
        EDITION: edition,
        "assignment": {"salt": spec.seed, "shares": spec.shares},
        "blacklist": spec.blacklist,
        "arms": arms,
    }
    for file, table in tables.items():
        with replacing(folder / file, make_folder=True) as partial:
            pq.write_table(table.replace_schema_metadata({EDITION: edition}), partial)
    with replacing(folder / SETTINGS) as partial:
        partial.write_text(json.dumps(settings, indent=2))
    return settings


def _with_unseen(known: Catalog) -> Catalog:
    """With one more query, ad and advertiser, all nameless, so that the model scores what it has not met."""
    queries, ads = len(known.queries), len(known.ads)
    return Catalog(
        pa.concat_arrays([known.queries, _UNSEEN]),
        pa.concat_arrays([known.ads, _UNSEEN]),
        pa.concat_arrays([known.advertisers, _UNSEEN]),
        known.devices,
        np.append(known.ad_advertiser, len(known.advertisers)),
        np.concatenate([known.pair_query, np.arange(queries), np.full(ads + 1, queries)]),
        np.concatenate([known.pair_ad, np.full(queries, ads), np.arange(ads + 1)]),
    )


def _ads(known: Catalog, plan: Plan) -> pa.Table:
    throttle = np.ones(len(known.ads)) if plan.throttle is None else np.append(plan.throttle, 1)
    return pa.table({"ad_id": known.ads, "throttle": throttle} | _sized(plan.scores, len(known.ads)))


def _pairs(known: Catalog, scores: Scores) -> pa.Table:
    names = {"query": known.queries.take(known.pair_query), "ad_id": known.ads.take(known.pair_ad)}
    return pa.table(names | _sized(scores, len(known.pair_ad)))


def _sized(scores: Scores, size: int) -> Scores:
    return {name: values for name, values in scores.items() if name != "device" and len(values) == size}
