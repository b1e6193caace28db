"""What a user can say about a file that its content does not settle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass(frozen=True)
class ReadOptions:
    format: str | None = None
    """A key of `formats.FORMATS`; told from the file unless set."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """Our name for a column, to the file's."""
    ignore: tuple[str, ...] = ()
    date_format: str | None = None
    timezone: str = "UTC"
    """Of times that name none."""
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    quotes: bool = True
    bad_rows: Path | None = None
    """Where to set bad rows aside. Without it the first one stops the reading."""

    def without(self, *columns: str) -> "ReadOptions":
        """For a command that has no use for these columns of ours, whatever they hold."""
        unused = {ours: theirs for ours, theirs in self.columns.items() if ours.lower() in columns}
        mapped = {ours: theirs for ours, theirs in self.columns.items() if ours not in unused}
        return replace(self, columns=mapped, ignore=(*self.ignore, *columns, *unused.values()))
