"""Running sums and products."""

import math
from typing import Annotated, Any

from pydantic import Field

from ops_core.declare import (
    Args,
    Example,
    IArg,
    Index,
    Number,
    Op,
    Output,
    Real,
    Sample,
    dtype_of,
    op,
    pull_back,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Ints
from ops_core.families.reducing import chosen_axes
from ops_core.trace import Tensor, full, scans


class Running(Args):
    exclusive: Annotated[bool, IArg(0)] = Field(
        False, description="Whether each result leaves out the value in its own place."
    )
    reverse: Annotated[bool, IArg(1)] = Field(False, description="Whether to run from the end.")
    dimensions: Annotated[Ints, IArg(2, rest=True)] = Field(
        (), description="The axes to run along, together in row-major order; none for all."
    )

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        """Java's `CumSum` sends its whole list of axes once for each of them."""
        values = super().from_positional(op, lists)
        listed = values.get("dimensions", [])
        count = math.isqrt(len(listed))
        if count > 1 and listed == listed[:count] * count:
            values["dimensions"] = listed[:count]
        return values


@op(
    java="CumSum",
    onnx="CumSum",
    tensorflow="Cumsum",
    in_place=True,
    examples=[
        Example([[1, 2, 3]], [[1, 3, 6]]),
        Example([[1, 2, 3]], [[5, 3, 0]], exclusive=True, reverse=True),
    ],
    samples=[Sample([(3, 5, 37)], dimensions=[2]), Sample([(3, 5, 37)], dimensions=[1])],
)
def cumsum(x: Number, axes: Index | None, args: Running) -> Tensor:
    """The running sum along axes.

    It does not drift, and integers wrap. The input `axes` overrides `dimensions`.
    """
    return scans.cumsum(x, chosen_axes(x.ndim, args.dimensions, axes), args.exclusive, args.reverse)


@op(
    java="CumProd",
    tensorflow="Cumprod",
    in_place=True,
    examples=[Example([[2, 3, 4]], [[2, 6, 24]])],
    samples=[Sample([(3, 5, 37)], low=0.8, high=1.25, dimensions=[2])],
)
def cumprod(x: Number, axes: Index | None, args: Running) -> Tensor:
    """The running product along axes.

    The input `axes` overrides `dimensions`. The gradient is the true one, also at zeros; ND4J's
    divides by the input, and is wrong along an axis unless `exclusive` or `reverse` is set.
    """
    over = chosen_axes(x.ndim, args.dimensions, axes)
    return scans.cumprod(x, over, args.exclusive, args.reverse)


def _declare_bp(forward: Op, java: str, example: Example) -> None:
    def function(x: Real, axes: Index | None, grad: Real, args: Running) -> list[Tensor | None]:
        (x_grad,) = pull_back(lambda x: forward.function(x, axes, args), [x], grad)
        return [x_grad, None if axes is None else full(axes.shape, 1, axes.dtype)]

    function.__doc__ = (
        f"The gradient of `{forward.name}`, given the upstream gradient `grad`.\n\n"
        "If `axes` is given, a second output of ones stands for its gradient, as in ND4J."
    )
    axes_grad = Output("axes_grad", dtype_of("axes"), count=lambda known: len(known.dtypes["axes"]))
    declared = op(
        name=f"{forward.name}_bp",
        java=java,
        outputs=["x_grad", axes_grad],
        in_place=forward is cumsum,
        examples=[example],
        samples=[Sample([(3, 5, 37), (3, 5, 37)], low=0.8, high=1.25, dimensions=[2])],
    )(function)
    declared.forward = forward


_declare_bp(cumsum, "CumSumBp", Example([[1, 2, 3], [1, 1, 1]], [[3, 2, 1]]))
_declare_bp(cumprod, "CumProdBp", Example([[2, 0, 4], [1, 1, 1]], [[1, 10, 0]]))
