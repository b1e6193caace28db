"""A log's shown ads, as training and fitted markets need them."""

from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow as pa

from exploration.errors import UserError
from exploration.importers.files import files_in
from exploration.importers.formats import LOG
from exploration.importers.log import log_reader
from exploration.importers.options import ReadOptions
from exploration.importers.workspace import Workspace, identifier, workspace
from exploration.pipeline.logs import opened

_FOR_TRAINING = (
    "time",
    "position",
    "click",
    "query",
    "ad_id",
    "advertiser_id",
    "bid",
    "pctr",
    "user_id",
    "device",
)
_NOT_FOR_TRAINING = tuple(name for name in LOG.columns if name not in _FOR_TRAINING)


def shown(source: Path | str, options: ReadOptions | None = None) -> pa.Table:
    """The shown ads of a stored log (a name) or of files (a Path), in order, as training needs them."""
    with opened(source, options, unused=_NOT_FOR_TRAINING, only_shown=True) as rows:
        filled = [name for name in rows.columns if rows.counts[f"filled {name}"] or name == "click"]
        return _for_training(rows.space, filled, min(rows.days), "position > 0")


def shown_in_file(path: Path, options: ReadOptions | None = None) -> pa.Table:
    """As `shown`, but one row for each data row, shown or not. Without a click column it has no `clicks`."""
    options = replace(options or ReadOptions(), bad_rows=None).without(*_NOT_FOR_TRAINING)
    with workspace() as space:
        reader = log_reader(space, options, optional=["click"])
        if not sum(reader.read(file)[1] for file in files_in(path)):
            raise UserError(f"{path} has no data rows.")
        return _for_training(
            space, list(reader.columns), space.one("SELECT min(time)::DATE FROM rows"), "true"
        )


def _for_training(space: Workspace, columns: list[str], first_date: date | None, where: str) -> pa.Table:
    optional = {
        "click": "coalesce(click, 0) AS clicks",
        "time": f"(time::DATE - DATE '{first_date}' + 1)::INTEGER AS day",
    }
    always = {
        "position": "position",
        "impressions": "coalesce(impressions, 1) AS impressions",
        "query": "coalesce(query, '') AS query",
        "ad_id": "ad_id",
        "advertiser_id": "coalesce(advertiser_id, ad_id) AS advertiser_id",
    }
    others = [optional.get(c, identifier(c)) for c in columns if c not in (*always, *_NOT_FOR_TRAINING)]
    batches = space.batches(
        f"SELECT {', '.join([*always.values(), *others])} FROM rows WHERE {where} ORDER BY row"
    )
    text = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema(
        [field.with_type(text) if field.type == pa.string() else field for field in batches.schema]
    )
    return pa.Table.from_batches([batch.cast(schema) for batch in batches], schema).combine_chunks()
