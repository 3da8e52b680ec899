"""Taking large tensors through several steps a slab of rows at a time.

What passes from step to step then stays in a core's cache, and never exists in full.
"""

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ops_core.control import Control
from ops_core.dtypes import INT64, Array, Shape, Spec
from ops_core.kernels import pool
from ops_core.kernels.slabs import Recording, Slabs
from ops_core.kernels.walk import coalesced
from ops_core.trace.nodes import Buffer, Loop, Node, Reduction, Remake, Routine, View, needed_nodes
from ops_core.trace.plan import Plan
from ops_core.trace.planner import planned

SLAB_BYTES = 128 * 1024  # of its largest tensor
_WORTH_SAVING_BYTES = 16 * SLAB_BYTES
_WORTH_NOT_READING_BYTES = 4 * _WORTH_SAVING_BYTES
_FEWEST_ROWS, _WHOLE_ROWS = 4, 16
_MOST_STEPS, _MOST_ARRAYS = 16, 128
_MOST_WORK = 2**26  # of one slab, which can be neither cancelled nor shared


class _Cut(NamedTuple):
    """A step whose operands have a first axis along which nothing interacts."""

    node: Node
    views: list[View]
    axes: Shape
    remake: Remake

    @property
    def rows(self) -> int:
        return self.views[0].shape[0]


class _Slab(NamedTuple):
    """A group's steps on a few rows."""

    plan: Plan
    inputs: list[Spec]
    scratch_bytes: int  # for all threads together


def in_slabs(nodes: Sequence[Node], outputs: Collection[Buffer]) -> Iterator[Node]:
    last_readers = {view.buffer: node for node in nodes for view in node.operands}
    if all(buffer.spec.nbytes < _WORTH_SAVING_BYTES for buffer in last_readers):
        yield from nodes
        return
    group = _Group()
    for node in nodes:
        cut = _cut_of(node)
        if cut and group.take(cut):
            continue
        yield from group.steps(last_readers, outputs)
        group = _Group()
        if not (cut and group.take(cut)):
            yield node
    yield from group.steps(last_readers, outputs)


def _cut_of(node: Node) -> _Cut | None:
    views: Sequence[View]
    remake: Remake
    if isinstance(node, Loop):
        views, remake = node.operands, node.on
        axes = node.axes if isinstance(node, Reduction) else ()
    elif isinstance(node, Routine) and node.slicewise:
        views, axes, remake = node.slicewise
    else:
        return None
    if not views or 0 in views[0].shape:
        return None
    shape = views[0].shape
    first = min(axes, default=len(shape))
    extents, *strides = zip(*coalesced(shape[:first], [v.strides for v in views]), strict=True)
    views = [
        View(view.buffer, extents + shape[first:], own + view.strides[first:], view.offset)
        for view, own in zip(views, strides, strict=True)
    ]
    if not all(view.strides[0] == 0 or _stays_in_its_row(view) for view in views):
        return None
    return _Cut(node, views, tuple(axis - first + len(extents) for axis in axes), remake)


def _stays_in_its_row(view: View) -> bool:
    reaches = [(n - 1) * step for n, step in zip(view.shape[1:], view.strides[1:], strict=True)]
    return view.offset + sum(reach for reach in reaches if reach > 0) < view.strides[0]


class _Group:
    """Successive steps, and the count of rows that all of them can be cut into."""

    def __init__(self) -> None:
        self._cuts: list[_Cut] = []
        self._made: set[Buffer] = set()
        self._rows = self._largest_bytes = self._arrays = 0

    def take(self, cut: _Cut) -> bool:
        moving = [view.buffer for view in cut.views if view.strides[0]]
        largest = max(self._largest_bytes, *(b.spec.nbytes for b in (*moving, *cut.node.results)))
        rows, arrays = math.gcd(self._rows, cut.rows), len(cut.views) + len(cut.node.results)
        reads_own_rows = all(
            view.strides[0] * cut.rows == view.buffer.spec.size
            for view in cut.views
            if view.buffer in self._made
        )
        has_room = len(self._cuts) < _MOST_STEPS and self._arrays + arrays <= _MOST_ARRAYS
        if not (has_room and reads_own_rows and _FEWEST_ROWS * largest <= rows * SLAB_BYTES):
            return False
        self._cuts.append(cut)
        self._made.update(cut.node.results)
        self._rows, self._largest_bytes, self._arrays = rows, largest, self._arrays + arrays
        return True

    def steps(self, last_readers: dict[Buffer, Node], outputs: Collection[Buffer]) -> list[Node]:
        nodes = [cut.node for cut in self._cuts]
        kept = [
            result
            for node in nodes
            for result in node.results
            if result in outputs or last_readers.get(result, node) not in nodes
        ]
        joined = self._is_worth_joining(kept) and self._joined(kept)
        return [joined] if joined else nodes

    def _is_worth_joining(self, kept: list[Buffer]) -> bool:
        """Slabs are not streamed to memory, which costs as much as one more reading saves."""
        unwritten = sum(buffer.spec.nbytes for buffer in self._made.difference(kept))
        reads = Counter(
            buffer
            for cut in self._cuts
            for buffer in {view.buffer for view in cut.views if view.strides[0]}
        )
        unread = sum((count - 1) * buffer.spec.nbytes for buffer, count in reads.items())
        unread -= sum(buffer.spec.nbytes for buffer in kept)
        saves = unwritten >= _WORTH_SAVING_BYTES or unread >= _WORTH_NOT_READING_BYTES
        # Copies alone are joined in a better way.
        computes = not all(isinstance(cut.node, Loop) and cut.node.is_copy for cut in self._cuts)
        is_large = self._largest_bytes >= _WORTH_SAVING_BYTES
        return saves and computes and is_large and len(self._cuts) > 1

    def _joined(self, kept: list[Buffer]) -> Routine | None:
        rows = self._rows
        height = rows * SLAB_BYTES // self._largest_bytes
        height -= height % _WHOLE_ROWS * (height > _WHOLE_ROWS)
        count = rows // height  # the last slab takes what is left over too
        # An operand is a buffer, and its elements from row to row.
        operands = dict.fromkeys(
            (view.buffer, view.strides[0] * cut.rows // rows)
            for cut in self._cuts
            for view in cut.views
            if view.buffer not in self._made
        )
        slabs = [self._slab(each, operands, kept) for each in (height, height + rows % height)]
        usual, last = slabs
        can_be_recorded = all(step.launches_only for slab in slabs for step in slab.plan.steps)
        if not can_be_recorded or usual.plan.work > _MOST_WORK:
            return None
        pitches = [*operands, *((buffer, buffer.spec.size // rows) for buffer in kept)]
        row_bytes = [pitch * buffer.spec.dtype.itemsize for buffer, pitch in pitches]

        @functools.cache  # compiled only once the plan has been admitted
        def player() -> Slabs:
            numbers = np.arange(count)
            kinds, offsets = (numbers == count - 1).astype(INT64), np.outer(numbers, row_bytes)
            return Slabs([_recorded(slab) for slab in slabs], kinds, offsets * height)

        joined = Routine(
            lambda *arrays: player()(arrays),
            [buffer.whole() for buffer, _ in operands],
            [],
            work=usual.plan.work * (count - 1) + last.plan.work,
            scratch_bytes=last.scratch_bytes,
            launches_only=True,
        )
        joined.results, joined.kernels = tuple(kept), (*usual.plan.kernels, *last.plan.kernels)
        return joined

    def _slab(
        self, height: int, operands: Collection[tuple[Buffer, int]], kept: list[Buffer]
    ) -> _Slab:
        parts = {
            (buffer, pitch): Buffer(
                Spec(buffer.spec.dtype, (buffer.spec.size - pitch * (self._rows - height),))
            )
            for buffer, pitch in operands
        }
        made: dict[Buffer, Buffer] = {}
        for cut in self._cuts:
            each = cut.rows // self._rows
            views = [
                view._replace(
                    buffer=made.get(view.buffer) or parts[view.buffer, view.strides[0] * each],
                    shape=(height * each, *view.shape[1:]),
                )
                for view in cut.views
            ]
            made |= zip(cut.node.results, cut.remake(views, cut.axes).results, strict=True)
        outputs = [made[buffer] for buffer in kept]
        nodes = needed_nodes(outputs)
        plan = planned([*parts.values()], [b.whole() for b in outputs], nodes)
        # A recording gives each array a place of its own, so the plan's peak would be too little.
        fresh = [a for step in plan.steps for a in step.allocations if a.reused is None]
        nbytes = pool.thread_count() * sum(Spec(a.dtype, a.shape).nbytes for a in fresh)
        nbytes += sum(node.scratch_bytes for node in nodes if isinstance(node, Routine))
        return _Slab(plan, [part.spec for part in parts.values()], nbytes)


def _recorded(slab: _Slab) -> Recording:
    plan, inputs, _ = slab
    outlets = [outlet for outlet in plan.outlets if outlet]
    specs = [*inputs, *(Spec(outlet.dtype, outlet.shape) for outlet in outlets)]

    def run(*arrays: Array) -> None:
        slots = (outlet.slot for outlet in outlets)
        targets = list(zip(slots, arrays[len(inputs) :], strict=True))
        plan.run(Control(), arrays[: len(inputs)], targets=targets)

    return Recording(run, [np.empty(each.shape, each.dtype) for each in specs])
