"""Sine, cosine, tangent and their inverses."""

import math
from fractions import Fraction

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64
from ops_core.kernels.lanes.basic import copysign, fma, maximum, sqrt
from ops_core.kernels.lanes.coefficients import ASIN, ATAN, SIN, TAN
from ops_core.kernels.lanes.expr import Expr, Operand, bitcast, libm_where, select, unify
from ops_core.kernels.lanes.floats import (
    PI,
    approximation,
    bits,
    in_parts,
    minus_multiple,
    odd_polynomial,
    rounder,
)

# Larger angles need more digits of pi than three floats hold, and go to the C library.
_REACH = {FLOAT32: 1e5, FLOAT64: 2.0**40}


def _negated_if_odd(x: Expr, rounded: Expr) -> Expr:
    """`rounded` holds an integer in its last bits."""
    return bitcast(bits(x) ^ (bits(rounded) << (8 * x.dtype.itemsize - 1)), x.dtype)


def _times_sign(x: Expr, other: Expr) -> Expr:
    return bitcast(bits(x) ^ bits(copysign(0.0, other)), x.dtype)


def _minus(angle: Fraction, x: Expr) -> Expr:
    high, low = in_parts(angle, x.dtype, 2)
    return high - (x - low)


@approximation("sin")
def sin(x: Expr) -> Expr:
    rounded = fma(abs(x), 1 / math.pi, rounder(x.dtype))
    r = minus_multiple(abs(x), rounded - rounder(x.dtype), PI, 3)
    near = _times_sign(_negated_if_odd(odd_polynomial(r, r * r, SIN), rounded), x)
    return libm_where(abs(x) > _REACH[x.dtype], near, "sin", x)


@approximation("cos")
def cos(x: Expr) -> Expr:
    rounded = fma(abs(x), 1 / math.pi, 0.5) + rounder(x.dtype)
    r = minus_multiple(abs(x), rounded - rounder(x.dtype) - 0.5, PI, 3)
    near = _negated_if_odd(odd_polynomial(r, r * r, SIN), rounded)
    return libm_where(abs(x) > _REACH[x.dtype], near, "cos", x)


@approximation("tan")
def tan(x: Expr) -> Expr:
    rounded = fma(abs(x), 2 / math.pi, rounder(x.dtype))
    r = minus_multiple(abs(x), rounded - rounder(x.dtype), PI / 2, 3)
    slope = odd_polynomial(r, r * r, TAN)
    near = _times_sign(select((bits(rounded) & 1) == 1, -1 / slope, slope), x)
    return libm_where(abs(x) > _REACH[x.dtype], near, "tan", x)


def _small_arcsine(x: Expr) -> tuple[Expr, Expr]:
    """Whether |x| > 1/2, and then acos |x|, or else asin |x|."""
    steep = abs(x) > 0.5
    square = select(steep, fma(abs(x), -0.5, 0.5), x * x)
    return steep, odd_polynomial(select(steep, 2 * sqrt(square), abs(x)), square, ASIN)


@approximation("asin")
def asin(x: Expr) -> Expr:
    steep, angle = _small_arcsine(x)
    return copysign(select(steep, _minus(PI / 2, angle), angle), x)


@approximation("acos")
def acos(x: Expr) -> Expr:
    steep, angle = _small_arcsine(x)
    return select(
        steep, select(x < 0, _minus(PI, angle), angle), _minus(PI / 2, copysign(angle, x))
    )


def _first_quadrant(steep: Expr, slope: Expr) -> Expr:
    """atan(slope), or where `steep` atan(1 / slope), for a slope from 0 to 1."""
    angle = odd_polynomial(slope, slope * slope, ATAN)
    return select(steep, _minus(PI / 2, angle), angle)


@approximation("atan")
def atan(x: Expr) -> Expr:
    steep = abs(x) > 1
    return copysign(_first_quadrant(steep, select(steep, 1 / abs(x), abs(x))), x)


@approximation("atan2")
def atan2(y: Expr, x: Expr) -> Expr:
    steep = abs(y) > abs(x)
    smaller, larger = select(steep, abs(x), abs(y)), select(steep, abs(y), abs(x))
    # 0 / 0 counts as 0, and infinity over infinity as 1.
    slope = select(smaller == larger, select(larger == 0, larger, 1.0), smaller / larger)
    angle = _first_quadrant(steep, slope)
    return copysign(select(bits(x) < 0, _minus(PI, angle), angle), y)


@atan2.derivative
def _atan2_derivative(grad: Expr, _: Expr, *operands: Operand) -> tuple[Expr, Expr]:
    """Both are 0 at the origin. Scaling keeps the squares in range."""
    y, x = unify(*operands)
    larger = maximum(abs(y), abs(x))
    run, rise = x / larger, y / larger
    common = grad / (fma(run, run, rise * rise) * larger)
    flat = (larger == 0) | (larger == np.inf)
    return select(flat, 0.0, common * run), select(flat, 0.0, -common * rise)


sin.derivative(lambda g, y, x: g * cos(x))
cos.derivative(lambda g, y, x: -g * sin(x))
tan.derivative(lambda g, y, x: g * fma(y, y, 1.0))
asin.derivative(lambda g, y, x: g / sqrt((1 - x) * (1 + x)))
acos.derivative(lambda g, y, x: -g / sqrt((1 - x) * (1 + x)))
atan.derivative(lambda g, y, x: g / fma(x, x, 1.0))
