"""Rows of the log table as searches and candidates, numbered by a catalog that grows.

Every table here holds whole searches, each one's rows together and in the order that they were logged.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from exploration.config.auction import Auction
from exploration.errors import UserError
from exploration.records import Catalog, Matches, Searches, Served
from exploration.serving.auction import fates

MAX_DEVICES = 1_000
MAX_RESERVES = 100
_NO_NAMES = pa.array([], pa.string())
_NO_NUMBERS = np.empty(0, np.int32)
EMPTY = Catalog(_NO_NAMES, _NO_NAMES, _NO_NAMES, _NO_NAMES, _NO_NUMBERS, _NO_NUMBERS, _NO_NUMBERS)


def grown(catalog: Catalog, rows: pa.Table) -> Catalog:
    """The catalog with the rows' query, device, ad_id and advertiser_id. An ad keeps its first advertiser."""
    matched = rows.filter(pc.is_valid(rows["ad_id"]))
    queries, devices = _extended(catalog.queries, rows["query"]), _extended(catalog.devices, rows["device"])
    if len(devices) > MAX_DEVICES:
        raise UserError(
            f"The log has over {MAX_DEVICES:,} kinds of device. If they are ids, give --ignore device."
        )
    ads = _extended(catalog.ads, matched["ad_id"])
    owners = matched["advertiser_id"].take(_numbers(ads[len(catalog.ads) :], matched["ad_id"]))
    advertisers = _extended(catalog.advertisers, owners)
    known = _pair_keys(catalog.pair_query, catalog.pair_ad)
    pairs = _extended(known, _pair_keys(_numbers(matched["query"], queries), _numbers(matched["ad_id"], ads)))
    pair_query, pair_ad = np.divmod(pairs.to_numpy(), 2**32)
    ad_advertiser = np.concatenate([catalog.ad_advertiser, _numbers(owners, advertisers)])
    return Catalog(
        queries,
        ads,
        advertisers,
        devices,
        ad_advertiser,
        pair_query.astype(np.int32),
        pair_ad.astype(np.int32),
    )


def whole_searches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Batches cut anew, so that no search is split over two."""
    rest = None
    for batch in batches:
        rows = pa.table(batch) if rest is None else pa.concat_tables([rest, pa.table(batch)])
        last = int(starts(rows)[-1])
        if last:
            yield rows.slice(0, last).combine_chunks()
        rest = rows.slice(last)
    if rest is not None:
        yield rest.combine_chunks()


def traffic(rows: pa.Table, catalog: Catalog) -> tuple[Searches, Matches]:
    """The candidates are the rows with an ad_id, in order. A missing bid is NaN."""
    firsts = starts(rows)
    first = rows.select(["row", "second", "user_key", "query", "device"]).take(firsts)
    searches = Searches(
        np.array(first["row"]),
        np.array(first["second"]),
        np.array(first["user_key"]),
        _numbers(first["query"], catalog.queries),
        devices_of(first, catalog),
    )
    has_ad = pc.is_valid(rows["ad_id"]).to_numpy()
    offsets = np.append(0, np.cumsum(has_ad))[np.append(firsts, len(rows))]
    ads = _numbers(rows["ad_id"].drop_null(), catalog.ads)
    pairs = _pairs(np.repeat(searches.query, np.diff(offsets)), ads, catalog)
    return searches, Matches(offsets, pairs, ads, rows["bid"].to_numpy()[has_ad])


def served(rows: pa.Table, catalog: Catalog, arms: Sequence[str], auction: Auction) -> Iterator[Served]:
    """What the log says happened, for each of these arms that has a search among the rows."""
    for number, arm in enumerate(arms):
        if len(own := rows.filter(pc.equal(rows["arm"], arm))):
            yield as_served(number, own, catalog, auction)


def by_auction(rows: pa.Table, auction: Auction) -> Iterator[tuple[pa.Table, Auction]]:
    """The rows split by the north reserve that they were served with, where the log has one."""
    reserves = rows["north_reserve"].fill_null(auction.north_reserve).to_numpy()
    firsts = starts(rows)
    reserves = np.repeat(reserves[firsts], np.diff(firsts, append=len(rows)))
    distinct = np.unique(reserves[firsts])
    if len(distinct) > MAX_RESERVES:
        raise UserError(
            f"One day has over {MAX_RESERVES} values of north_reserve. Give --ignore north_reserve."
        )
    for reserve in distinct.tolist():
        part = rows if len(distinct) == 1 else rows.filter(reserves == reserve)
        yield part, auction.model_copy(update={"north_reserve": reserve})


def of_searches(rows: pa.Table, column: str) -> pa.ChunkedArray:
    """A column's value on each search's first row."""
    return rows[column].take(starts(rows))


def pairs_of(rows: pa.Table, catalog: Catalog) -> np.ndarray:
    """For rows that each have an ad."""
    return _pairs(_numbers(rows["query"], catalog.queries), _numbers(rows["ad_id"], catalog.ads), catalog)


def devices_of(rows: pa.Table, catalog: Catalog) -> np.ndarray:
    return _numbers(rows["device"], catalog.devices).astype(np.int16)


def as_served(arm: int, rows: pa.Table, catalog: Catalog, auction: Auction) -> Served:
    searches, matches = traffic(rows, catalog)
    has_ad = pc.is_valid(rows["ad_id"]).to_numpy()

    def column(name: str, dtype: type, missing: object = np.nan) -> np.ndarray:
        return rows[name].fill_null(missing).to_numpy()[has_ad].astype(dtype, copy=False)

    pctr, position = column("pctr", np.float64), column("position", np.int8, 0)
    boosted = column("boosted_pctr", np.float64)
    boosted = np.where(np.isnan(boosted), pctr, boosted)
    # A log without the coin still shows that it came up wherever an ad was boosted.
    came_up = rows["coin"].fill_null(False).to_numpy().copy()
    came_up[has_ad] |= boosted > pctr
    return Served(
        arm=arm,
        searches=searches,
        coin=np.logical_or.reduceat(came_up, starts(rows)),
        matches=matches,
        n=column("n", np.float64),
        pctr=pctr,
        boosted_pctr=boosted,
        boost_probability=column("boost_probability", np.float32, 0.0),
        fate=fates(matches.bid, boosted, position, auction),
        position=position,
        price=column("price", np.float64),
        click=column("click", np.bool_, 0),
    )


def starts(rows: pa.Table) -> np.ndarray:
    ids = rows["search_id"]
    return np.append(0, np.flatnonzero(pc.not_equal(ids[1:], ids[:-1]).to_numpy()) + 1)


def _extended(known: pa.Array, names: pa.Array | pa.ChunkedArray) -> pa.Array:
    distinct = pc.unique(names)
    return pa.concat_arrays([known, distinct.filter(pc.invert(pc.is_in(distinct, known)))])


def _numbers(names: pa.Array | pa.ChunkedArray, known: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.array(pc.index_in(names, known), np.int32)


def _pairs(queries: np.ndarray, ads: np.ndarray, catalog: Catalog) -> np.ndarray:
    return _numbers(_pair_keys(queries, ads), _pair_keys(catalog.pair_query, catalog.pair_ad))


def _pair_keys(queries: np.ndarray, ads: np.ndarray) -> pa.Array:
    return pa.array(queries.astype(np.int64) * 2**32 + ads)
