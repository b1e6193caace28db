"""Which of a file's columns is which of ours."""

import re
from collections.abc import Sequence

from exploration.errors import UserError, suggestion
from exploration.importers.files import MAX_COLUMNS, Source
from exploration.importers.layout import Layout, key, snake_case

MAX_FURTHER = 40
_RESERVED = ("row", "date", "day", "impressions", "clicks", "fault", "original")


def fitting(source: Source, layouts: Sequence[Layout]) -> Layout:
    """The first layout, unless the file has all the columns of one that can come without a header."""
    headers = {key(header) for header, _ in source.cells}
    marked = (one for one in layouts for order in one.headerless if headers >= set(map(key, order)))
    return next(marked, layouts[0]) if "searchid" not in headers else layouts[0]


def match(source: Source, layout: Layout) -> dict[str, tuple[str, str]]:
    """Our name for each column that is read, to its header and the SQL for its text."""
    if len(source.cells) > MAX_COLUMNS:
        raise UserError(f"{source.path} has more than the limit of {MAX_COLUMNS:,} columns.")
    names = _names(source, layout)
    found: dict[str, tuple[str, str]] = {}
    for header, cell in source.cells:
        for name in names.get(key(header), ()):
            if name in found:
                raise UserError(
                    f"{source.path} has two columns for {name}: {found[name][0]!r} and {header!r}."
                )
            found[name] = header.strip(), cell
    if missing := [layout.header(name) for name in layout.required if name not in found]:
        headers = ", ".join(repr(header[:40]) for header, _ in source.cells[:30])
        raise UserError(
            f"{source.path} has no column {', '.join(missing)}. Its columns are {headers}. "
            f"If it has another name, give --column {missing[0]}=THEIRS."
        )
    if len(found.keys() - layout.columns.keys()) > MAX_FURTHER:
        raise UserError(
            f"{source.path} has over {MAX_FURTHER} further id columns. Leave some out with --ignore."
        )
    return found


def _names(source: Source, layout: Layout) -> dict[str, list[str]]:
    """The key of each header that is wanted, to our names for it."""
    headers = {key(header): header for header, _ in source.cells}
    ours = {key(alias): name for name in layout.columns for alias in (name, layout.header(name))}
    mapped = {}
    for name, theirs in source.options.columns.items():
        if key(theirs) not in headers:
            hint = suggestion(theirs, headers.values())
            raise UserError(f"{source.path} has no column {theirs!r} to use as {name}. {hint}")
        mapped[ours.get(key(name)) or _further_name(name, theirs, layout)] = key(theirs)
    further = {
        snake_case(header): header_key
        for header_key, header in headers.items()
        if layout.further and header_key not in ours and re.fullmatch(layout.further, snake_case(header))
    }
    unmapped = {name: key(layout.header(name)) for name in layout.columns} | further
    ignored = {*map(key, source.options.ignore), *mapped.values()}
    names: dict[str, list[str]] = {}
    for name, header_key in ({name: k for name, k in unmapped.items() if k not in ignored} | mapped).items():
        names.setdefault(header_key, []).append(name)
    return names


def _further_name(name: str, theirs: str, layout: Layout) -> str:
    """`--column weather=weather` keeps a column as it is; any other unknown name is more likely a slip."""
    kept = layout.further and (key(name) == key(theirs) or re.fullmatch(layout.further, snake_case(name)))
    if not kept or not key(name) or snake_case(name) in _RESERVED:
        raise UserError(
            f"--column names {name!r}, which is not one of ours. {suggestion(name, layout.columns)}"
        )
    return snake_case(name)
