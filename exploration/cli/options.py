"""The arguments and options that commands have in common."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from exploration.config.encodings import text_encoding
from exploration.errors import UserError
from exploration.importers.options import ReadOptions

Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Log = Annotated[str, Argument(metavar="PATH_OR_LOG", help="A file, a folder or an imported log.")]
SpecFile = Annotated[Path, Argument(help="The spec's TOML file.")]


def read_options(
    format: Annotated[
        str | None, Option("--format", metavar="log|kdd2012", help="Told from the file unless given.")
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="OURS=THEIRS", help="Read the file's column THEIRS as OURS. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    date_format: Annotated[
        str | None, Option(help="How times are written, such as '%d/%m/%Y %H:%M'.")
    ] = None,
    timezone: Annotated[str, Option(help="The zone of times that name none.")] = "UTC",
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark, if it is unclear.")] = None,
    encoding: Annotated[str, Option(help="The encoding of text files.")] = "utf-8",
    quotes: Annotated[bool, Option(help='Whether " encloses cells, or is plain text.')] = True,
    bad_rows: Annotated[
        Path | None, Option(metavar="FILE", help="Set bad rows aside in this CSV file instead of stopping.")
    ] = None,
) -> ReadOptions:
    if decimal not in (None, ".", ","):
        raise UserError(f"--decimal should be '.' or ',', not {decimal!r}.")
    return ReadOptions(
        format=format and format.lower(),
        columns=dict(map(_mapping, column or ())),
        ignore=tuple(ignore or ()),
        date_format=date_format,
        timezone=timezone,
        decimal=decimal,
        encoding=text_encoding(encoding),
        quotes=quotes,
        bad_rows=bad_rows,
    )


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options above, in place of its parameter `reading: ReadOptions`."""
    shared = inspect.signature(read_options).parameters
    own = [one for one in inspect.signature(command).parameters.values() if one.name != "reading"]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = read_options(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    parameters = [one.replace(kind=one.KEYWORD_ONLY) for one in (*own, *shared.values())]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def _mapping(text: str) -> tuple[str, str]:
    ours, _, theirs = (part.strip() for part in text.partition("="))
    if not ours or not theirs:
        raise UserError(f"--column should look like OURS=THEIRS, such as price=cost, not {text!r}.")
    return ours, theirs
