"""Activations of the form x times a smooth step. The exact GELU is in `error_function`."""

import math
from collections.abc import Callable

from ops_core.kernels.lanes.basic import clamp, fma
from ops_core.kernels.lanes.exponential import (
    EXP_REACH,
    NEGLIGIBLE,
    exp,
    negative_size,
    raised_to_reach,
    sigmoid,
    sigmoid_slope,
    times_exp,
)
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.function import Lanewise, lanewise

_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


def _sigmoid_gate(
    inner: Callable[[Expr], Expr], slope: Callable[[Expr], Expr | float]
) -> Lanewise[Expr]:
    """x sigmoid(inner(x)), for an odd `inner` that has the derivative `slope`, of 1 or more."""

    @lanewise
    def gate(x: Expr) -> Expr:
        decay = negative_size(inner(x))
        # Minus infinity times a step of 0 would be NaN.
        return select(x < 0, times_exp(raised_to_reach(x), decay), x) / (1 + times_exp(None, decay))

    @gate.derivative
    def derivative(grad: Expr, _: Expr, x: Expr) -> Expr:
        near = clamp(x, -EXP_REACH[x.dtype], EXP_REACH[x.dtype])
        u = inner(near)
        return grad * fma(near * slope(near), sigmoid_slope(u), sigmoid(u))

    return gate


swish = _sigmoid_gate(lambda x: x, lambda x: 1.0)
sigmoid_gelu = _sigmoid_gate(lambda x: 1.702 * x, lambda x: 1.702)
# (1 + tanh(u)) / 2 is sigmoid(2 u).
tanh_gelu = _sigmoid_gate(
    lambda x: x * fma(x * x, _CUBIC, _LINEAR), lambda x: fma(x * x, 3 * _CUBIC, _LINEAR)
)


@lanewise
def mish(x: Expr) -> Expr:
    """tanh(softplus(x)) is n / (n + 2), where n = e (e + 2) and e = exp(x)."""
    near = clamp(x, -EXP_REACH[x.dtype], NEGLIGIBLE)
    e = times_exp(None, near)
    n = e * (e + 2)
    return select(x < -NEGLIGIBLE, times_exp(near, near), x * (n / (n + 2)))


@mish.derivative
def _mish_derivative(grad: Expr, _: Expr, x: Expr) -> Expr:
    near = clamp(x, -EXP_REACH[x.dtype], NEGLIGIBLE)
    e = exp(near)
    inverse = 1 / fma(e, e + 2, 2.0)
    return grad * (e * inverse) * fma(4 * near, (e + 1) * inverse, e + 2)
