"""What the gather and scatter ops share: their arguments, and the reading of index tensors."""

import math

from pydantic import Field

from ops_core.declare import Args
from ops_core.declare.values import Int
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.families.lookups import flat_indices
from ops_core.trace import Tensor, axis_of
from ops_core.trace.tensor import Key


class Indexed(Args):
    negative_indices: bool = Field(False, description="Count them from the end; else refuse them.")


class Elements(Args):
    axis: Int = Field(0, description="The axis that the indices run along.")
    negative_indices: bool = Field(True, description="Count them from the end; else refuse them.")


def by_coordinates(
    x: Tensor, indices: Tensor, batch_dims: int, negative: bool
) -> tuple[Tensor, Tensor]:
    """x with the axes that `indices` has coordinates for as one, and indices along that axis."""
    if indices.ndim <= batch_dims or batch_dims + indices.shape[-1] > x.ndim:
        raise InvalidCallError(
            f"The indices have shape {brief(indices.shape)}, but must end in an axis of "
            f"coordinates, at most one for each axis of {brief(x.shape[batch_dims:])}."
        )
    end = batch_dims + indices.shape[-1]
    extents = x.shape[batch_dims:end]
    if len(extents) == 1:
        return x, indices[..., 0]
    merged = x.reshape([*x.shape[:batch_dims], math.prod(extents), *x.shape[end:]])
    return merged, flat_indices(indices, extents, negative)


def reached(shape: Shape, listed: Shape, axis: int) -> Key:
    """The box that indices of shape `listed`, one for each element, can name."""
    axis = axis_of(axis, len(shape))
    others = [other for other in range(len(shape)) if other != axis]
    if len(listed) != len(shape) or any(listed[other] > shape[other] for other in others):
        raise InvalidCallError(
            f"The indices have shape {brief(listed)}, but must have the rank of {brief(shape)} "
            f"and be no larger, except on axis {axis}."
        )
    return tuple(slice(None if place == axis else n) for place, n in enumerate(listed))
