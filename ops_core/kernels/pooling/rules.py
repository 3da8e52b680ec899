"""The arithmetic of each kind of pool. `p` is the norm's order, or the scale of a sum's terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from ops_core.kernels.lanes.basic import copysign, maximum, minimum, sqrt
from ops_core.kernels.lanes.exponential import power
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, select

KEY_DTYPES = {FLOAT32: INT32, FLOAT64: INT64}
_FLOAT_DTYPES = {key: real for real, key in KEY_DTYPES.items()}


class Fold(NamedTuple):
    """A window's result is `leave` of its cells, each taken through `enter`, and combined."""

    enter: Callable[[Expr, Expr], Expr]  # (x, p)
    combine: Callable[[Expr, Expr, Expr], Expr]  # (total, cell, p)
    leave: Callable[[Expr, Expr, Expr], Expr]  # (total, what the target held, p)


class Route(NamedTuple):
    """A gradient, passed from each window's total to its rows and from each row to its cells."""

    enter: Callable[[Expr, Expr], Expr]
    combine: Callable[[Expr, Expr, Expr], Expr]
    weigh: Callable[[Expr, Expr, Expr], Expr]  # (grad, total, p), once for each window
    # (the cell's gradient so far, cell, total, grad, p) -> its new gradient, and `grad` left over
    share: Callable[[Expr, Expr, Expr, Expr, Expr], tuple[Expr, Expr]]
    leave: Callable[[Expr, Expr, Expr], Expr]  # (the cell's gradient, x, p)


def _first(value: Expr, *_: Expr) -> Expr:
    return value


def _add(total: Expr, cell: Expr, _: Expr) -> Expr:
    return total + cell


def _greater(total: Expr, cell: Expr, _: Expr) -> Expr:
    return select(cell > total, cell, total)


def _highest(dtype: DType) -> int:
    return int(np.iinfo(dtype).max)


def _mirror_negatives(bits: Expr) -> Expr:
    return select(bits < 0, bits ^ _highest(bits.dtype), bits)


def _key(x: Expr, _: Expr) -> Expr:
    """An integer that sorts as `x` does, with NaN on top, so that a maximum is one instruction."""
    if not is_float(x.dtype):
        return x
    bits = bitcast(x, KEY_DTYPES[x.dtype])
    return select(x != x, _highest(bits.dtype), _mirror_negatives(bits))


def _key_with_one_zero(x: Expr, p: Expr) -> Expr:
    return _key(x + 0, p)  # -0 + 0 is 0, so the two zeros tie


def _unkey(key: Expr, model: Expr, _: Expr) -> Expr:
    if not is_float(model.dtype):
        return key
    return bitcast(_mirror_negatives(key), _FLOAT_DTYPES[key.dtype])


def _to_first_maximum(held: Expr, cell: Expr, total: Expr, grad: Expr, _: Expr) -> Any:
    wins = cell == total
    return select(wins, held + grad, held), select(wins, 0, grad)


def _to_every_cell(held: Expr, _cell: Expr, _total: Expr, grad: Expr, _: Expr) -> Any:
    return held + grad, grad


def _signed(grad: Expr, weight: Expr, x: Expr) -> Expr:
    return select(x == 0, 0, grad * copysign(weight, x))


def _powers(order: int | None) -> tuple[Fold, Route]:
    """The norm as a plain sum of powers, for cells whose powers stay in range."""

    def one_power_less(x: Expr, p: Expr) -> Expr:
        size = abs(cast(x, p.dtype))
        if order == 1:
            return select(size != size, size, 1)
        result: Expr = size if order == 2 else size * size if order == 3 else power(size, p - 1)
        return result

    def enter(x: Expr, p: Expr) -> Expr:
        size = abs(cast(x, p.dtype))
        return size if order == 1 else size * one_power_less(x, p)

    def root(total: Expr, _: Expr, p: Expr) -> Expr:
        result: Expr = total if order == 1 else sqrt(total) if order == 2 else power(total, 1 / p)
        return result

    def weigh(grad: Expr, total: Expr, p: Expr) -> Expr:
        if order == 1:
            return grad
        factor = 1 / sqrt(total) if order == 2 else power(total, 1 / p - 1)
        return select(total == 0, 0, grad * factor)

    def leave(grad: Expr, x: Expr, p: Expr) -> Expr:
        return _signed(grad, one_power_less(x, p), x)

    return Fold(enter, _add, root), Route(enter, _add, weigh, _to_every_cell, leave)


def _ratio(smaller: Expr, larger: Expr) -> Expr:
    return select(smaller == larger, 1, smaller / larger)


def _norm_of_two(total: Expr, cell: Expr, p: Expr) -> Expr:
    """Raises only a ratio of at most 1, so nothing overflows unless the norm does."""
    smaller, larger = minimum(abs(total), abs(cell)), maximum(abs(total), abs(cell))
    norm: Expr = larger * power(1 + power(_ratio(smaller, larger), p), 1 / p)
    return norm


def _by_ratio_to_norm(held: Expr, cell: Expr, total: Expr, grad: Expr, p: Expr) -> Any:
    weight = power(_ratio(abs(cell), abs(total)), p - 1)
    return held + select(cell == 0, 0, grad * weight), grad


def _as_working(x: Expr, p: Expr) -> Expr:
    return cast(x, p.dtype)


_NORMS = {"norm1": _powers(1), "norm2": _powers(2), "norm3": _powers(3), "norm": _powers(None)}
_NORMS["scaled norm"] = (
    Fold(_as_working, _norm_of_two, lambda total, *_: abs(total)),
    Route(
        _as_working,
        _norm_of_two,
        _first,
        _by_ratio_to_norm,
        lambda grad, x, _: select(x < 0, -grad, grad),
    ),
)
FOLDS = {name: fold for name, (fold, _) in _NORMS.items()} | {
    "max": Fold(_key, _greater, _unkey),
    "sum": Fold(lambda x, scale: x * scale, _add, _first),
}
ROUTES = {name: route for name, (_, route) in _NORMS.items()} | {
    "max": Route(_key_with_one_zero, _greater, _first, _to_first_maximum, _first)
}
