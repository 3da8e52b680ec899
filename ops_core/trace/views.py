"""New shapes over the same buffer, and their gradients."""

import math

from ops_core.control import check_shape
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import placement
from ops_core.trace.autodiff import differentiable
from ops_core.trace.nodes import View
from ops_core.trace.shapes import dense_strides, restrided
from ops_core.trace.tensor import Key, Tensor


def reshape(x: Tensor, shape: Shape) -> Tensor:
    if shape == x.shape:
        return x
    check_shape(shape)
    if math.prod(shape) != x.size:
        raise InvalidCallError(
            f"The shape {brief(x.shape)} has {x.size} elements, so it cannot become "
            f"{brief(shape)}, which has {math.prod(shape)}."
        )
    strides = restrided(x.shape, x.view.strides, shape)
    source = x.view if strides is not None else x.dense().view
    view = source._replace(shape=shape, strides=strides or dense_strides(shape))
    return differentiable(Tensor(view), [x], lambda grad: [grad.reshape(x.shape)])


def transpose(x: Tensor, order: Shape) -> Tensor:
    order = tuple(axis % x.ndim for axis in order)
    assert sorted(order) == list(range(x.ndim)), order
    view = x.view.permuted(order)
    inverse = sorted(range(x.ndim), key=order.__getitem__)
    return differentiable(Tensor(view), [x], lambda grad: [grad.transpose(inverse)])


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    if shape == x.shape:
        return x
    check_shape(shape)
    added = len(shape) - x.ndim
    padded = (1,) * added + x.shape
    if added < 0 or any(old not in (1, new) for old, new in zip(padded, shape, strict=True)):
        raise InvalidCallError(
            f"The shape {brief(x.shape)} does not broadcast to {brief(shape)}: counted from the "
            "last axis, its extents must be equal or 1."
        )
    spread = [axis for axis, extent in enumerate(shape) if padded[axis] != extent]
    strides = (0,) * added + x.view.strides
    view = x.view._replace(
        shape=shape, strides=tuple(0 if padded[a] == 1 else s for a, s in enumerate(strides))
    )
    return differentiable(Tensor(view), [x], lambda grad: [grad.sum(spread).reshape(x.shape)])


def subscript(x: Tensor, key: Key) -> Tensor:
    """NumPy's basic indexing."""
    return differentiable(
        Tensor(part_of(x.view, key)),
        [x],
        lambda grad: [placement.assemble(x.spec, [(key, grad)], fill=0)],
    )


def part_of(view: View, key: Key) -> View:
    parts = list(key) if isinstance(key, tuple) else [key]
    if Ellipsis not in parts:
        parts.append(Ellipsis)
    rest = len(view.shape) - sum(isinstance(part, int | slice) for part in parts)
    if rest < 0:
        raise InvalidCallError(f"The shape {brief(view.shape)} has too few axes for that slice.")
    gap = parts.index(Ellipsis)
    parts[gap : gap + 1] = [slice(None)] * rest
    axes = zip(view.shape, view.strides, strict=True)
    shape, strides, offset = [], [], view.offset
    for part in parts:
        extent, stride = (1, 0) if part is None else next(axes)
        if isinstance(part, int):
            if not -extent <= part < extent:
                raise InvalidCallError(f"Index {part} is out of range for an extent of {extent}.")
            offset += part % extent * stride
        else:
            taken = range(extent)[part if isinstance(part, slice) else slice(None)]
            shape.append(len(taken))
            strides.append(stride * taken.step if len(taken) > 1 else 0)
            offset += stride * taken.start
    check_shape(tuple(shape))
    return View(view.buffer, tuple(shape), tuple(strides), 0 if 0 in shape else offset)
