"""Conversions of 16-bit floats in integer arithmetic, on their bits as uint16."""

from ops_core.dtypes import FLOAT32, FLOAT64, INT64, UINT16, UINT32
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, select

# Of a float64, which leaves 14 digits: float32 holds those even among bfloat16's subnormals.
_DROPPED = 2**39 - 1


def widen_bfloat16(bits: Expr) -> Expr:
    return bitcast(cast(bits, UINT32) << 16, FLOAT32)


def narrow_bfloat16(x: Expr) -> Expr:
    bits = bitcast(x, UINT32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return cast(select(x != x, bits | 0x400000, rounded) >> 16, UINT16)


def widen_float16(bits: Expr) -> Expr:
    wide = cast(bits, UINT32)
    magnitude = (wide & 0x7FFF) << 13
    # The product moves the exponent's bias, and makes subnormals normal.
    finite = bitcast(bitcast(magnitude, FLOAT32) * 2.0**112, UINT32)
    unsigned = select(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return bitcast(unsigned | ((wide & 0x8000) << 16), FLOAT32)


def narrow_float16(x: Expr) -> Expr:
    size = abs(x)
    bits = bitcast(size, UINT32)
    normal = (bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13
    # Adding one half leaves the subnormal's rounded digits at the end of the mantissa.
    subnormal = bitcast(size + 0.5, UINT32) & 0x7FF
    finite = select(size < 2.0**-14, subnormal, normal)
    unsigned = select(x != x, 0x7E00, select(size >= 65520.0, 0x7C00, finite))
    return cast(unsigned | ((bitcast(x, UINT32) >> 16) & 0x8000), UINT16)


def round_to_odd(x: Expr) -> Expr:
    """float64 to a float32 that a second rounding, to 16 bits, cannot get wrong."""
    bits = bitcast(x, INT64)
    sticky = (bits & _DROPPED) + _DROPPED
    return cast(bitcast((bits | sticky) & ~_DROPPED, FLOAT64), FLOAT32)
