"""Finds the header of a delimited file by the names it should have, which is surer than sniffing."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from exploration.importers.layout import Layout, key
from exploration.importers.options import ReadOptions

MAX_TITLE_LINES = 100
_SEPARATORS = ",\t;|"


class Header(NamedTuple):
    lines: int
    """How many come before the data."""
    separator: str
    names: Sequence[str]


def find_header(text: str, layouts: Sequence[Layout], options: ReadOptions) -> Header:
    known = {key(layout.header(name)) for layout in layouts for name in layout.columns}
    known |= {key(theirs) for theirs in options.columns.values()}
    candidates = [
        Header(at, separator, next(split([line], separator, options), []))
        for at, line in enumerate(text.split("\n")[:MAX_TITLE_LINES], 1)
        for separator in _SEPARATORS
    ]
    scores = [len(known & set(map(key, candidate.names))) for candidate in candidates]
    if (best := max(scores)) > 1:
        # The first good one, not the best: no row may be lost above a second header further down.
        return next(one for one, score in zip(candidates, scores, strict=True) if score > best / 2)
    return _implied(candidates, layouts) or max(candidates, key=lambda candidate: len(candidate.names))


def split(lines: Iterable[str], separator: str, options: ReadOptions) -> Any:
    quote = '"' if options.quotes else None
    return csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)


def _implied(candidates: list[Header], layouts: Sequence[Layout]) -> Header | None:
    """The names of a layout that needs no header, if the first line of its width is mostly numbers."""
    orders = {len(order): order for layout in layouts for order in layout.headerless}
    for line, separator, cells in candidates:
        order = orders.get(len(cells)) or (cells[-1:] == [""] and orders.get(len(cells) - 1))
        if order and sum(map(bool, cells)) > len(cells) / 2:  # a title may be padded to the table's width
            numbers = sum(bool(re.match(r"\s*\d", cell)) for cell in cells)
            names = [*order, ""][: len(cells)]
            return Header(line - 1, separator, names) if numbers > len(cells) / 2 else None
    return None
