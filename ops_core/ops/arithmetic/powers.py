"""Powers, with the exponent as a tensor or as an argument."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from ops_core.declare import Args, Example, Number, Sample, TArg, op
from ops_core.declare.elementwise import number_in
from ops_core.dtypes import is_float
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.exponential import power
from ops_core.kernels.lanes.expr import Expr, cast, select
from ops_core.ops.arithmetic.basic import pair_backward
from ops_core.trace import Tensor, apply, require

_POSITIVE = [Sample([(3, 37), (37,)], low=0.5, high=3)]
_ZERO_TO_NEGATIVE = "The integer 0 is raised to a negative power; use floats to allow that."
_SHORTCUTS: dict[float, Callable[[Expr], Expr]] = {
    -1: lambda x: 1 / x,
    0.5: lambda x: select(x == -np.inf, np.inf, sqrt(x) + 0.0),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


def _integer_power(base: Expr, exponent: Expr) -> Expr:
    """By repeated squaring, wrapping as products do.

    After k squarings an even base is 0, and an odd one is 1 + u, where u has k + 2 zero bits at
    its end. Once u cubed wraps to 0, three binomial terms do for the rest of the exponent.
    """
    width = 8 * base.dtype.itemsize
    squarings = max(-(-width // 3) - 2, width.bit_length() - 1)
    result, square = cast(1, base.dtype), base
    for bit in range(squarings):
        result = select(((exponent >> bit) & 1) == 1, result * square, result)
        square = square * square
    rest, u = exponent >> squarings, square - 1
    terms = 1 + u * (rest + u * ((rest * (rest - 1)) >> 1))
    result = select((square == 0) & (rest != 0), 0, result * terms)
    return select((exponent < 0) & (abs(base) != 1), 0, result)


def _raised(base: Tensor, exponent: Tensor) -> Tensor:
    if is_float(base.dtype):
        return apply(power, base, exponent)
    require((base != 0) | (exponent >= 0), _ZERO_TO_NEGATIVE)
    return apply(_integer_power, base, exponent)


@op(
    name="Pow",
    java="Pow",
    tensorflow="Pow",
    examples=[Example([[2, 9], [3, 0.5]], [[8, 3]])],
    samples=_POSITIVE,
)
def broadcast_pow(x: Number, y: Number) -> Tensor:
    """x to the power y.

    Within 2 ulps, with the special values of C's `pow`. Integers wrap; with a negative exponent
    they round toward zero, and a base of 0 is refused.
    """
    return _raised(x, y)


@op(
    java="PowPairwise",
    legacy=("PAIRWISE", 4),
    onnx="Pow",
    examples=[Example([[2, 9], [3, 0.5]], [[8, 3]])],
    samples=_POSITIVE,
)
def pow_pairwise(x: Number, y: Number) -> Tensor:
    """x to the power y, the same as `Pow`.

    Within 2 ulps.
    """
    return _raised(x, y)


class Exponent(Args):
    exponent: Annotated[float, TArg(0)] = Field(description="The power to raise x to.")


@op(
    legacy=("SCALAR", 31),
    in_place=True,
    examples=[Example([[2, -3]], [[4, 9]], exponent=2)],
    samples=[Sample([(3, 37)], low=0.5, high=3, exponent=1.7)],
)
def pow_(x: Number, args: Exponent) -> Tensor:
    """x to a fixed power, as `Pow` gives it.

    Within 2 ulps. For integers the exponent is a whole number.
    """
    exponent = number_in(x.dtype, "exponent", args.exponent)
    if not is_float(x.dtype) and exponent < 0:
        require(x != 0, _ZERO_TO_NEGATIVE)
    if exponent in _SHORTCUTS:
        return apply(_SHORTCUTS[exponent], x)
    return apply(power if is_float(x.dtype) else _integer_power, x, exponent)


pow_bp = pair_backward(
    broadcast_pow,
    [14, 60],
    194.224703,
    "PowBp",
    "As in ND4J, the gradient of y is 0 where x is negative, though no derivative exists there.",
)
