"""A live bucket test's log as the daily totals that the analysis works from."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyarrow as pa

from exploration.config.auction import Auction
from exploration.config.spec import Spec
from exploration.errors import UserError
from exploration.importers.merging import day_is
from exploration.importers.options import ReadOptions
from exploration.importers.summary import MAX_ARMS, Counts, gaps, oddities
from exploration.pipeline.logs import Rows, opened
from exploration.records import Catalog, Totals
from exploration.replay import recorded
from exploration.replay.ledger import Ledger

# Each batch looks its names up in the whole catalog, so batches are large.
_BATCH_ROWS = 500_000
NAMES = """
    coalesce(query, '') AS query, coalesce(device, 'unknown') AS device, ad_id,
    coalesce(advertiser_id, ad_id) AS advertiser_id"""
_USER_KEY = "('0x' || left(md5(coalesce(user_id, 'search ' || search_id)), 16))::UBIGINT::BIT::BIGINT"


@dataclass(frozen=True)
class Observed:
    rows: Rows
    auction: Auction
    arms: list[str]
    """In the order of their numbers in the totals."""
    catalog: Catalog
    dates: list[date]
    """Those with a search in some arm. A log without times has one, `merging.UNDATED`."""
    unsupported: dict[str, str]
    """The columns of the totals that this log cannot fill, each with the reason."""
    notes: list[str]
    """Sentences for the report: what the log lacks, and what was odd in it, such as duplicates."""

    def totals(self, day: date) -> Totals:
        ledger = Ledger(self.catalog, self.auction, len(self.arms))
        for rows in day_rows(self.rows, day):
            for served in recorded.served(rows, self.catalog, self.arms, self.auction):
                ledger.add(served)
        return ledger.close()

    def days(self) -> Iterator[Totals]:
        return map(self.totals, self.dates)


@contextmanager
def observe(
    source: Path | str, auction: Auction, options: ReadOptions | None = None, *, arms: Sequence[str] = ()
) -> Iterator[Observed]:
    """Opens files (a Path) or a stored log (a name). `arms` come first, even those without a search."""
    unused = ("n", "propensity", "blacklisted")
    with opened(source, options, needed=("search_id", "arm"), unused=unused, further=False) as rows:
        found = [
            arm
            for (arm,) in rows.space.all(
                f"SELECT DISTINCT arm FROM rows WHERE arm IS NOT NULL ORDER BY 1 LIMIT {MAX_ARMS + 1}"
            )
        ]
        if not 0 < len(found) <= MAX_ARMS:
            raise UserError(
                f"Column arm of {source} names {f'over {MAX_ARMS} arms, the limit' if found else 'no arm'}."
            )
        auction, assumed = weighing_all(auction, rows)
        notes, unsupported = shortcomings(rows.days, rows.duplicates, rows.set_aside)
        notes += assumed
        dates = [day for day, counts in rows.days.items() if counts["filled arm"]]
        catalog = grown(recorded.EMPTY, rows)
        yield Observed(
            rows, auction, list(dict.fromkeys([*arms, *found])), catalog, dates, unsupported, notes
        )


def grown(catalog: Catalog, rows: Rows) -> Catalog:
    """The catalog with every name in the rows. Their numbers do not depend on the order of delivery."""
    names = f"SELECT DISTINCT {NAMES} FROM rows ORDER BY ALL"
    return recorded.grown(catalog, rows.space.table(names))


def day_rows(rows: Rows, day: date) -> Iterable[pa.Table]:
    """A day's whole searches, in batches for `replay.recorded`. Read all before the next query of `rows`."""
    query = f"""
        SELECT search_id, row, coalesce(epoch_ms(time) // 1000 % 86400, 0)::INTEGER AS second,
            {_USER_KEY} AS user_key, arm, {NAMES}, bid, pctr, boosted_pctr, position, click, price,
            coin, n, boost_probability, propensity, blacklisted, north_reserve
        FROM rows WHERE {day_is(day)} ORDER BY search_id, row"""
    return recorded.whole_searches(rows.space.batches(query, _BATCH_ROWS))


def history(rows: Rows, day: date, catalog: Catalog, spec: Spec) -> Totals:
    """A day from before the experiment. All of it counts as control's, whatever its rows call their arm."""
    ledger, control = Ledger(catalog, spec.auction, len(spec.arms)), list(spec.shares).index(spec.control)
    for batch in day_rows(rows, day):
        ledger.add(recorded.as_served(control, batch, catalog, spec.auction))
    return ledger.close()


def weighing_all(auction: Auction, rows: Rows) -> tuple[Auction, list[str]]:
    """Positions past the last weight are in the south, where weights touch no metric but coldness."""
    weights, last_position = auction.position_weights, rows.space.one("SELECT max(position) FROM rows") or 0
    if last_position <= len(weights):
        return auction, []
    extended = weights + (weights[-1:] or (1.0,)) * (last_position - len(weights))
    note = f"Positions {len(weights) + 1} to {last_position} have no weight, and get {extended[-1]:g}."
    return auction.model_copy(update={"position_weights": extended}), [note]


def shortcomings(
    days: Mapping[date, Counts], duplicates: int, set_aside: int
) -> tuple[list[str], dict[str, str]]:
    """`Observed.notes` and `Observed.unsupported`."""
    counts = sum(days.values(), Counter())
    lacking = gaps(counts).values()
    left_out = {
        "row(s) delivered more than once count once, in their last form": duplicates,
        "bad row(s) were set aside and are in no metric": set_aside,
        "row(s) have no arm and are in no metric": counts["rows"] - counts["filled arm"],
    }
    notes = [*(gap.sentence for gap in lacking), *oddities(days)]
    notes += [f"{count:,} {what}." for what, count in left_out.items() if count]
    return notes, {measure: gap.sentence for gap in reversed(lacking) for measure in gap.measures}
