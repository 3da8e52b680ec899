"""Sums, means, products and counts over axes."""

from ops_core.declare import Anything, Example, Known, Number, Output, Real, Sample
from ops_core.dtypes import BOOL, INT32, INT64, DType, Shape
from ops_core.families.reducing import reduction, reduction_bp
from ops_core.kernels.lanes.exponential import exp, log
from ops_core.trace import Tensor, apply, detached
from ops_core.trace.reductions import finite_or_zero, slice_length

_X = [[1, -2, 3], [4, 5, -6]]
_SPARSE = [[0, 2, 0], [4, 5, 6]]


def _counting_bools(known: Known) -> DType:
    return INT64 if known.common == BOOL else known.common


@reduction(
    java="Sum",
    onnx="ReduceSum",
    tensorflow="Sum",
    outputs=[Output("output", _counting_bools)],
    examples=[Example([_X], [[2, 3]], dimensions=[1]), Example([_X], [5])],
)
def reduce_sum(x: Anything, over: Shape) -> Tensor:
    """The sum over axes.

    Floats are summed with about twice their digits, so long sums do not drift. Integers wrap, and
    bools are counted as int64. An empty sum is 0.
    """
    return x.sum(over, True, INT64 if x.dtype == BOOL else None)


@reduction(
    java="Mean",
    onnx="ReduceMean",
    tensorflow="Mean",
    examples=[Example([_X], [[[2.5, 1.5, -1.5]]], dimensions=[0], keep_dims=True)],
)
def reduce_mean(x: Real, over: Shape) -> Tensor:
    """The mean over axes. An empty mean is NaN."""
    return x.mean(over, True)


@reduction(
    java="Prod",
    onnx="ReduceProd",
    tensorflow="Prod",
    examples=[Example([_X], [[-6, -120]], dimensions=[1])],
    samples=[Sample([(3, 5, 37)], low=0.8, high=1.25, dimensions=[2])],
)
def reduce_prod(x: Anything, over: Shape) -> Tensor:
    """The product over axes.

    Floats overflow or underflow only if the result does, and integers wrap. An empty product is 1.
    The gradient is right at zeros, where ND4J's is NaN.
    """
    return x.prod(over, True)


@reduction(
    java="LogSumExp",
    onnx="ReduceLogSumExp",
    widen=True,
    examples=[Example([[[0, 0], [1000, 1000]]], [[0.6931472, 1000.6931472]], dimensions=[1])],
)
def reduce_logsumexp(x: Real, over: Shape) -> Tensor:
    """log(sum(exp(x))) over axes, without overflow.

    Each slice is shifted by its own maximum, where ND4J shifts all by one. An empty slice gives
    -inf.
    """
    peak = apply(finite_or_zero, detached(x).max(over, True))
    return apply(log, apply(exp, x - peak).sum(over, True)) + peak


@reduction(
    java="ASum", legacy=("REDUCE_SAME", 4), examples=[Example([_X], [[6, 15]], dimensions=[1])]
)
def asum(x: Number, over: Shape) -> Tensor:
    """The sum of absolute values over axes, in the input's dtype."""
    return abs(x).sum(over, True)


@reduction(
    java="AMean", legacy=("REDUCE_FLOAT", 1), examples=[Example([_X], [[2, 5]], dimensions=[1])]
)
def amean(x: Real, over: Shape) -> Tensor:
    """The mean of absolute values over axes."""
    return abs(x).mean(over, True)


@reduction(
    name="countNonZero",
    java="CountNonZero",
    legacy=("REDUCE_LONG", 0),
    outputs=[Output("output", INT64)],
    examples=[Example([_SPARSE], [[1, 3]], dimensions=[1])],
)
def count_non_zero(x: Anything, over: Shape) -> Tensor:
    """How many values over axes are not zero. NaN is one of them."""
    return _count(x.astype(BOOL), over)


@reduction(
    name="countZero",
    java="CountZero",
    legacy=("REDUCE_LONG", 1),
    outputs=[Output("output", INT64)],
    examples=[Example([_SPARSE], [[2, 0]], dimensions=[1])],
)
def count_zero(x: Anything, over: Shape) -> Tensor:
    """How many values over axes are zero."""
    return slice_length(x, over) - _count(x.astype(BOOL), over).astype(INT64)


def _count(mask: Tensor, over: Shape) -> Tensor:
    return mask.sum(over, True, INT32 if mask.size < 2**31 else INT64)


@reduction(
    java="All",
    tensorflow="All",
    legacy=("REDUCE_BOOL", 1),
    outputs=[Output("output", BOOL)],
    examples=[Example([_SPARSE], [[False, True]], dimensions=[1])],
)
def all_(x: Anything, over: Shape) -> Tensor:
    """Whether no value over axes is zero. True for an empty slice."""
    return x.all(over, True)


@reduction(
    java="Any",
    tensorflow="Any",
    legacy=("REDUCE_BOOL", 0),
    outputs=[Output("output", BOOL)],
    examples=[Example([[[0, 0], [0, 3]]], [[False, True]], dimensions=[1])],
)
def any_(x: Anything, over: Shape) -> Tensor:
    """Whether some value over axes is not zero. False for an empty slice."""
    return x.any(over, True)


reduction_bp(reduce_sum, "SumBp", Example([_X, [1, 2]], [[[1] * 3, [2] * 3]], dimensions=[1]))
reduction_bp(reduce_mean, "MeanBp", Example([_X, [3, 6]], [[[1] * 3, [2] * 3]], dimensions=[1]))
reduction_bp(reduce_prod, "ProdBp", Example([[2, 0, 3], 1], [[0, 6, 0]]))
