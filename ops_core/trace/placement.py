"""Building a tensor from pieces: the inverse of slicing."""

import itertools
from collections.abc import Iterator, Sequence

from ops_core.dtypes import BOOL, Array, Shape, Spec
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.copying.copier import Copier
from ops_core.trace import elementwise, views
from ops_core.trace.autodiff import detached, differentiable, differentiable_many
from ops_core.trace.copies import move_of
from ops_core.trace.nodes import Buffer, View
from ops_core.trace.routines import compute
from ops_core.trace.shapes import axis_of
from ops_core.trace.tensor import Key, Tensor, constant, full

# Each one is a pass over the result. For more, a transposing copy is quicker.
_MOST_INTERLEAVED = 4


def assemble(
    spec: Spec, pieces: Sequence[tuple[Key, Tensor]], fill: Tensor | float | None = None
) -> Tensor:
    """A tensor with `result[key] = piece` for each piece, and the scalar `fill` elsewhere.

    The pieces have the result's dtype and do not overlap; without `fill` they cover it.
    """
    whole = Buffer(spec).whole()
    placed = [(piece.view, views.part_of(whole, key)) for key, piece in pieces]
    passes = [placed]
    if fill is not None and sum(piece.size for _, piece in pieces) < spec.size:
        filler = (fill if isinstance(fill, Tensor) else constant(fill, spec.dtype)).view
        margins = _margins(whole, placed[0][1]) if len(placed) == 1 else None
        if margins is None:
            passes.insert(0, [(filler, whole)])
        else:
            placed += [(filler, margin) for margin in margins]
    tensors = [piece for _, piece in pieces]
    result = _copied(spec, passes)

    def pullback(grad: Tensor) -> list[Tensor]:
        grads = [grad[key] for key, _ in pieces]
        if isinstance(fill, Tensor):
            grads.append(elementwise.where(_covered(spec.shape, pieces), 0, grad).sum())
        return grads

    return differentiable(
        result, [*tensors, fill] if isinstance(fill, Tensor) else tensors, pullback
    )


def overlaid(base: Tensor, key: Key, piece: Tensor) -> Tensor:
    """`base` with `result[key] = piece`, which has its dtype."""
    whole = Buffer(base.spec).whole()
    result = _copied(base.spec, [[(base.view, whole)], [(piece.view, views.part_of(whole, key))]])

    def pullback(grad: Tensor) -> list[Tensor]:
        return [overlaid(grad, key, full(piece.shape, 0, grad.dtype)), grad[key]]

    return differentiable(result, [base, piece], pullback)


def _covered(shape: Shape, pieces: Sequence[tuple[Key, Tensor]]) -> Tensor:
    """True where `assemble` puts a piece."""
    marks = [(key, full(piece.shape, True, BOOL)) for key, piece in pieces]
    return assemble(Spec(BOOL, shape), marks, fill=False)


def along(axis: int, start: int | None, stop: int | None, step: int = 1) -> Key:
    """The key of a slice of one axis, which counts from 0."""
    return (*[slice(None)] * axis, slice(start, stop, step))


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Of tensors that agree in dtype, and in shape but for `axis`.

    The result is laid out as the largest one is, so that a chain of steps never transposes.
    """
    first = tensors[0]
    if len(tensors) == 1:
        return first
    axis %= first.ndim
    order = _memory_order(max(tensors, key=lambda tensor: tensor.size))
    if order != sorted(order):
        joined = concat([tensor.transpose(order) for tensor in tensors], order.index(axis))
        return joined.transpose(sorted(order, key=order.__getitem__))
    sizes = [tensor.shape[axis] for tensor in tensors]
    spec = Spec(first.dtype, (*first.shape[:axis], sum(sizes), *first.shape[axis + 1 :]))
    return assemble(spec, list(zip(_parts(sizes, axis), tensors, strict=True)))


def _memory_order(x: Tensor) -> list[int]:
    """The axes, outermost first, if `x` is dense in another order than its own."""
    order = sorted(range(x.ndim), key=lambda axis: -x.view.strides[axis])
    is_permuted = not x.view.is_dense and x.view.permuted(order).is_dense
    return order if is_permuted else list(range(x.ndim))


def stacked(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Of tensors that agree in dtype, along a new axis."""
    shape = tensors[0].shape
    axis = axis_of(axis, len(shape) + 1)
    for tensor in tensors:
        if tensor.shape != shape:
            raise InvalidCallError(
                f"Only equal shapes stack, not {brief(shape)} and {brief(tensor.shape)}."
            )
    if axis == len(shape) > 0 and len(tensors) > _MOST_INTERLEAVED:
        return stacked(tensors, 0).moveaxis(0, -1)
    return concat([tensor.reshape((*shape[:axis], 1, *shape[axis:])) for tensor in tensors], axis)


def split(x: Tensor, sizes: Sequence[int], axis: int) -> list[Tensor]:
    """The inverse of `concat`. Unlike separate slices, the parts share one gradient."""
    parts = [detached(x)[key] for key in _parts(sizes, axis % x.ndim)]
    return differentiable_many(parts, [x], lambda *grads: [concat(grads, axis)])


def _parts(sizes: Sequence[int], axis: int) -> Iterator[Key]:
    for start, end in itertools.pairwise(itertools.accumulate(sizes, initial=0)):
        yield along(axis, start, end)


def _margins(whole: View, part: View) -> list[View] | None:
    """The slabs around `part`, if it is a box that is not empty."""
    if len(part.shape) != len(whole.shape) or 0 in part.shape:
        return None
    margins: list[View] = []
    box: list[slice] = []
    for axis, (extent, stride) in enumerate(zip(whole.shape, whole.strides, strict=True)):
        start, length = part.offset // stride % extent, part.shape[axis]
        if (length > 1 and part.strides[axis] != stride) or start + length > extent:
            return None
        sides = slice(start), slice(start + length, None)
        margins += [views.part_of(whole, (*box, side)) for side in sides]
        box.append(slice(start, start + length))
    return margins


def _copied(spec: Spec, passes: Sequence[Sequence[tuple[View, View]]]) -> Tensor:
    """Each pass pairs sources with their places, and may write over the one before."""
    buffers = dict.fromkeys(source.buffer for pairs in passes for source, _ in pairs)
    places = {buffer: place for place, buffer in enumerate(buffers)}
    copiers = [
        Copier(
            [move_of((places[s.buffer], len(places)), _spread(s, t.shape), t) for s, t in pairs],
            spec.dtype,
        )
        for pairs in passes
    ]

    def run(*arrays: Array) -> None:
        for copier in copiers:
            copier(arrays)

    sources = [Tensor(buffer.whole()) for buffer in buffers]
    return compute(run, sources, spec, work=spec.size, launches_only=True)


def _spread(source: View, shape: Shape) -> View:
    return source if source.shape == shape else Tensor(source).broadcast_to(shape).view
