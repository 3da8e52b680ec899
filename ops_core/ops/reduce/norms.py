"""Norms of one tensor, and distances between two."""

from ops_core.declare import Example, Number, Real
from ops_core.dtypes import FLOAT64, Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.families.reducing import reduction, reduction_bp, squeezed
from ops_core.trace import Tensor
from ops_core.trace.reductions import reduce

_X = [[3, -4], [-5, 12]]
_PAIR = [[[3, 4], [1, 0]], [[0, 8], [2, 0]]]


@reduction(java="Norm1", onnx="ReduceL1", examples=[Example([_X], [[7, 17]], dimensions=[1])])
def reduce_norm1(x: Real, over: Shape) -> Tensor:
    """The sum of absolute values over axes. The gradient is 0 at zeros."""
    return abs(x).sum(over, True)


@reduction(java="Norm2", onnx="ReduceL2", examples=[Example([_X], [[5, 13]], dimensions=[1])])
def reduce_norm2(x: Real, over: Shape) -> Tensor:
    """The Euclidean norm over axes.

    It neither overflows nor underflows if the result fits. The gradient of a zero norm is 0, where
    ND4J's is NaN.
    """
    return reduce("norm", x, over, True)


@reduction(java="SquaredNorm", widen=True, examples=[Example([_X], [[25, 169]], dimensions=[1])])
def reduce_sqnorm(x: Real, over: Shape) -> Tensor:
    """The sum of squares over axes."""
    return (x * x).sum(over, True)


def _paired(x: Tensor, y: Tensor, over: Shape) -> tuple[Tensor, Tensor]:
    """Both in one shape. The smaller may be a single slice, which then meets each of the other."""
    if x.shape == y.shape:
        return x, y
    full_shape = max(x, y, key=lambda tensor: tensor.size).shape
    one_slice = tuple(extent if axis in over else 1 for axis, extent in enumerate(full_shape))

    def spread(tensor: Tensor) -> Tensor:
        if tensor.shape == full_shape:
            return tensor
        if squeezed(tensor.shape) != squeezed(one_slice):
            raise InvalidCallError(
                f"The shapes {brief(x.shape)} and {brief(y.shape)} must be equal, or the smaller "
                f"must be that of one slice over the axes {brief(over)}."
            )
        return tensor.reshape(one_slice).broadcast_to(full_shape)

    return spread(x), spread(y)


@reduction(
    java="Dot",
    legacy=("REDUCE3", 3),
    widen=True,
    examples=[Example(_PAIR, [[32, 2]], dimensions=[1])],
)
def dot(x: Number, y: Number, over: Shape) -> Tensor:
    """The sum of `x * y` over axes. One of the two may be a single slice."""
    x, y = _paired(x, y, over)
    return (x * y).sum(over, True)


@reduction(
    java="ManhattanDistance",
    legacy=("REDUCE3", 0),
    widen=True,
    examples=[Example(_PAIR, [[7, 1]], dimensions=[1])],
)
def manhattan(x: Real, y: Real, over: Shape) -> Tensor:
    """The sum of `|x - y|` over axes. One of the two may be a single slice."""
    x, y = _paired(x, y, over)
    return abs(x - y).sum(over, True)


@reduction(
    java="EuclideanDistance",
    legacy=("REDUCE3", 1),
    widen=True,
    examples=[Example(_PAIR, [[5, 1]], dimensions=[1])],
)
def euclidean(x: Real, y: Real, over: Shape) -> Tensor:
    """The Euclidean norm of `x - y` over axes. One of the two may be a single slice."""
    x, y = _paired(x, y, over)
    return reduce("norm", x - y, over, True)


def _cosine(x: Tensor, y: Tensor, over: Shape) -> Tensor:
    """As float64."""
    x, y = _paired(x, y, over)
    x_norm, y_norm = (reduce("norm", tensor, over, True, FLOAT64) for tensor in (x, y))
    if x.dtype == FLOAT64:
        return ((x / x_norm) * (y / y_norm)).sum(over, True)
    return (x.astype(FLOAT64) * y).sum(over, True) / (x_norm * y_norm)


@reduction(
    java="CosineSimilarity",
    legacy=("REDUCE3", 2),
    examples=[Example(_PAIR, [[0.8, 1]], dimensions=[1])],
)
def cosinesimilarity(x: Real, y: Real, over: Shape) -> Tensor:
    """The cosine of the angle between slices. One of the two may be a single slice.

    A slice of zeros gives NaN.
    """
    return _cosine(x, y, over)


@reduction(
    java="CosineDistance",
    legacy=("REDUCE3", 5),
    examples=[Example(_PAIR, [[0.2, 0]], dimensions=[1])],
)
def cosinedistance(x: Real, y: Real, over: Shape) -> Tensor:
    """One minus `cosinesimilarity`."""
    return 1 - _cosine(x, y, over)


reduction_bp(reduce_norm1, "Norm1Bp", Example([[3, 0, -4], 2], [[2, 0, -2]]))
reduction_bp(reduce_norm2, "Norm2Bp", Example([[3, 0, -4], 1], [[0.6, 0, -0.8]]))
reduction_bp(reduce_sqnorm, "SquaredNormBp", Example([[3, 0, -4], 1], [[6, 0, -8]]))
reduction_bp(dot, "DotBp", Example([[1, 2], [3, 4], 2], [[6, 8], [2, 4]]), name="reduce_dot_bp")
