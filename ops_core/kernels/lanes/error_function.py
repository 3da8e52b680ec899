"""The error function, its complement and the normal distribution."""

import math

from ops_core.dtypes import FLOAT32
from ops_core.kernels.lanes.basic import clamp, copysign, fma, rint
from ops_core.kernels.lanes.coefficients import ERF, ERF_PIECES, ERFC, ERFC_PIECES
from ops_core.kernels.lanes.exponential import EXP_REACH, exp_parts, times_exp
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.floats import (
    approximation,
    piecewise,
    polynomial,
    power_of_two,
    size_up_to,
    suits_pieces,
)
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.target import HAS_FMA


def _times_bell(factor: Expr | None, size: Expr, rate: float) -> Expr:
    """factor * exp(-rate size^2), without the rounding of the square. `rate` is a power of 2."""
    if not HAS_FMA:
        head = rint(size * 64) / 64  # short enough for its square to be exact
        return times_exp(factor, -rate * head * head, -rate * (size - head) * (size + head))
    scaled = size * -rate
    high = scaled * size
    return times_exp(factor, high, fma(scaled, size, -high))


def _scaled_erfc(x: Expr) -> Expr:
    """erfc(x) exp(x^2), for x >= 0."""
    if suits_pieces(x):
        return piecewise(x, ERFC_PIECES)
    t = (x - 2) / (x + 2)
    inverse = 1 / fma(x, 2.0, 1.0)
    return fma(polynomial(t, ERFC), inverse, inverse)


@approximation("erf")
def erf(x: Expr) -> Expr:
    size = size_up_to(x, 4.0 if x.dtype == FLOAT32 else 6.0)
    if suits_pieces(x):
        return copysign(piecewise(size, ERF_PIECES), x)
    n, q = exp_parts(fma(-size, polynomial(size, ERF), -size))
    whole = power_of_two(n)
    return copysign(fma(whole, q, whole - 1), x)


@approximation("erfc")
def erfc(x: Expr) -> Expr:
    size = size_up_to(x, math.sqrt(EXP_REACH[x.dtype]))
    tail = _times_bell(_scaled_erfc(size), size, 1.0)
    return select(x < 0, 2 - tail, tail)


@lanewise
def bell(x: Expr) -> Expr:
    """exp(-x^2)."""
    return _times_bell(None, size_up_to(x, math.sqrt(EXP_REACH[x.dtype])), 1.0)


def _normal_tail(x: Expr) -> tuple[Expr, Expr]:
    """|x| within reach, and the share of the distribution beyond it over exp(-x^2 / 2)."""
    size = size_up_to(x, math.sqrt(2 * EXP_REACH[x.dtype]))
    return size, 0.5 * _scaled_erfc(size * math.sqrt(0.5))


@lanewise
def exact_gelu(x: Expr) -> Expr:
    """x times the normal distribution function of x."""
    size, ratio = _normal_tail(x)
    return copysign(select(x > 0, x, 0.0) - _times_bell(size * ratio, size, 0.5), x)


@lanewise
def _exact_gelu_slope(x: Expr) -> Expr:
    size, ratio = _normal_tail(x)
    below = _times_bell(fma(size, -1 / math.sqrt(2 * math.pi), ratio), size, 0.5)
    return select(x < 0, below, 1 - below)


@_exact_gelu_slope.derivative
def _exact_gelu_curvature(grad: Expr, _: Expr, x: Expr) -> Expr:
    near = clamp(x, -40.0, 40.0)
    return grad * (2 - near * near) * bell(x * math.sqrt(0.5)) / math.sqrt(2 * math.pi)


erf.derivative(lambda g, y, x: g * (2 / math.sqrt(math.pi) * bell(x)))
erfc.derivative(lambda g, y, x: g * (-2 / math.sqrt(math.pi) * bell(x)))
bell.derivative(lambda g, y, x: g * (-2 * clamp(x, -40.0, 40.0) * y))
exact_gelu.derivative(lambda g, y, x: g * _exact_gelu_slope(x))
