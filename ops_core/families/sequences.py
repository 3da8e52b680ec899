"""Evenly spaced values, which take no memory until the plan runs."""

from ops_core.dtypes import FLOAT64, INT64, Array, DType, Spec, is_float
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.counting import BLOCK, count_up
from ops_core.trace import Tensor, compute, constant, differentiable


def arange(count: int) -> Tensor:
    """0 to `count - 1`, as int64."""
    return progression(constant(0, INT64), constant(1, INT64), count, INT64)


def progression(
    first: Tensor,
    step: Tensor,
    count: int,
    dtype: DType,
    last: Tensor | None = None,
    exact_in: DType | None = None,
) -> Tensor:
    """`first + i * step` of two scalars, computed in 64 bits and then rounded to `dtype`.

    `last` is the final term, where it is known better than that. `exact_in` is a quicker
    dtype in which nothing would be rounded.
    """
    wide = FLOAT64 if is_float(first.dtype) or is_float(step.dtype) else INT64
    wide = wide if exact_in is None else exact_in
    loop = BoundKernel(count_up, -(-count // BLOCK), 2 * BLOCK)

    def run_to_last(first: Array, step: Array, last: Array, out: Array) -> None:
        loop(first, step, out)
        out[-1] = last

    def pullback(grad: Tensor) -> list[Tensor]:
        return [grad.astype(FLOAT64).sum(), (grad.astype(FLOAT64) * arange(count)).sum()]

    operands, spec = [first.astype(wide), step.astype(wide)], Spec(dtype, (count,))
    if last is None:
        terms = compute(loop, operands, spec, work=count, launches_only=True)
    else:
        terms = compute(run_to_last, [*operands, last.astype(dtype)], spec, work=count)
    return differentiable(terms, [first, step], pullback)
