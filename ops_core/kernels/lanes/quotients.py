"""Integer division and remainders, from the instructions that work on whole vectors."""

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64, INT32, INT64, is_float
from ops_core.kernels.lanes.basic import copysign, fma, trunc
from ops_core.kernels.lanes.expr import Expr, cast, libm, libm_where, select
from ops_core.kernels.target import HAS_FMA


def integer_quotient(a: Expr, b: Expr) -> Expr:
    """The processor traps on a divisor of 0, and on the lowest integer over -1."""
    traps = (b == 0) | (b == -1) if a.dtype.kind == "i" else b == 0
    divisor = select(traps, 1, b)
    if a.dtype.itemsize == 8:
        return select(traps, a * b, Expr("unchecked_div", a.dtype, (a, divisor)))
    # In a float this much wider, rounding cannot carry a quotient up to the next integer.
    wide = FLOAT64 if a.dtype.itemsize == 4 else FLOAT32
    whole = INT32 if np.can_cast(a.dtype, INT32) else INT64
    quotient = Expr("to_integer", whole, (cast(a, wide) / cast(divisor, wide),))
    return select(traps, a * b, cast(quotient, a.dtype))


def remainder(a: Expr, b: Expr) -> Expr:
    """Exact, with the sign of `a`."""
    if not is_float(a.dtype):
        return select(b == 0, 0, a - integer_quotient(a, b) * b)
    if not HAS_FMA:
        return libm("fmod", a, b)
    quotient = trunc(abs(a) / abs(b))
    left = fma(-quotient, abs(b), abs(a))
    # The division may have rounded up to a whole number.
    size = select(left < 0, left + abs(b), left)
    inexact = (quotient > 2.0 ** np.finfo(a.dtype).nmant) | (abs(b) == np.inf)
    return libm_where(inexact, copysign(size, a), "fmod", a, b)
