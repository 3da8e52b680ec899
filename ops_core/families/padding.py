"""Padding with a value, or with the tensor's own elements."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from ops_core.dtypes import INT64, Array, Shape, Spec
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import scatter, take_known
from ops_core.trace import Tensor, assemble, compute, concat, differentiable, full
from ops_core.trace.placement import along

Mode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]
Margins = tuple[int, int]
# Each padded axis triples the pieces of one copy.
_AXES_AT_ONCE = 3


def cropped(x: Tensor, crops: Sequence[Margins]) -> Tensor:
    """Without that many elements at both ends of its first axes."""
    key = []
    for axis, (before, after) in enumerate(crops):
        if min(before, after) < 0 or before + after > x.shape[axis]:
            raise InvalidCallError(
                f"Axis {axis} has {x.shape[axis]} elements, so {before} and {after} cannot be cut "
                "from its ends."
            )
        key.append(slice(before, x.shape[axis] - after))
    return x[tuple(key)]


def padded(x: Tensor, margins: Sequence[Margins], fill: Tensor | float = 0) -> Tensor:
    """With margins, none negative, on every axis."""
    if not any(map(any, margins)):
        return x
    key = tuple(slice(before, before + n) for n, (before, _) in zip(x.shape, margins, strict=True))
    return assemble(Spec(x.dtype, _grown(x.shape, margins)), [(key, x)], fill)


def extended(x: Tensor, margins: Sequence[Margins], mode: Mode) -> Tensor:
    """As `np.pad` in a mode other than "constant"."""
    axes = [axis for axis in range(x.ndim) if any(margins[axis])]
    if any(x.shape[axis] == 0 for axis in axes):
        raise InvalidCallError(
            f"An empty axis of the shape {brief(x.shape)} has nothing to pad with in mode {mode}."
        )
    wide = [a for a in axes if mode != "edge" and max(margins[a]) > widest(x.shape[a], mode)]
    narrow, result = [axis for axis in axes if axis not in wide], x
    for first in range(0, len(narrow), _AXES_AT_ONCE):
        chosen = narrow[first : first + _AXES_AT_ONCE]
        some = [margins[axis] if axis in chosen else (0, 0) for axis in range(x.ndim)]
        result = _by_slices(result, some, mode)
    for axis in wide:
        result = take_known(result, _sources(x.shape[axis], margins[axis], mode), axis)

    def pullback(grad: Tensor) -> list[Tensor]:
        for axis in axes:
            grad = _folded(grad, axis, margins[axis], mode)
        return [grad]

    return differentiable(result, [x], pullback)


def widest(extent: int, mode: Mode) -> int:
    """The margin that one image of the axis can fill."""
    return max(extent - (mode == "reflect"), 0)


def _grown(shape: Shape, margins: Sequence[Margins]) -> Shape:
    return tuple(extent + sum(ends) for extent, ends in zip(shape, margins, strict=True))


def _by_slices(x: Tensor, margins: Sequence[Margins], mode: Mode) -> Tensor:
    pieces = []
    for parts in itertools.product(*map(_parts, x.shape, margins, itertools.repeat(mode))):
        places, sources = zip(*parts, strict=True)
        shape = [place.stop - place.start for place in places]
        pieces.append((places, x[sources].broadcast_to(shape)))
    return assemble(Spec(x.dtype, _grown(x.shape, margins)), pieces)


def _parts(extent: int, margins: Margins, mode: Mode) -> list[tuple[slice, slice]]:
    """For the middle and each margin of an axis, its place in the result and its source."""
    (before, after), skip = margins, int(mode == "reflect")
    if mode == "edge":
        left, right = slice(0, 1), slice(-1, None)
    elif mode == "wrap":
        left, right = slice(-before, None), slice(0, after)
    else:
        left = slice(skip + before - 1, 0 if skip else None, -1)
        right = slice(-1 - skip, -1 - skip - after, -1)
    end = before + extent
    sides = [(slice(0, before), left), (slice(end, end + after), right)]
    return [
        (slice(before, end), slice(None)),
        *(side for side in sides if side[0].stop > side[0].start),
    ]


def _sources(extent: int, margins: Margins, mode: Mode) -> Tensor:
    """For each index of the padded axis, the index that it shows."""
    spec = Spec(INT64, (extent + sum(margins),))

    def run(out: Array) -> None:
        out[:] = np.arange(-margins[0], extent + margins[1])
        if mode == "edge" or extent == 1:
            np.clip(out, 0, extent - 1, out=out)
        elif mode == "wrap":
            out %= extent
        else:
            period = 2 * widest(extent, mode)
            out %= period
            np.minimum(out, period - (mode == "symmetric") - out, out=out)

    return compute(run, [], spec, work=4 * spec.size, scratch_bytes=spec.nbytes)


def _folded(grad: Tensor, axis: int, margins: Margins, mode: Mode) -> Tensor:
    """The gradient of padding one axis. Only the ends, which the margins show, need sums."""
    before, after = margins
    extent, near = grad.shape[axis] - before - after, max(margins) + 1
    if extent <= 2 * near:
        zeros = full((*grad.shape[:axis], extent, *grad.shape[axis + 1 :]), 0, grad.dtype)
        return scatter(zeros, _sources(extent, margins, mode), grad, axis)
    start, stop = before + near, before + extent - near
    ends = concat([grad[along(axis, 0, start)], grad[along(axis, stop, None)]], axis)
    ends = _folded(ends, axis, margins, mode)
    parts = (
        ends[along(axis, 0, near)],
        grad[along(axis, start, stop)],
        ends[along(axis, near, None)],
    )
    return concat(parts, axis)
