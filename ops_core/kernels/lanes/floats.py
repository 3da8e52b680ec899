"""What approximations are built from: exponents, polynomials and constants in several parts."""

import functools
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction

import numpy as np

from ops_core.dtypes import FLOAT32, INT32, INT64, DType, bits_of
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import (
    Expr,
    Operand,
    arithmetic,
    bitcast,
    cast,
    constant,
    libm,
    select,
    unify,
)
from ops_core.kernels.lanes.function import Lanewise, lanewise
from ops_core.kernels.target import HAS_AVX512, HAS_FMA

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
PI = Fraction("3.141592653589793238462643383279502884197169399375105820974945")
Polynomial = Mapping[DType, Sequence[float]]
# Longer polynomials run as two interleaved halves, since each step waits for the one before.
_LONGEST_CHAIN = 8


def approximation(name: str) -> Callable[[Callable[..., Expr]], Lanewise[Expr]]:
    """A rule that needs fused multiply-add. Without that, the C library's `name` stands in."""

    def declare(rule: Callable[..., Expr]) -> Lanewise[Expr]:
        @functools.wraps(rule)
        def chosen(*operands: Operand) -> Expr:
            return rule(*unify(*operands)) if HAS_FMA else libm(name, *operands)

        return lanewise(chosen)

    return declare


def polynomial(x: Expr, coefficients: Polynomial) -> Expr:
    terms = coefficients[x.dtype]
    if len(terms) <= _LONGEST_CHAIN + 2:
        return horner(x, terms)
    # The first terms decide the rounding error, so they stay in one chain.
    square = x * x
    tail = fma(horner(square, terms[4::2]), x, horner(square, terms[3::2]))
    return horner(x, [*terms[:3], tail])


def horner(x: Expr, terms: Sequence[Operand]) -> Expr:
    total = cast(terms[-1], x.dtype)
    for term in reversed(terms[:-1]):
        total = fma(total, x, term)
    return total


def odd_polynomial(x: Expr, square: Expr, coefficients: Polynomial) -> Expr:
    """x + x^3 P(x^2)."""
    result: Expr = fma(x, square * polynomial(square, coefficients), x)
    return result


def suits_pieces(x: Expr) -> bool:
    """Whether one instruction looks up a table of 32 values like x."""
    return HAS_AVX512 and x.dtype == FLOAT32


def piecewise(x: Expr, pieces: Sequence[Sequence[float]]) -> Expr:
    """One of 32 polynomials, for 0 <= x < 15: eight to each doubling of x + 1."""
    leading = bits(x + 1) >> 20
    start = bitcast(bits(x + 1) & -(1 << 20), FLOAT32) - 1
    # The lookup reads five bits, which for x = 0 hold 24.
    columns = zip(*pieces[8:], *pieces[:8], strict=True)
    return horner(x - start, [Expr("lookup", FLOAT32, (leading,), column) for column in columns])


def size_up_to(x: Expr, limit: float) -> Expr:
    return select(abs(x) > limit, limit, abs(x))


def in_parts(value: Fraction, dtype: DType, count: int) -> list[float]:
    """Floats whose sum is ever nearer to `value`."""
    parts = []
    for _ in range(count):
        parts.append(float(dtype.type(float(value))))
        value -= Fraction(parts[-1])
    return parts


def minus_multiple(x: Expr, multiple: Expr, unit: Fraction, parts: int) -> Expr:
    """x - multiple * unit, with `parts` floats' worth of the unit's digits."""
    for part in in_parts(unit, x.dtype, parts):
        x = fma(multiple, -part, x)
    return x


def rounder(dtype: DType) -> float:
    """Added to a far smaller float, it rounds that to an integer, held in the sum's last bits."""
    return 1.5 * 2.0 ** int(np.finfo(dtype).nmant)


def bits(x: Expr) -> Expr:
    return bitcast(x, INT32 if x.dtype == FLOAT32 else INT64)


def scale(x: Operand, power: Expr) -> Expr:
    """x * 2^power, rounded once, for a whole power up to 1.5 times the greatest exponent."""
    return arithmetic("scale", x, power)


def power_of_two(power: Expr) -> Expr:
    """For a whole power at which it is a normal float."""
    if HAS_AVX512:
        return scale(1, power)
    info = np.finfo(power.dtype)
    biased = power + (rounder(power.dtype) + info.maxexp - 1)
    return bitcast(bits(biased) << info.nmant, power.dtype)


def exponent(x: Expr) -> Expr:
    """floor(log2 |x|) as a float: minus infinity at 0."""
    return arithmetic("exponent", x)


def significand(x: Expr) -> Expr:
    """x / 2^exponent(x), in [1, 2): 1 at 0 and infinity, and NaN below 0."""
    return arithmetic("significand", x)


def scale_by_bits(x: Expr, power: Expr) -> Expr:
    info = np.finfo(x.dtype)
    # In two steps, since 2^power itself may be out of range. The last bits hold both exponents.
    both = bits(power + (rounder(x.dtype) + 2 * (info.maxexp - 1)))
    first = both << (info.nmant - 1) & (2**info.nexp - 1) << info.nmant
    second = (both << info.nmant) - first
    return x * bitcast(first, x.dtype) * bitcast(second, x.dtype)


def exponent_by_bits(x: Expr) -> Expr:
    info, unsigned = np.finfo(x.dtype), bits_of(x.dtype)
    normal, shift = _normalised(abs(x))
    field = bitcast(normal, unsigned) >> info.nmant
    # In the last bits of a large float, since few processors convert 64-bit integers.
    carried = bitcast(field | bitcast(constant(rounder(x.dtype), x.dtype), unsigned), x.dtype)
    finite = carried - (shift + (rounder(x.dtype) + info.maxexp - 1))
    return select(x == 0, -np.inf, select(abs(x) < np.inf, finite, abs(x)))


def significand_by_bits(x: Expr) -> Expr:
    fraction = bits(_normalised(x)[0]) & (2 ** int(np.finfo(x.dtype).nmant) - 1)
    return select(x >= 0, bitcast(fraction | bits(cast(1, x.dtype)), x.dtype), np.nan)


def _normalised(x: Expr) -> tuple[Expr, Expr]:
    """x * 2^shift, which is not subnormal, and the shift."""
    subnormal = x < float(np.finfo(x.dtype).smallest_normal)
    return select(subnormal, x * 2.0**64, x), select(subnormal, cast(64, x.dtype), 0)
