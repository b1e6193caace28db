"""An experiment's own log, as the log table."""

from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from exploration.errors import UserError
from exploration.importers import writing
from exploration.importers.formats import LOG
from exploration.importers.workspace import Workspace, exact_path, workspace
from exploration.pipeline import live, logs, recordings
from exploration.pipeline.connection import connect
from exploration.pipeline.replaying import NORTH_RESERVES
from exploration.records import ROWS, Fate
from exploration.replay import recorded
from exploration.report.files import replacing
from exploration.serving.propensity import propensities
from exploration.storage import catalog, days, experiments, snapshots
from exploration.storage.database import lock
from exploration.storage.experiments import Experiment

# An ad that its budget kept out took no part in the auction, so it is left out.
_ROWS = f"""
    WITH matched AS (
        SELECT search, generate_subscripts(ad, 1) AS place, unnest(ad) AS ad, unnest(bid) AS bid,
            unnest(pctr) AS pctr, unnest(boosted_pctr) AS boosted_pctr, unnest(n) AS n,
            unnest(boost_probability) AS boost_probability, unnest(fate) AS fate
        FROM candidates
    ), entries AS (
        SELECT matched.*, position, click, price FROM matched LEFT JOIN impressions USING (search, ad)
        WHERE fate != {int(Fate.OUT_OF_BUDGET)}
        UNION ALL BY NAME
        SELECT search, position AS place, ad, bid, pctr, boosted_pctr, position, click, price
        FROM impressions ANTI JOIN candidates USING (search)
    )
    SELECT '{{day}}-' || search AS search_id, TIMESTAMPTZ '{{date}}' + to_seconds(second) AS time,
        user_key::VARCHAR AS user_id, query, arm, device, ad, bid, pctr, boosted_pctr,
        position::INTEGER AS position, click::INTEGER AS click, price, coin, n::DOUBLE AS n,
        boost_probability::DOUBLE AS boost_probability
    FROM searches LEFT JOIN entries USING (search) ORDER BY search, place"""


def export_log(name: str, path: Path) -> tuple[Experiment, range, int]:
    """Of the finished days whose rows are still kept. Returns those days, and how many rows they had."""
    write = writing.writer_for(path)
    with connect().transaction() as connection:
        lock(connection, f"experiment {name}", shared=True)
        experiment = experiments.get(connection, name)
        kept = [p.day for p in days.partitions(connection, experiment.id) if p.table in ROWS]
        if not (finished := range(min(kept, default=experiment.day + 1), experiment.day + 1)):
            raise UserError(f"Experiment {name!r} has no rows: it has finished no day, or they were pruned.")
        watched = experiment.spec.traffic.watch
        tables = _observed(experiment, finished) if watched else _replayed(connection, experiment, finished)
        with replacing(path, make_folder=True) as partial:
            return experiment, finished, write(partial, tables)


def _observed(experiment: Experiment, finished: range) -> Iterator[pa.Table]:
    calendar = live.calendar(experiment)
    for when in filter(None, map(calendar.date_of, finished)):
        with logs.opened(live.log_name(experiment.name), dates=[when]) as rows:
            columns = ", ".join(
                "time::TIMESTAMPTZ AS time" if c == "time" else f'"{c}"' for c in rows.columns
            )
            yield from map(pa.table, rows.space.batches(f"SELECT {columns} FROM rows ORDER BY row"))


def _replayed(connection: Connection, experiment: Experiment, finished: range) -> Iterator[pa.Table]:
    known, arms = catalog.read(connection, experiment.id), list(experiment.spec.shares)
    dates = _dates(connection, experiment)
    for day in finished:
        reserves = snapshots.load_json(connection, experiment.id, NORTH_RESERVES, day)
        with workspace() as space:
            _load(connection, space, experiment, day)
            for rows in recorded.whole_searches(space.batches(_ROWS.format(day=day, date=dates[day - 1]))):
                ad, arm = rows["ad"], rows["arm"]
                columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {
                    "query": known.queries.take(rows["query"]),
                    "arm": pa.array(arms).take(arm),
                    "device": known.devices.take(rows["device"]),
                    "ad_id": known.ads.take(ad),
                    "advertiser_id": known.advertisers.take(pc.take(known.ad_advertiser, ad)),
                    "propensity": _propensities(experiment, rows),
                    "north_reserve": pc.take([reserves[name] for name in arms], arm),
                }
                yield pa.table({name: columns[name] for name in LOG.columns if name in columns})


def _dates(connection: Connection, experiment: Experiment) -> list[date]:
    """Simulated days have none of their own, and count from the date when the experiment was made."""
    if experiment.spec.traffic.recorded:
        return recordings.stored_dates(connection, experiment)
    return [experiment.created_at.date() + timedelta(day) for day in range(experiment.day)]


def _load(connection: Connection, space: Workspace, experiment: Experiment, day: int) -> None:
    path = space.folder / "day.csv"
    for table, schema in ROWS.items():
        with path.open("wb", buffering=2**20) as file:
            days.dump(connection, table, experiment.id, day, file)
        space.db.from_arrow(schema.empty_table()).create(table)
        space.run(f"COPY {table} FROM {exact_path(path)} (FORMAT csv, AUTO_DETECT false, HEADER false)")


def _propensities(experiment: Experiment, rows: pa.Table) -> np.ndarray:
    offsets = np.append(recorded.starts(rows), len(rows))
    coin, arm = (recorded.of_searches(rows, column).to_numpy() for column in ("coin", "arm"))
    weights = np.where(rows["boost_probability"].to_numpy() > 0, rows["bid"].to_numpy(), 0)
    boosted = rows["boosted_pctr"].to_numpy() > rows["pctr"].to_numpy()
    chances = np.zeros(len(coin))
    for number, policy in enumerate(experiment.spec.policies.values()):
        own = arm == number
        chances[own] = propensities(policy, coin & own, offsets, weights, boosted)[own]
    return np.repeat(chances, np.diff(offsets))
