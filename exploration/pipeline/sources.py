"""From a spec's `traffic.source` to traffic."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from exploration.config.markets import MARKETS
from exploration.config.spec import Spec
from exploration.errors import UserError, suggestion
from exploration.records import Evidence
from exploration.replay.traffic import Traffic
from exploration.simulator.builtin import builtin_table
from exploration.simulator.market import FOREVER, TABLE, Market
from exploration.storage import catalog, snapshots
from exploration.storage.experiments import Experiment


class Source(NamedTuple):
    spec: Spec
    """With what the source settles, such as a log's position weights."""
    evidence: Evidence
    assumptions: list[str]
    table: pa.Table

    def traffic(self) -> Market:
        return Market(self.table, self.spec)


_loaded: dict[tuple[str, int], Traffic] = {}


def open_source(spec: Spec) -> Source:
    name = spec.traffic.source
    if name in MARKETS:
        return Source(spec, "simulated", [], builtin_table(spec.traffic, spec.days))
    if ("." in name or "/" in name) and Path(name).expanduser().exists():
        return _from_table(spec)
    from exploration.pipeline import logs

    if logs.exists(name):
        return _fitted(spec, logs.shown(name))
    if Path(name).exists():
        return _from_table(spec)
    known = [*MARKETS, *(log.name for log in logs.listed())]
    raise UserError(
        f"traffic.source {name!r} is not a built-in market, a file or an imported log. "
        f"{suggestion(name, known)}"
    )


def store(connection: Connection, experiment: Experiment, table: pa.Table) -> Traffic:
    """The market is kept with the experiment, so that workers need no file and later days cannot differ."""
    market = Market(table, experiment.spec)
    snapshots.save(connection, experiment.id, "market", 0, table)
    catalog.extend(connection, experiment.id, market.catalog, experiment.spec.shares)
    return _remembered(experiment, market)


def extend(connection: Connection, experiment: Experiment, days_before: int) -> None:
    """A built-in market gains the ads that arrive on the added days."""
    spec = experiment.spec
    if spec.traffic.source in MARKETS:
        later = builtin_table(spec.traffic, spec.days).filter(pc.field("first_day") > days_before)
        store(
            connection,
            experiment,
            pa.concat_tables([snapshots.load(connection, experiment.id, "market", 0), later]),
        )


def traffic_of(connection: Connection, experiment: Experiment) -> Traffic:
    if traffic := _loaded.get((experiment.token, experiment.spec.days)):
        return traffic
    return _remembered(
        experiment, Market(snapshots.load(connection, experiment.id, "market", 0), experiment.spec)
    )


def _remembered(experiment: Experiment, traffic: Traffic) -> Traffic:
    _loaded.clear()
    _loaded[experiment.token, experiment.spec.days] = traffic
    return traffic


def _from_table(spec: Spec) -> Source:
    from exploration.importers.market import read_market

    table = read_market(Path(spec.traffic.source).expanduser()).select(TABLE.names).cast(TABLE)
    # Old ads take part in the whole warm-up, however long it is.
    first_day = pc.if_else(pc.less_equal(table["first_day"], 0), -FOREVER, table["first_day"]).cast(
        pa.int32()
    )
    return Source(
        spec, "simulated", [], table.set_column(TABLE.names.index("first_day"), "first_day", first_day)
    )


def _fitted(spec: Spec, shown: pa.Table) -> Source:
    from exploration.simulator.fitted import fit_market

    fitted = fit_market(shown, spec)
    auction = spec.auction.model_dump() | {"position_weights": fitted.position_weights}
    return Source(spec.changed(auction=auction), "fitted", fitted.assumptions, fitted.table)
