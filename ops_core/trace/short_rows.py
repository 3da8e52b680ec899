"""Short rows leave lanes idle, so they are joined: the operands that keep them apart are copied.

One that repeats is written out once, for one long row. Any other is written out in full, or in
slabs if the loop is large. A reduction over both short rows and outer axes takes the rows last.
"""

import copy
import math
from collections.abc import Iterable, Iterator

from ops_core.dtypes import Array, Spec
from ops_core.kernels import memory
from ops_core.kernels.alignment import CACHE_LINE
from ops_core.kernels.copying.copier import Copier
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.maps import widest_bytes
from ops_core.kernels.reduce.reducers import in_stages
from ops_core.kernels.target import LANES, WIDEST_PICKED_STEP
from ops_core.kernels.walk import coalesced
from ops_core.trace import elementwise
from ops_core.trace.copies import move_of
from ops_core.trace.nodes import Buffer, Loop, Node, Reduction, View
from ops_core.trace.reduction_lowering import NEAR_BYTES, lane_cost, wastes_lanes
from ops_core.trace.shapes import dense_strides

_SHORTER_ROW, _SHORT_ROW = 32, 100  # worth a long pattern, and a short one
_LONG_ROW, _LONGEST_ROW = 1024, 64 * 1024
_NEAR_PATTERN = 4096  # stays in the first cache
_COPY_COST = 2
_FEWEST_LONG_ROWS, _TALL = 8, 64
_LEAST_SLAB = 16 * 1024  # elements; a pattern is written anew for each


def with_short_rows_joined(nodes: Iterable[Node]) -> Iterator[Node]:
    """With copies before each loop that needs them."""
    for node in nodes:
        if isinstance(node, Reduction) and (stages := _with_rows_last(node)):
            yield from stages
        elif isinstance(node, Loop) and not node.is_copy and (copies := _copies_for(node)):
            yield from (view.buffer.node for view in copies.values() if view.buffer.node)
            joined = copy.copy(node)
            joined.operands = tuple(copies.get(k, view) for k, view in enumerate(node.operands))
            yield joined
        else:
            yield node


def _with_rows_last(node: Reduction) -> list[Reduction]:
    """Two stages, if the first can then run across whole rows and leaves little to the second."""
    kept = [axis for axis, extent in enumerate(node.shape) if extent > 1 and axis not in node.axes]
    if not kept or node.reducer.reads_position or math.prod(node.shape) < _LEAST_SLAB:
        return []
    outer = tuple(axis for axis in node.axes if axis < kept[-1])
    inner = node.axes[len(outer) :]
    height, row = (math.prod(node.shape[axis] for axis in axes) for axes in (outer, inner))
    first, second = in_stages(node.reducer)
    early = Reduction(node.formula, node.operands, node.uniforms, node.shape, outer, first)
    if not (1 < row < _SHORTER_ROW and height >= _TALL and lane_cost(early) < lane_cost(node)):
        return []
    states = [result.whole() for result in early.results]
    identity = elementwise.identity(*first.finish.result_dtypes)
    late = Reduction(identity, states, (), states[0].shape, inner, second)
    late.results = node.results
    return [early, late]


def _copies_for(node: Loop) -> dict[int, View]:
    if math.prod(node.shape) < _LEAST_SLAB:
        return {}
    if isinstance(node, Reduction):
        return _with_dense_slices(node)
    return {k: elementwise.copied(node.operands[k]) for k in Rows(node).unrepeating()}


def _with_dense_slices(node: Reduction) -> dict[int, View]:
    """For slices that are interleaved, as the channels of pixels are."""
    full = {k: view for k, view in enumerate(node.operands) if not view.is_broadcast}
    first = min(node.axes, default=0)
    # Unless slabs can take it, a large copy costs more than it saves.
    is_cheap = math.prod(node.shape[first:]) <= _LEAST_SLAB // 4
    is_cheap = is_cheap or all(view.buffer.spec.nbytes <= NEAR_BYTES for view in full.values())
    # Once dense, a slice fills vectors, or is so short that lanes can be picked from several.
    length = math.prod(node.shape[axis] for axis in node.axes)
    is_mixed = first + len(node.axes) < len(node.shape)
    will_gain = length >= 4 * LANES or (is_mixed and length <= WIDEST_PICKED_STEP // 4)
    if not (is_cheap and will_gain and wastes_lanes(node)):
        return {}
    order = sorted(range(len(node.shape)), key=lambda axis: axis in node.axes)
    back = sorted(range(len(order)), key=order.__getitem__)
    return {k: elementwise.copied(view.permuted(order)).permuted(back) for k, view in full.items()}


class _Pattern:
    """Writes a view of an operand out in full."""

    def __init__(self, view: View) -> None:
        self.spec = Spec(view.dtype, view.shape)
        self._copier = Copier([move_of((0, 1), view, Buffer(self.spec).whole())], view.dtype)

    def __call__(self, operand: Array) -> Array:
        written = memory.empty(self.spec.shape, self.spec.dtype)
        self._copier((operand, written))
        return written


class Rows:
    """A loop's fewest axes, and the operands that keep its rows apart."""

    def __init__(self, node: Loop) -> None:
        self._node = node
        self.axes = coalesced(node.shape, [operand.strides for operand in node.operands])
        self._extents, *self._strides = zip(*self.axes, strict=True)
        self._size, unit_strides = math.prod(self._extents), dense_strides(self._extents)
        # For each such operand, the outermost axis that it moves along.
        self._apart = {
            k: next(axis for axis, step in enumerate(own) if step)
            for k, own in enumerate(self._strides)
            if self._size and own != tuple(own[-1] * step for step in unit_strides)
        }

    def joined(self) -> tuple[list[list[int]], dict[int, _Pattern]]:
        """The axes, and each repeating operand's part of any long row.

        The last row may be cut short: the loop ends with its results.
        """
        first = min(self._apart.values(), default=0)
        repeats = self._repeats(first, self._size)
        is_long_pattern = math.prod(self._extents[first:]) > _NEAR_PATTERN
        is_short = self._extents[-1] < (_SHORTER_ROW if is_long_pattern else _SHORT_ROW)
        if not (self._apart and repeats and is_short):
            return self.axes, {}
        shape = (repeats, *self._extents[first:])
        patterns = {
            k: _Pattern(
                self._node.operands[k]._replace(shape=shape, strides=(0, *self._strides[k][first:]))
            )
            for k in self._apart
        }
        length = math.prod(shape)
        steps = [1 if k in patterns else own[-1] for k, own in enumerate(self._strides)]
        pitches = [0 if k in patterns else step * length for k, step in enumerate(steps)]
        return [[-(-self._size // length), *pitches], [length, *steps]], patterns

    def unrepeating(self) -> list[int]:
        """The operands that are worth writing out in full."""
        row, formula = self._extents[-1], self._node.formula
        idle_cost = (rounded_up(row, LANES) - row) * formula.cost
        nbytes = row * widest_bytes(formula, len(self._node.operands))
        if nbytes >= CACHE_LINE and idle_cost <= _COPY_COST * row:
            return []
        if self._repeats(min(self._apart.values(), default=0), self._size):
            return []
        return [k for k, first in self._apart.items() if not self._repeats(first, _LEAST_SLAB)]

    def _repeats(self, first: int, size: int) -> int:
        """How often the axes from `first` on go into a long row; 0 if that is too long."""
        period = math.prod(self._extents[first:])
        aligning = LANES // math.gcd(period, LANES) if period < _LONG_ROW else 1
        repeats = aligning * -(-_LONG_ROW // (aligning * period))
        return repeats if period * repeats <= min(_LONGEST_ROW, size // _FEWEST_LONG_ROWS) else 0
