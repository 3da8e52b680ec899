"""The hyperbolic functions and their inverses. `tanh` is in `exponential`."""

import math

import numpy as np

from ops_core.kernels.lanes.basic import copysign, fma, sqrt
from ops_core.kernels.lanes.exponential import (
    NEGLIGIBLE,
    exp_parts,
    expm1_of_parts,
    log1p,
    negative_size,
)
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.floats import approximation, scale

# Past this, 1 is lost beside x in any dtype; up to it, x^2 is finite.
_HUGE = 2.0**60


@approximation("sinh")
def sinh(x: Expr) -> Expr:
    n, q = exp_parts(-negative_size(x))
    grown = expm1_of_parts(n, q)
    near = 0.5 * (grown + grown / (grown + 1))
    return copysign(select(abs(x) > NEGLIGIBLE, scale(1 + q, n - 1), near), x)


@approximation("cosh")
def cosh(x: Expr) -> Expr:
    n, q = exp_parts(-negative_size(x))
    half = scale(1 + q, n - 1)
    return half + 0.25 / half


def _inverse(size: Expr, growth: Expr) -> Expr:
    """log1p(growth), where a huge size has a growth of twice itself, which may overflow."""
    huge = size > _HUGE
    logarithm = log1p(select(huge, size, growth))
    return select(huge, logarithm + math.log(2), logarithm)


@approximation("asinh")
def asinh(x: Expr) -> Expr:
    size = abs(x)
    return copysign(_inverse(size, fma(size, size / (1 + sqrt(fma(x, x, 1.0))), size)), x)


@approximation("acosh")
def acosh(x: Expr) -> Expr:
    excess = x - 1
    return select(x < 1, np.nan, _inverse(x, excess + sqrt(fma(excess, excess, 2 * excess))))


@approximation("atanh")
def atanh(x: Expr) -> Expr:
    size = abs(x)
    return copysign(0.5 * log1p(2 * (size / (1 - size))), x)


sinh.derivative(lambda g, y, x: g * cosh(x))
cosh.derivative(lambda g, y, x: g * sinh(x))
asinh.derivative(lambda g, y, x: g / select(abs(x) > _HUGE, abs(x), sqrt(fma(x, x, 1.0))))
acosh.derivative(lambda g, y, x: g / select(x > _HUGE, x, sqrt((x - 1) * (x + 1))))
atanh.derivative(lambda g, y, x: g / ((1 - x) * (1 + x)))
