"""The best scores of several searches at once, one search in each lane of a vector.

Ranking is most of the work of serving, and the compiler will not vectorise it unaided. So this one routine
is built from LLVM's vector operations, which it turns into whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

LANES = 8 if "+avx512f" in get_host_cpu_features() else 4  # more would not stay in registers
RANKS = 6  # all that the usual page needs
NO_SCORE = -1.0

_INDEX = ir.IntType(64)
_SCORES, _INDEXES = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(_INDEX, LANES)


def _signature(_: Any, scores: Any, offsets: Any, longest: Any, best: Any, ads: Any) -> Any:
    return types.void(scores, offsets, longest, best, ads), _generate


rank_lanes: Callable[..., None] = intrinsic(_signature)
"""Takes `scores, offsets, longest, best, ads`, where search i has scores[offsets[i]:offsets[i + 1]].

Fills column i of `best` and `ads` for RANKS rows; of equal scores, the earlier wins. It reads whole vectors,
so `scores` must have room for `longest + LANES` after the last offset.
"""


def _generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: tuple) -> None:
    scores, offsets, best, ads = (
        context.make_array(signature.args[i])(context, builder, arguments[i]).data for i in (0, 1, 3, 4)
    )

    def at(array: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
        return builder.bitcast(builder.gep(array, [index]), kind.as_pointer())

    def load(array: ir.Value, index: ir.Value, kind: ir.Type) -> ir.Value:
        return builder.load(at(array, index, kind), align=8)

    starts = [load(offsets, _INDEX(lane), _INDEX) for lane in range(LANES)]
    next_ad, ends = (
        cgutils.alloca_once_value(builder, load(offsets, _INDEX(0), _INDEXES)),
        load(offsets, _INDEX(1), _INDEXES),
    )
    top_scores = [cgutils.alloca_once_value(builder, _SCORES(NO_SCORE)) for _ in range(RANKS)]
    top_ads = [cgutils.alloca_once_value(builder, _INDEXES(0)) for _ in range(RANKS)]
    with cgutils.for_range_slice(builder, _INDEX(0), arguments[2], _INDEX(LANES)) as (done, _):
        for row in _transposed(
            builder, [load(scores, builder.add(start, done), _SCORES) for start in starts]
        ):
            ad = builder.load(next_ad)
            score = builder.select(builder.icmp_signed("<", ad, ends), row, _SCORES(NO_SCORE))
            _insert(builder, top_scores, top_ads, score, ad)
            builder.store(builder.add(ad, _INDEXES(1)), next_ad)
    for array, tops, kind in (best, top_scores, _SCORES), (ads, top_ads, _INDEXES):
        for rank, top in enumerate(tops):
            builder.store(builder.load(top), at(array, _INDEX(rank * LANES), kind), align=8)


def _transposed(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """From a vector a search to a lane a search. Interleaving halves, log2(LANES) times, does that."""
    half = LANES // 2
    orders = [
        ir.VectorType(ir.IntType(32), LANES)([start + i // 2 + i % 2 * LANES for i in range(LANES)])
        for start in (0, half)
    ]
    for _ in range(half.bit_length()):
        rows = [
            builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in orders
        ]
    return rows


def _insert(
    builder: ir.IRBuilder, top_scores: list[ir.Value], top_ads: list[ir.Value], score: ir.Value, ad: ir.Value
) -> None:
    """In each lane, the ad takes the first rank that it beats, and the rest move down."""

    def extreme(order: str, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.fcmp_ordered(order, a, b), a, b)

    heir_score, heir = score, ad
    for top_score, top_ad in zip(top_scores, top_ads, strict=True):
        held_score, held = builder.load(top_score), builder.load(top_ad)
        beaten = builder.fcmp_ordered(">", score, held_score)
        builder.store(extreme(">", heir_score, held_score), top_score)
        builder.store(builder.select(beaten, heir, held), top_ad)
        heir_score, heir = extreme("<", held_score, score), builder.select(beaten, held, ad)
