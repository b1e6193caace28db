"""Which files of a watched folder are whole, and which days of their log have arrived."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

from exploration.config.spec import Spec
from exploration.errors import UserError, suggestion
from exploration.importers.files import visible
from exploration.importers.reader import explained
from exploration.importers.summary import arms_in
from exploration.storage.logs import Day

_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".inprogress", ".crdownload", "._copying_")
_LEAST_SHARE = 0.25
_DAY = timedelta(1)
_NO_ROWS = Day(0, Counter())


class Scan(NamedTuple):
    whole: dict[str, list[int]]
    """Each file's time of change and its size, oldest first: a later delivery replaces an earlier one."""
    unfinished: list[str]


def scan(spec: Spec) -> Scan:
    folder = folder_of(spec)
    if not folder.is_dir():
        raise UserError(f"traffic.watch is {folder}, which is not a folder.")
    with explained(folder):
        stats = {file: stat for file in visible(folder) if (stat := _stamp(file))}
    settle = spec.traffic.settle_seconds
    whole = {
        str(file): [changed, size]
        for file, (changed, size) in sorted(stats.items(), key=lambda item: (item[1][0], item[0]))
        if size and not file.name.lower().endswith(_UNFINISHED)
        if not settle or time.time() - changed / 1e9 >= settle
    }
    return Scan(whole, [file.name for file in stats if str(file) not in whole])


def folder_of(spec: Spec) -> Path:
    return Path(str(spec.traffic.watch))


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        stat = file.stat()
    except FileNotFoundError:  # renamed since it was listed
        return None
    return stat.st_mtime_ns, stat.st_size


@dataclass(frozen=True)
class Calendar:
    """A live experiment's days as dates of its log."""

    spec: Spec
    days: Mapping[date, Day]

    @property
    def start(self) -> date | None:
        """Unless the spec says, the first date with an arm other than control."""
        before = {self.spec.control} if len(self.spec.arms) > 1 else set()
        found = (when for when, day in self.days.items() if arms_in(day.counts) - before)
        return self.spec.traffic.start or next(found, None)

    def date_of(self, day: int) -> date | None:
        return self.start and self.start + (day - 1) * _DAY

    def pre_period(self) -> dict[int, date]:
        start = self.start or date.max
        dates = [when for when in self.days if when < start and not self._lack(when)]
        dates = dates[-self.spec.traffic.warmup_days :]
        return dict(enumerate(dates, 1 - len(dates)))

    def edition(self, day: int) -> list[str]:
        """What a day is computed from, and changes when the day must be restated. Day 0 is the pre-period."""
        dates = filter(None, [self.date_of(day)]) if day else self.pre_period().values()
        return [f"{when} {self.days.get(when, _NO_ROWS).revision}" for when in dates]

    def counts(self, when: date) -> Counter[str]:
        return self.days.get(when, _NO_ROWS).counts

    def awaited(self, day: int) -> str | None:
        """Why the day cannot be taken yet, if so."""
        folder, when = folder_of(self.spec), self.date_of(day)
        if when is None:
            return f"Waiting for day 1: no log in {folder} has an arm of the test yet."
        if lack := self._lack(when):
            marker = f"If no more will come, create the file {self._marker(when)}."
            return f"Waiting for day {day} ({when}): {lack}. {marker}"
        return None

    def check_start(self) -> None:
        if self.start:
            self.check_arms(self.start)

    def check_arms(self, when: date) -> None:
        arms = arms_in(self.counts(when))
        if unplanned := sorted(arms - self.spec.arms.keys()):
            raise UserError(
                f"The log of {when} has an arm {unplanned[0]!r} that the spec lacks. "
                f"{suggestion(unplanned[0], self.spec.arms)} If the test began later, set traffic.start."
            )
        if self.counts(when)["rows"] and not arms and not self._marker(when).exists():
            raise UserError(f"No row of {when} has an arm. If the test began later, set traffic.start.")

    def _lack(self, when: date) -> str | None:
        if self._marker(when).exists():
            return None
        counts = self.counts(when)
        if not counts["rows"]:
            return "the folder has no rows for it"
        if not counts["last hour"] and when == max(self.days):
            return "its rows stop before 23:00 UTC"
        usual = self.counts(when - _DAY)["searches"] or self.counts(when + _DAY)["searches"]
        if counts["searches"] < _LEAST_SHARE * usual:
            return f"it has {counts['searches']:,} searches, and the day next to it {usual:,}"
        return None

    def _marker(self, when: date) -> Path:
        return folder_of(self.spec) / f"_{when}.done"
