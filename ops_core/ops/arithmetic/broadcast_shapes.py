"""Broadcasting worked out on shapes that come as tensors."""

from ops_core.control import MAX_RANK
from ops_core.declare import Example, Integer, op
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor, broadcast_shape, constant


def _shape_in(name: str, vector: Tensor) -> Shape:
    if vector.ndim != 1 or vector.size > MAX_RANK:
        raise InvalidCallError(
            f"The input {name} has shape {brief(vector.shape)}, but must be a vector of at most "
            f"{MAX_RANK} extents."
        )
    extents = vector.ints()
    if min(extents, default=0) < 0:
        raise InvalidCallError(f"The input {name} holds the extent {min(extents)}, below 0.")
    return extents


@op(
    java="BroadcastDynamicShape",
    tensorflow="BroadcastArgs",
    examples=[Example([[2, 1, 3], [5, 1]], [[2, 5, 3]])],
)
def broadcast_dynamic_shape(x_shape: Integer, y_shape: Integer) -> Tensor:
    """The shape that two shapes broadcast to."""
    shape = broadcast_shape(_shape_in("x_shape", x_shape), _shape_in("y_shape", y_shape))
    return constant(shape, x_shape.dtype)


@op(
    java="BroadcastGradientArgs",
    legacy=("BROADCAST", 0),
    tensorflow="BroadcastGradientArgs",
    outputs=["x_axes", "y_axes"],
    in_place=True,
    examples=[Example([[2, 1, 3], [3]], [[1], [0, 1]]), Example([[4, 1], [4, 1]], [[], []])],
)
def broadcastgradientargs(x_shape: Integer, y_shape: Integer) -> list[Tensor]:
    """For each of two shapes that broadcast, the axes to sum its gradient over.

    Equal shapes give two empty lists. Otherwise each side lists every axis of the result where it
    is 1 or absent. An empty list means no axes, not all of them. This follows TensorFlow, as the
    op always fails in ND4J.
    """
    shapes = _shape_in("x_shape", x_shape), _shape_in("y_shape", y_shape)
    rank = len(broadcast_shape(*shapes))

    def summed_axes(shape: Shape) -> list[int]:
        padded = (1,) * (rank - len(shape)) + shape
        return [axis for axis, extent in enumerate(padded) if extent == 1]

    differ = shapes[0] != shapes[1]
    return [constant(summed_axes(shape) if differ else [], x_shape.dtype) for shape in shapes]
