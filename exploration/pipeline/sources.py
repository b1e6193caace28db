"""From a spec's `traffic.source` to traffic."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from exploration.config.markets import MARKETS
from exploration.config.spec import Spec
from exploration.errors import UserError, suggestion
from exploration.importers.market import read_market
from exploration.pipeline import impressions, live, logs, recordings
from exploration.pipeline.recordings import RecordedSource
from exploration.records import Evidence
from exploration.replay.traffic import Traffic
from exploration.simulator.builtin import builtin_table
from exploration.simulator.fitted import fit_market
from exploration.simulator.market import FOREVER, TABLE, Market
from exploration.storage import catalog, snapshots
from exploration.storage.experiments import Experiment
from exploration.storage.logs import Log


class MarketSource(NamedTuple):
    spec: Spec
    """With what the source settles, such as a log's position weights."""
    evidence: Evidence
    assumptions: list[str]
    table: pa.Table

    def traffic(self) -> Market:
        return Market(self.table, self.spec)

    def save(self, connection: Connection, experiment_id: int) -> None:
        snapshots.save(connection, experiment_id, "market", 0, self.table)


Source = MarketSource | RecordedSource

_loaded: dict[tuple[str, int], Traffic] = {}


def open_source(spec: Spec) -> Source:
    name = spec.traffic.source
    if spec.traffic.watch:
        raise UserError(
            "A live test has no traffic to replay. Give traffic.source in place of traffic.watch."
        )
    is_file = ("." in name or "/" in name) and Path(name).expanduser().exists()
    if name not in MARKETS and not is_file and logs.exists(name):
        return _from_log(spec, logs.get(name))
    if spec.traffic.recorded:
        raise UserError(f"traffic.recorded needs an imported log, and {name!r} is not one.")
    if name in MARKETS:
        return MarketSource(spec, "simulated", [], builtin_table(spec.traffic, spec.days))
    if is_file or Path(name).exists():
        return _from_table(spec)
    known = [*MARKETS, *(log.name for log in logs.listed())]
    raise UserError(
        f"traffic.source {name!r} is not a built-in market, a file or an imported log. "
        f"{suggestion(name, known)}"
    )


def store(connection: Connection, experiment: Experiment, source: Source) -> Traffic:
    """The source is kept with the experiment, so that workers need no file and later days cannot differ."""
    traffic = source.traffic()
    source.save(connection, experiment.id)
    catalog.extend(connection, experiment.id, traffic.catalog, experiment.spec.shares)
    return _remembered(experiment, traffic)


def last_day(connection: Connection, experiment: Experiment, spec: Spec) -> int:
    """The spec's `days`, as far as the experiment's source goes."""
    if not experiment.spec.traffic.recorded:
        return spec.days
    return recordings.days_to_replay(spec, len(recordings.stored_dates(connection, experiment)))


def extend(connection: Connection, experiment: Experiment, days_before: int) -> None:
    """A built-in market gains the ads that arrive on the added days."""
    spec = experiment.spec
    if spec.traffic.source in MARKETS and not spec.traffic.watch:
        later = builtin_table(spec.traffic, spec.days).filter(pc.field("first_day") > days_before)
        table = pa.concat_tables([snapshots.load(connection, experiment.id, "market", 0), later])
        store(connection, experiment, MarketSource(spec, "simulated", [], table))


def traffic_of(connection: Connection, experiment: Experiment) -> Traffic:
    spec = experiment.spec
    if spec.traffic.watch:
        return live.traffic_of(connection, experiment)
    if traffic := _loaded.get((experiment.token, spec.days)):
        return traffic
    if spec.traffic.recorded:
        return _remembered(experiment, recordings.stored_traffic(connection, experiment))
    return _remembered(experiment, Market(snapshots.load(connection, experiment.id, "market", 0), spec))


def _remembered(experiment: Experiment, traffic: Traffic) -> Traffic:
    _loaded.clear()
    _loaded[experiment.token, experiment.spec.days] = traffic
    return traffic


def _from_table(spec: Spec) -> Source:
    table = read_market(Path(spec.traffic.source).expanduser()).select(TABLE.names).cast(TABLE)
    # Old ads take part in the whole warm-up, however long it is.
    first_day = pc.if_else(pc.less_equal(table["first_day"], 0), -FOREVER, table["first_day"]).cast(
        pa.int32()
    )
    return MarketSource(
        spec, "simulated", [], table.set_column(TABLE.names.index("first_day"), "first_day", first_day)
    )


def _from_log(spec: Spec, log: Log) -> Source:
    wanted, obstacle = spec.traffic.recorded, recordings.obstacle(log)
    if wanted or (wanted is None and not obstacle):
        return recordings.open_recorded(spec, log)
    fitted = fit_market(impressions.shown(log.name), spec)
    auction = spec.auction.model_dump() | {"position_weights": fitted.position_weights}
    why = [f"A market is fitted to the log, whose own auctions cannot be replayed: {obstacle}."] * bool(
        obstacle
    )
    return MarketSource(spec.changed(auction=auction), "fitted", [*fitted.assumptions, *why], fitted.table)
