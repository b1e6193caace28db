"""A live experiment: its days are read from the logs in a watched folder, and not replayed."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from sqlalchemy import Connection

from exploration.config.spec import Spec
from exploration.errors import NotYet, UserError
from exploration.importers.options import ReadOptions
from exploration.pipeline import importing, logs, observed, watching
from exploration.pipeline.findings import Findings
from exploration.pipeline.logs import Rows
from exploration.pipeline.watching import Calendar
from exploration.records import Catalog, Served, Totals
from exploration.replay import recorded
from exploration.replay.ledger import Ledger
from exploration.replay.recording import Auctions, Recording
from exploration.storage import catalog, days, experiments, snapshots, trainings
from exploration.storage.experiments import Experiment
from exploration.storage.handoff import Handoff

_NEEDED = ("search_id", "time")
_LONGEST_PRE_PERIOD = 60


def with_defaults(spec: Spec) -> Spec:
    """A spec's defaults are meant for replay. A live test runs daily, and its arms share what they learn."""
    if spec.shards > 1:
        raise UserError("A live experiment replays nothing, so it has no use for shards. Remove that key.")
    given, folder = spec.model_dump(exclude_unset=True), watching.folder_of(spec).expanduser().resolve()
    traffic = {"warmup_days": _LONGEST_PRE_PERIOD} | given["traffic"] | {"watch": str(folder)}
    return spec.changed(**{"learning": "shared", "daily": True} | given | {"traffic": traffic})


def log_name(name: str) -> str:
    """No name that a user gives has a tilde."""
    return f"{name}~live"


def forget(name: str) -> None:
    if logs.exists(log_name(name)):
        logs.delete(log_name(name))


def calendar(experiment: Experiment) -> Calendar:
    name = log_name(experiment.name)
    return Calendar(experiment.spec, logs.get(name).days if logs.exists(name) else {})


def take_in(connection: Connection, experiment: Experiment) -> None:
    """Imports the files that are new or have changed. The others are not even opened."""
    name, reading = log_name(experiment.name), ReadOptions(**experiment.spec.traffic.reading.model_dump())
    seen = (logs.exists(name) and snapshots.load_json(connection, experiment.id, "files", 0)) or {}
    whole = watching.scan(experiment.spec).whole
    if new := [Path(path) for path, stamp in whole.items() if seen.get(path) != stamp]:
        importing.add_quickly(new, name, reading, _NEEDED)
        snapshots.save_json(connection, experiment.id, "files", 0, whole)


def first_stale_day(connection: Connection, experiment: Experiment) -> int | None:
    """The first day that was computed from other rows than the log now has for it."""
    now = calendar(experiment)
    for day in range(experiment.day + 2):
        taken = snapshots.load_json(connection, experiment.id, "taken", day)
        if taken and taken["edition"] != now.edition(day):
            return day
    return None


def rewind(connection: Connection, experiment: Experiment, day: int) -> Experiment:
    """Discards that day and all that was computed after it. From day 0, that is the warm-up too."""
    before = snapshots.load_json(connection, experiment.id, "taken", day - 1)
    catalog.cut(connection, experiment.id, before["catalog"] if before else catalog.sizes(recorded.EMPTY))
    # The log still holds the files' rows, and a person's decisions stand.
    experiments.rewind(connection, experiment.id, day, keep=["files", trainings.ROLLBACKS])
    days.drop(connection, [p for p in days.partitions(connection, experiment.id) if p.day >= day or not day])
    Handoff(experiment.token).clear()
    return experiments.get(connection, experiment.name)


def pre_period(connection: Connection, experiment: Experiment) -> tuple[Spec, Recording]:
    """The spec and the traffic to warm up with. A warm-up takes two days or more, empty ones if need be."""
    now = calendar(experiment)
    dates, known, spec = now.pre_period(), recorded.EMPTY, experiment.spec
    history: dict[int, Totals] = {}
    last: dict[int, Auctions] = {}
    if dates:
        with _opened(connection, experiment, [*dates.values()]) as (rows, spec):
            known = observed.grown(known, rows)
            history = {day: observed.history(rows, when, known, spec) for day, when in dates.items()}
            last[0] = _auctions(rows, dates[0], known)
    _take(connection, experiment, now, 0, known)
    nothing = Ledger(known, spec.auction, len(spec.arms)).close()
    traffic = spec.traffic.model_dump() | {"warmup_days": max(2, len(dates))}
    return spec.changed(traffic=traffic), Recording(known, last.get, lambda day: history.get(day, nothing))


def observe(
    connection: Connection, experiment: Experiment, day: int, record: Callable[[Served], None]
) -> Totals:
    """What happened on the day, in place of its replay."""
    now = calendar(experiment)
    if (when := now.date_of(day)) is None or now.awaited(day):
        unfinished = watching.scan(experiment.spec).unfinished
        raise NotYet(f"{now.awaited(day)}{_about_unfinished(unfinished, experiment.spec)}")
    now.check_arms(when)
    with _opened(connection, experiment, [when]) as (rows, spec):
        known = observed.grown(catalog.read(connection, experiment.id), rows)
        ledger = Ledger(known, spec.auction, len(spec.arms))
        for batch in observed.day_rows(rows, when):
            for served in recorded.served(batch, known, list(spec.shares), spec.auction):
                ledger.add(served)
                record(served)
        _findings(now, day, rows).save(connection, experiment.id, day)
    _take(connection, experiment, now, day, known)
    return ledger.close()


def traffic_of(connection: Connection, experiment: Experiment) -> Recording:
    """The finished days' auctions, to plan the next day with."""
    now, known = calendar(experiment), catalog.read(connection, experiment.id)

    def read(day: int) -> Auctions | None:
        when = now.date_of(day) if day > 0 else now.pre_period().get(day)
        if when is None or day > experiment.day:
            return None
        with logs.opened(log_name(experiment.name), dates=[when], further=False) as rows:
            return _auctions(rows, when, known)

    return Recording(known, read)


@contextmanager
def _opened(connection: Connection, experiment: Experiment, dates: list[date]) -> Iterator[tuple[Rows, Spec]]:
    """These dates' rows, and the spec, which from now on has a weight for each of their positions."""
    with logs.opened(log_name(experiment.name), dates=dates, further=False) as rows:
        auction, extended = observed.weighing_all(experiment.spec.auction, rows)
        if extended:
            resolved = experiment.resolved | {"auction": auction.model_dump(mode="json")}
            experiment = experiments.update_spec(connection, experiment, experiment.requested, resolved)
        yield rows, experiment.spec


def _auctions(rows: Rows, when: date, known: Catalog) -> Auctions:
    return Auctions.of(recorded.traffic(batch, known) for batch in observed.day_rows(rows, when))


def _take(connection: Connection, experiment: Experiment, now: Calendar, day: int, known: Catalog) -> None:
    catalog.extend(connection, experiment.id, known, experiment.spec.shares)
    taken = {"edition": now.edition(day), "catalog": catalog.sizes(known)}
    snapshots.save_json(connection, experiment.id, "taken", day, taken)


def _findings(now: Calendar, day: int, today: Rows) -> Findings:
    dates = [when for each in range(1, day + 1) if (when := now.date_of(each))]
    counts: dict[date, Counter[str]] = {when: now.counts(when) for when in dates if when in now.days}
    notes, unsupported = (
        observed.shortcomings(counts, today.duplicates, today.set_aside) if counts else ([], {})
    )
    details = {"first_date": str(dates[0]), "last_date": str(dates[-1])}
    return Findings([f"Days 1 to {day} are {dates[0]} to {dates[-1]}, UTC.", *notes], unsupported, details)


def _about_unfinished(names: list[str], spec: Spec) -> str:
    if not names:
        return ""
    return (
        f" {len(names):,} file(s), such as {names[0]!r}, are not read yet: they are empty, have a temporary "
        f"name or changed in the last {spec.traffic.settle_seconds:g} seconds (traffic.settle_seconds)."
    )
