"""Ranks, which `beats` compares: NaN wins whichever end is sought, and both zeros are equal."""

from ops_core.dtypes import INT32, INT64, UINT32, UINT64, is_float
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, constant, select


def beats(rank: Expr, best: Expr) -> Expr:
    """The first NaN beats everything."""
    return ~(rank <= best) & (best == best) if is_float(rank.dtype) else rank > best


def integer_rank(x: Expr) -> Expr:
    """An int32, or for a 64-bit value an int64, that is larger where `x` is."""
    signed = INT64 if x.dtype.itemsize == 8 else INT32
    highest = 2 ** (8 * signed.itemsize - 1) - 1
    if is_float(x.dtype):
        size = bitcast(abs(x), signed)
        return select(x != x, highest, select(x < 0, -size, size))
    if x.dtype in (UINT32, UINT64):
        return bitcast(x, signed) ^ constant(~highest, signed)
    return cast(x, signed)


def rank_largest(x: Expr) -> Expr:
    return x if is_float(x.dtype) else integer_rank(x)


def rank_smallest(x: Expr) -> Expr:
    return -x if is_float(x.dtype) else ~integer_rank(x)


def _magnitude(x: Expr) -> Expr:
    """Unsigned for integers, where the lowest has no opposite."""
    if x.dtype.kind != "i":
        return abs(x)
    return cast(abs(x), UINT64) if x.dtype == INT64 else cast(abs(cast(x, INT32)), UINT32)


def rank_farthest(x: Expr) -> Expr:
    return rank_largest(_magnitude(x))


def rank_nearest(x: Expr) -> Expr:
    return rank_smallest(_magnitude(x))
