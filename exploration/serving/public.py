"""`serve`, for an ad server: checks its arguments, then decides the page."""

from operator import index
from os import urandom

import numpy as np
from numpy.typing import ArrayLike

from exploration.config.auction import Auction
from exploration.errors import UserError
from exploration.serving.compiled import compiled
from exploration.serving.draws import branch
from exploration.serving.page import Page, decide
from exploration.serving.policy import Candidates, NoPolicy, Policy

_AUCTION = Auction()
_NO_POLICY = NoPolicy()
_PROBLEMS = (
    "",
    "offsets should start at 0, never decrease, and end at the number of candidates.",
    "bids should be finite and not negative.",
    "pctrs should be between 0 and 1.",
    "impressions should be numbers, and not negative.",
)


def serve(
    bids: ArrayLike,
    pctrs: ArrayLike,
    impressions: ArrayLike,
    policy: Policy | None = None,
    auction: Auction | None = None,
    blacklisted: ArrayLike | None = None,
    offsets: ArrayLike | None = None,
    seed: int | None = None,
    *,
    uncertainty: ArrayLike | None = None,
    volume: ArrayLike | None = None,
) -> Page:
    """Explores and holds the auction, for one search or, with `offsets`, for many.

    `impressions` is each ad's n, and `blacklisted` a mask. Search i is `offsets[i]:offsets[i + 1]`.
    Without `seed`, each call draws afresh. `uncertainty` and `volume` are for policies that need them.
    """
    bids = _column("bids", bids)
    count = len(bids)
    pctrs, impressions = _column("pctrs", pctrs, count), _column("impressions", impressions, count)
    offsets = np.array((0, count)) if offsets is None else _offsets(offsets)
    # The system's randomness, since a generator's state would be shared by forked workers.
    key = int.from_bytes(urandom(8), signed=True) if seed is None else index(seed) % 2**64 - 2**63
    keys = np.empty(len(offsets) - 1, np.int64)
    if problem := _prepare(offsets, bids, pctrs, impressions, key, keys):
        raise UserError(_PROBLEMS[problem])
    candidates = Candidates(
        offsets,
        bids,
        pctrs,
        impressions,
        np.zeros(count, bool) if blacklisted is None else _column("blacklisted", blacklisted, count, bool),
        keys,
        auction or _AUCTION,
        None if uncertainty is None else _column("uncertainty", uncertainty, count),
        None if volume is None else _column("volume", volume, count),
    )
    if policy and policy.uses_posterior and (uncertainty is None or volume is None):
        raise UserError(f"{type(policy).__name__} needs each candidate's uncertainty and volume.")
    return decide(candidates, policy or _NO_POLICY)


def _column(name: str, values: ArrayLike, count: int | None = None, dtype: type = float) -> np.ndarray:
    try:
        column: np.ndarray = np.asarray(values, dtype, "C")
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} should hold numbers: {error}.") from None
    if column.ndim != 1:
        raise UserError(
            f"{name} should have one dimension, not {column.ndim}. For many searches, give offsets."
        )
    if count is not None and len(column) != count:
        raise UserError(f"{name} has {len(column)} entries, but bids has {count}.")
    return column


def _offsets(values: ArrayLike) -> np.ndarray:
    offsets = np.asarray(values)
    if offsets.dtype.kind not in "iu" or offsets.ndim != 1 or not len(offsets):
        raise UserError("offsets should be a list of whole numbers, one more than there are searches.")
    return np.ascontiguousarray(offsets, np.int64)


@compiled
def _prepare(
    offsets: np.ndarray,
    bids: np.ndarray,
    pctrs: np.ndarray,
    impressions: np.ndarray,
    key: int,
    keys: np.ndarray,
) -> int:
    """Fills `keys` and returns any problem, in one call: for one search, calls cost more than the work."""
    for search in range(len(keys)):
        keys[search] = branch(branch(key, 0), search)
    return _problem(offsets, bids, pctrs, impressions)


@compiled
def _problem(offsets: np.ndarray, bids: np.ndarray, pctrs: np.ndarray, impressions: np.ndarray) -> int:
    ordered = offsets[0] == 0 and offsets[-1] == len(bids)
    for search in range(len(offsets) - 1):
        ordered &= offsets[search] <= offsets[search + 1]
    bad_bids = bad_pctrs = bad_impressions = 0
    for i in range(len(bids)):
        bad_bids += not ((bids[i] >= 0) & (bids[i] < np.inf))
        bad_pctrs += not ((pctrs[i] >= 0) & (pctrs[i] <= 1))
        bad_impressions += not (impressions[i] >= 0)
    return 1 if not ordered else 2 if bad_bids else 3 if bad_pctrs else 4 if bad_impressions else 0
