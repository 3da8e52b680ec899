"""Any number of tensors of one shape, merged element by element."""

import operator
from collections.abc import Callable

import numpy as np

from ops_core.declare import Anything, Example, Number, Real, Sample, backward, op
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.basic import maximum
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.trace import Tensor, apply, differentiable

_THREE = [Sample([(3, 37)] * 3)]
_INPUTS = [[1, 6], [3, 2]]


def _merged(rule: Callable[..., Expr], tensors: list[Tensor]) -> Tensor:
    """In pairs, so that a long sum does not drift."""
    if len(tensors) == 1:
        return tensors[0]
    half = len(tensors) // 2
    first, second = _merged(rule, tensors[:half]), _merged(rule, tensors[half:])
    if first.shape != second.shape:
        raise InvalidCallError(
            f"The inputs have the shapes {brief(first.shape)} and {brief(second.shape)}, but "
            "must all have one shape."
        )
    return apply(rule, first, second)


@op(
    java="MergeAddOp",
    synonyms=["mergesum", "add_n", "addn", "accumulaten", "accumulate_n"],
    tensorflow=["AccumulateNV2", "AddN"],
    widen=True,
    examples=[Example(_INPUTS, [[4, 8]])],
    samples=_THREE,
)
def mergeadd(x: list[Number]) -> Tensor:
    """The sum of the inputs, which have one shape."""
    return _merged(operator.add, x)


def _mean(total: Expr, sum_of_shares: Expr, count: Expr) -> Expr:
    return select(abs(total) < np.inf, total / count, sum_of_shares)


@op(java="MergeAvg", widen=True, examples=[Example(_INPUTS, [[2, 4]])], samples=_THREE)
def mergeavg(x: list[Real]) -> Tensor:
    """The mean of the inputs, which have one shape.

    It is right even where their sum overflows.
    """
    shares = [each * (1 / len(x)) for each in x]
    mean = apply(_mean, _merged(operator.add, x), _merged(operator.add, shares), len(x))
    return differentiable(mean, x, lambda grad: [grad / len(x)] * len(x))


@op(java="MergeMax", examples=[Example(_INPUTS, [[3, 6]])], samples=_THREE)
def mergemax(x: list[Anything]) -> Tensor:
    """The greatest of the inputs, which have one shape.

    NaN in any of them gives NaN, which ND4J skips.
    """
    return _merged(maximum, x)


mergeadd_bp = backward(
    mergeadd, java="MergeAddBp", examples=[Example([*_INPUTS, [4, 8]], [[4, 8], [4, 8]])]
)
mergeavg_bp = backward(
    mergeavg, java="MergeAvgBp", examples=[Example([*_INPUTS, [4, 8]], [[2, 4], [2, 4]])]
)
mergemax_bp = backward(
    mergemax,
    "In a tie it goes to the first of the inputs.",
    java="MergeMaxBp",
    examples=[Example([*_INPUTS, [4, 8]], [[0, 8], [4, 0]])],
)
