"""Evenly spaced values, which take no memory until the plan runs."""

from ops_core.dtypes import FLOAT64, INT64, Array, DType, Spec, is_float
from ops_core.kernels.counting import BLOCK, count_up
from ops_core.trace import Tensor, compute, constant, differentiable


def arange(count: int) -> Tensor:
    """0 to `count - 1`, as int64."""
    return progression(constant(0, INT64), constant(1, INT64), count, INT64)


def progression(
    first: Tensor, step: Tensor, count: int, dtype: DType, last: Tensor | None = None
) -> Tensor:
    """`first + i * step` of two scalars, computed in 64 bits and then rounded to `dtype`.

    `last` is the final term, where it is known better than that.
    """
    wide = FLOAT64 if is_float(first.dtype) or is_float(step.dtype) else INT64

    def run(first: Array, step: Array, *others: Array) -> None:
        *known, out = others
        count_up(-(-count // BLOCK), 2 * BLOCK, first, step, out)
        if known:
            out[-1] = known[0]

    def pullback(grad: Tensor) -> list[Tensor]:
        return [grad.astype(FLOAT64).sum(), (grad.astype(FLOAT64) * arange(count)).sum()]

    operands = [
        first.astype(wide),
        step.astype(wide),
        *([] if last is None else [last.astype(dtype)]),
    ]
    terms = compute(run, operands, Spec(dtype, (count,)), work=count)
    return differentiable(terms, [first, step], pullback)
