"""Building a tensor from pieces: the inverse of slicing."""

from collections.abc import Sequence

from ops_core.dtypes import Array, Spec
from ops_core.trace import views
from ops_core.trace.autodiff import differentiable
from ops_core.trace.nodes import Buffer
from ops_core.trace.routines import compute
from ops_core.trace.tensor import Key, Tensor


def assemble(spec: Spec, pieces: Sequence[tuple[Key, Tensor]], fill: float | None = None) -> Tensor:
    """A tensor with `result[key] = piece` for each piece, and `fill` elsewhere.

    The pieces have the result's dtype and do not overlap; without `fill` they cover it.
    """
    whole = Buffer(spec).whole()
    places = [views.part_of(whole, key).reader() for key, _ in pieces]

    def run(*arrays: Array) -> None:
        *sources, result = arrays
        if fill is not None:
            result.fill(fill)
        for place, source in zip(places, sources, strict=True):
            place(result)[...] = source

    tensors = [piece for _, piece in pieces]
    result = compute(run, tensors, spec, work=spec.size, strided=True)
    return differentiable(result, tensors, lambda grad: [grad[key] for key, _ in pieces])


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Of tensors that agree in dtype, and in shape but for `axis`."""
    first = tensors[0]
    axis %= first.ndim
    pieces: list[tuple[Key, Tensor]] = []
    end = 0
    for tensor in tensors:
        start, end = end, end + tensor.shape[axis]
        pieces.append(((*[slice(None)] * axis, slice(start, end)), tensor))
    return assemble(Spec(first.dtype, (*first.shape[:axis], end, *first.shape[axis + 1 :])), pieces)
