"""Every window of an image, as a view of its padded copy."""

from collections.abc import Sequence

from ops_core.dtypes import Spec
from ops_core.families.jobs import once
from ops_core.families.windows import Axis
from ops_core.trace import Tensor, assemble, concat

# Padding that would be this many times the cells that windows read is not written out.
_MOST_WASTE = 8
_MOST_UNFOLDED_TAPS = 64


def _reach(axis: Axis) -> int:
    return (axis.output - 1) * axis.stride + axis.span


def is_sparse(axis: Axis) -> bool:
    return _reach(axis) > _MOST_WASTE * max(axis.size, axis.output * axis.kernel)


def padded(x: Tensor, axes: Sequence[Axis], first: int, fill: float = 0) -> Tensor:
    """Exactly the cells from the first window to the last, along the axes from `first` on."""
    shifts = tuple((axis.before, _reach(axis)) for axis in axes)
    key = (padded, x.view, first, shifts, repr(fill))
    return once(key, lambda: _shifted(x, first, shifts, fill))


def _shifted(x: Tensor, first: int, shifts: Sequence[tuple[int, int]], fill: float) -> Tensor:
    """Each axis moved on by a number of cells, and cut or filled to an extent."""
    shape, taken, placed = list(x.shape), [slice(None)] * first, [slice(None)] * first
    for place, (shift, extent) in enumerate(shifts, first):
        start = min(max(shift, 0), extent)
        stop = max(min(shift + x.shape[place], extent), start)
        taken.append(slice(start - shift, stop - shift))
        placed.append(slice(start, stop))
        shape[place] = extent
    inside = x[tuple(taken)]
    if inside.shape == tuple(shape):
        return inside
    return assemble(Spec(x.dtype, tuple(shape)), [(tuple(placed), inside)], fill)


def patches(x: Tensor, axes: Sequence[Axis], first: int, fill: float = 0) -> Tensor:
    """The spatial axes, from `first` on, become the windows' and then the taps'.

    The result has no derivative. It is a view of `x` itself if no window reaches the padding.
    """
    axes = list(axes)
    for place, axis in enumerate(axes):
        if is_sparse(axis) and axis.kernel <= _MOST_UNFOLDED_TAPS:
            x = _unfolded(x, first + place, axis, fill)
            axes[place] = axis._replace(stride=1, dilation=axis.output, before=0)
    view = padded(x, axes, first, fill).view
    end = first + len(axes)
    spatial = list(zip(axes, view.strides[first:end], strict=True))
    windows = [(axis.output, step * axis.stride) for axis, step in spatial]
    taps = [(axis.kernel, step * axis.dilation) for axis, step in spatial]
    given = list(zip(view.shape, view.strides, strict=True))
    result = [*given[:first], *windows, *taps, *given[end:]]
    shape = tuple(extent for extent, _ in result)
    strides = tuple(step if extent > 1 else 0 for extent, step in result)
    return Tensor(view._replace(shape=shape, strides=strides))


def _unfolded(x: Tensor, place: int, axis: Axis, fill: float) -> Tensor:
    """Along one axis, the cells of each tap in turn."""
    pieces = []
    for tap in range(axis.kernel):
        skipped, start = divmod(tap * axis.dilation - axis.before, axis.stride)
        cells = x[(*[slice(None)] * place, slice(start, None, axis.stride))]
        pieces.append(_shifted(cells, place, [(-skipped, axis.output)], fill))
    return concat(pieces, place)
