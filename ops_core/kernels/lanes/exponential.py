"""Exponentials, logarithms and the functions made of them."""

import math
from fractions import Fraction

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64
from ops_core.kernels.lanes.basic import clamp, copysign, fma, rint
from ops_core.kernels.lanes.coefficients import (
    ATANH,
    ATANH_TAIL,
    ATANH_TO_A_THIRD,
    EXP,
    EXPM1,
    TANH_PIECES,
)
from ops_core.kernels.lanes.expr import Expr, Operand, bitcast, cast, libm, select, unify
from ops_core.kernels.lanes.floats import (
    LN2,
    Polynomial,
    approximation,
    bits,
    exponent,
    horner,
    in_parts,
    minus_multiple,
    piecewise,
    polynomial,
    rounder,
    scale,
    significand,
    size_up_to,
    suits_pieces,
)
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.target import HAS_AVX512, HAS_FMA

# Past this either way, exp is 0 or infinite, even when multiplied by its argument.
EXP_REACH = {FLOAT32: 120.0, FLOAT64: 770.0}
# Past this, exp(-x) is lost beside 1 in any dtype.
NEGLIGIBLE = 40.0


def _doublings(x: Expr) -> Expr:
    """The whole number nearest to x / ln 2."""
    shifted: Expr = fma(x, float(1 / LN2), rounder(x.dtype))
    return shifted - rounder(x.dtype)


def _doublings_and_power(x: Expr, rate: Fraction, boost: int = 0) -> tuple[Expr, Expr]:
    """The whole number n nearest to x * rate, and 2^(n + boost), which must be normal."""
    info = np.finfo(x.dtype)
    offset = rounder(x.dtype) + info.maxexp - 1 + boost
    shifted = fma(x, float(rate), offset)
    return shifted - offset, bitcast(bits(shifted) << info.nmant, x.dtype)


def exp_parts(x: Expr) -> tuple[Expr, Expr]:
    """n and q such that exp(x) = 2^n (1 + q), for x within `EXP_REACH`."""
    n = _doublings(x)
    r = minus_multiple(x, n, LN2, 2)
    return n, fma(r * r, polynomial(r, EXPM1), r)


def expm1_of_parts(n: Expr, q: Expr) -> Expr:
    return scale(q + (1 - scale(1, -n)), n)


def times_exp(factor: Expr | None, x: Expr, low_part: Expr | None = None) -> Expr:
    """factor * exp(x + low_part), which keeps its digits where exp alone is subnormal.

    x is within `EXP_REACH`. Use it only inside a function that states its derivative.
    """
    if not HAS_FMA:
        if low_part is not None:
            factor = libm("exp", low_part) * (1 if factor is None else factor)
        root = libm("exp", x * 0.5)
        return libm("exp", x) if factor is None else factor * root * root
    n = _doublings(x)
    r = minus_multiple(x, n, LN2, 2)
    if low_part is not None:
        r = r + low_part
    near_one = horner(r, [1.0, 1.0, polynomial(r, EXP)])
    return scale(near_one if factor is None else factor * near_one, n)


def modest_exp(x: Expr) -> Expr:
    """exp of an x from `-EXP_REACH` to 50, as exact, in fewer steps. No derivative.

    2^n is taken so much larger that it is always normal, and the polynomial that much smaller.
    """
    if HAS_AVX512 or not HAS_FMA:
        return times_exp(None, x)
    boost = int(np.finfo(x.dtype).maxexp) * 3 // 8
    n, whole = _doublings_and_power(x, 1 / LN2, boost)
    r = minus_multiple(x, n, LN2, 2)
    shrunk = {x.dtype: [term * 2.0**-boost for term in EXP[x.dtype]]}
    return horner(r, [2.0**-boost, 2.0**-boost, polynomial(r, shrunk)]) * whole


def raised_to_reach(x: Expr) -> Expr:
    return select(x < -EXP_REACH[x.dtype], -EXP_REACH[x.dtype], x)


def negative_size(x: Expr) -> Expr:
    """-|x|, but within `EXP_REACH`."""
    return raised_to_reach(-abs(x))


@approximation("exp")
def exp(x: Expr) -> Expr:
    return times_exp(None, clamp(x, -EXP_REACH[x.dtype], EXP_REACH[x.dtype]))


@lanewise
def exp_up_to_50(x: Expr) -> Expr:
    """Beyond that it gives any value. No derivative."""
    return modest_exp(raised_to_reach(x))


@approximation("expm1")
def expm1(x: Expr) -> Expr:
    return copysign(expm1_of_parts(*exp_parts(clamp(x, -NEGLIGIBLE, EXP_REACH[x.dtype]))), x)


def _log_parts(x: Expr) -> tuple[Expr, Expr]:
    """n and f such that x = 2^n (1 + f), with 1 + f within a factor sqrt(2) of 1."""
    n, m = exponent(x), significand(x)
    high = m > math.sqrt(2)
    return select(high, n + 1, n), select(high, m * 0.5, m) - 1


def _log1p_near_zero(f: Expr, coefficients: Polynomial = ATANH) -> Expr:
    """2 atanh(s) for s = f / (2 + f). As 2 s = f - s f, the rounding of s hardly counts."""
    s = f / (2 + f)
    square = s * s
    doubled = {f.dtype: [2 * term for term in coefficients[f.dtype]]}
    return fma(s, fma(square, polynomial(square, doubled), -f), f)


@approximation("log")
def log(x: Expr) -> Expr:
    n, f = _log_parts(x)
    return fma(n, float(LN2), _log1p_near_zero(f))


@approximation("log1p")
def log1p(x: Expr) -> Expr:
    total = 1 + x
    n, rounded = _log_parts(total)
    shrink = scale(1, -n)
    f = select((total > 0) & (total < 2.0**60), fma(x, shrink, shrink - 1), rounded)
    return copysign(fma(n, float(LN2), _log1p_near_zero(f)), x)


@approximation("tanh")
def tanh(x: Expr) -> Expr:
    if suits_pieces(x):
        return copysign(piecewise(size_up_to(x, 10.0), TANH_PIECES), x)
    size = size_up_to(x, NEGLIGIBLE / 2)
    n, whole = _doublings_and_power(size, 2 / LN2)
    # Halves of expm1(2 size) and of its parts. The larger n is, the less ln 2's rounding counts.
    r = minus_multiple(size, n, LN2 / 2, 1)
    halved = {x.dtype: [term * 2 ** (k + 1) for k, term in enumerate(EXPM1[x.dtype])]}
    grown = fma(whole, fma(r * r, polynomial(r, halved), r), fma(whole, 0.5, -0.5))
    return copysign(grown / (grown + 1), x)


@lanewise
def sigmoid(x: Expr) -> Expr:
    small = modest_exp(negative_size(x))
    return select(x < 0, small, 1.0) / (1 + small)


@lanewise
def sigmoid_slope(x: Expr) -> Expr:
    """sigmoid(x) (1 - sigmoid(x)), which keeps its digits in both tails."""
    small = modest_exp(negative_size(x))
    return small / fma(small, small + 2, 1.0)


@lanewise
def softplus(x: Expr) -> Expr:
    small = modest_exp(negative_size(x))
    return select(x > 0, x, 0.0) + _log1p_near_zero(small, ATANH_TO_A_THIRD)


def _sum_and_error(larger: Operand, smaller: Expr) -> tuple[Expr, Expr]:
    total = larger + smaller
    return total, (larger - total) + smaller


def _product_and_error(a: Expr, b: Operand) -> tuple[Expr, Expr]:
    product = a * b
    return product, fma(a, b, -product)


def _long_log(n: Expr, f: Expr) -> tuple[Expr, Expr]:
    """n ln 2 + log1p(f) as the sum of two float64, to about 64 bits."""
    divisor, divisor_low = _sum_and_error(2, f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse
    square, square_low = _product_and_error(s, s)
    cube, cube_low = _product_and_error(square, s)
    third, third_low = in_parts(Fraction(1, 3), FLOAT64, 2)
    term, term_low = _product_and_error(cube, third)
    term_low = fma(fma(square_low, s, cube_low), third, fma(cube, third_low, term_low))
    atanh, atanh_low = _sum_and_error(s, term)
    atanh_low = atanh_low + fma(s_low, fma(square, square + 1, 1.0), term_low)
    atanh_low = fma(cube * square, polynomial(square, ATANH_TAIL), atanh_low)
    ln2, ln2_low = in_parts(LN2, FLOAT64, 2)
    octaves, octaves_low = _product_and_error(n, ln2)
    total, low = _sum_and_error(octaves, 2 * atanh)
    return _sum_and_error(total, fma(atanh_low, 2.0, low + fma(n, ln2_low, octaves_low)))


def _power_of_float64(n: Expr, f: Expr, y: Expr) -> Expr:
    """Errs by under half an ulp before its last rounding, so that 10^2 is exactly 100."""
    log_high, log_low = _long_log(n, f)
    high, low = _product_and_error(y, select(abs(n) < np.inf, log_high, n))
    reach = EXP_REACH[FLOAT64]
    low = select(abs(high) < reach, fma(y, log_low, low), 0.0)
    high = clamp(high, -reach, reach)
    doublings = _doublings(high)
    ln2, ln2_low = in_parts(LN2, FLOAT64, 2)
    r, r_low = fma(doublings, -ln2, high), fma(doublings, -ln2_low, low)
    head, head_low = _sum_and_error(1, r)
    tail = fma(r * r, polynomial(r, EXPM1), head_low)
    return scale(head + fma(r_low, head + tail, tail), doublings)


def _power_of_float32(n: Expr, f: Expr, y: Expr) -> Expr:
    """The logarithm and its product with y are float64, as their error is multiplied up."""
    wide = cast(f, FLOAT64)
    s = wide / (2 + wide)
    series = [float(2 / LN2) * term for term in (1, 1 / 3, *ATANH_TAIL[FLOAT32])]
    octaves = cast(y, FLOAT64) * fma(s, horner(s * s, series), cast(n, FLOAT64))
    octaves = clamp(octaves, -160.0, 160.0)
    whole = rint(octaves)
    terms = [term * float(LN2) ** k for k, term in enumerate((1, 1, *EXPM1[FLOAT32]))]
    return cast(scale(horner(octaves - whole, terms), whole), FLOAT32)


@approximation("pow")
def power(base: Expr, y: Expr) -> Expr:
    """As C's pow, special values included."""
    size = abs(base)
    of_size = _power_of_float32 if base.dtype == FLOAT32 else _power_of_float64
    result = select((size == 1) | (y == 0), 1.0, of_size(*_log_parts(size), y))
    whole = rint(y) == y
    odd = whole & (rint(y * 0.5) * 2 != y)
    undefined = (base < 0) & (base > -np.inf) & ~whole
    return select(undefined, np.nan, select(odd, copysign(result, base), result))


@power.derivative
def _power_derivative(grad: Expr, result: Expr, *operands: Operand) -> tuple[Expr, Expr]:
    base, y = unify(*operands)
    flat = (y == 0) & (abs(1 / base) == np.inf)
    by_base = select(flat, 0.0, grad * y * power(base, y - 1))
    return by_base, select((base <= 0) | (result == 0), 0.0, grad * result * log(base))


exp.derivative(lambda g, y, x: g * y)
expm1.derivative(lambda g, y, x: g * exp(x))
log.derivative(lambda g, y, x: g / x)
log1p.derivative(lambda g, y, x: g / (1 + x))
tanh.derivative(lambda g, y, x: g * (4 * sigmoid_slope(x + x)))
sigmoid.derivative(lambda g, y, x: g * sigmoid_slope(x))
sigmoid_slope.derivative(lambda g, y, x: g * y * tanh(-0.5 * x))
softplus.derivative(lambda g, y, x: g * sigmoid(x))
