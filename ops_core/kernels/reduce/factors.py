"""Leaving one factor out of a product, wherever the result fits."""

from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.reduce.reducers import joined, split


def leave_out(x: Expr, odd: Expr, rest: Expr, digits: Expr, power: Expr) -> Expr:
    """From the results of `product_apart`, of factors among which is `x`."""
    own_digits, own_power = split(x)
    return select((x == odd) | (x != x), rest, joined(digits / own_digits, power - own_power))
