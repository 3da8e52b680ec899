"""How an elementwise loop walks its operands, and what runs it."""

import itertools
import math
import operator

from ops_core.dtypes import Array, Shape
from ops_core.kernels import memory
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.maps import BLOCK, map_loop, widest_bytes
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.kernels.walk import walk_of
from ops_core.trace.nodes import Buffer, Loop, View
from ops_core.trace.short_rows import Rows, WrittenOut, slab_size
from ops_core.trace.steps import Runner

# What runs it, its work, its scratch bytes, and its kernel.
_Lowered = tuple[Runner, int, int, Variant]


def lower_loop(node: Loop) -> _Lowered:
    rows = Rows(node)
    written = rows.unrepeating()
    return _in_slabs(node, rows.axes, written) if written else _in_one_launch(node, rows)


def _in_one_launch(node: Loop, rows: Rows) -> _Lowered:
    size, uniforms, formula = math.prod(node.shape), node.uniforms, node.formula
    axes, writers = rows.joined()
    offsets = [0 if k in writers else view.offset for k, view in enumerate(node.operands)]
    walk = walk_of([[1] * len(axes[0])] * (2 - len(axes)) + axes, offsets)
    kernel = map_loop(formula, len(node.operands))
    signature = (
        *signature_of((walk, uniforms)),
        (tuple, *((operand.dtype, FLAT) for operand in node.operands)),
        (tuple, *((dtype, FLAT) for dtype in formula.result_dtypes)),
        bool,
    )
    count = -(-size // BLOCK)
    cost = BLOCK * (4 * formula.cost + widest_bytes(formula, len(node.operands)) - 4) // 4
    is_large = sum(result.spec.nbytes for result in node.results) > PAST_THE_CACHES
    can_stream = is_large and (axes[-1][0] == size or axes[-1][0] % LANES == 0)
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        for k, write in writers.items():
            pattern = write(operands[k], memory.empty(write.spec.shape, write.spec.dtype))
            operands = (*operands[:k], pattern, *operands[k + 1 :])
        streams = can_stream and are_fresh_and_aligned(results, operands)
        launch(code, count, cost, (walk, uniforms, operands, results, streams))

    scratch_bytes = sum(writer.spec.nbytes for writer in writers.values())
    return run, size * formula.cost, scratch_bytes, (kernel, signature)


def are_fresh_and_aligned(results: tuple[Array, ...], operands: tuple[Array, ...]) -> bool:
    """Streaming saves reading a result's old contents, which work in place reads anyway."""
    read = {operand.ctypes.data for operand in operands}
    return all(y.ctypes.data % 64 == 0 and y.ctypes.data not in read for y in results)


def _in_slabs(node: Loop, axes: list[list[int]], written: list[int]) -> _Lowered:
    """Each slab is a loop of its own, for which the `written` operands are made dense."""
    extents, *strides = zip(*axes, strict=True)
    cut = next(a for a in range(len(extents)) if math.prod(extents[a + 1 :]) <= slab_size(node))
    inner = math.prod(extents[cut + 1 :])
    pieces = -(-extents[cut] // (slab_size(node) // inner))
    piece = -(-extents[cut] // pieces)
    starts = range(0, extents[cut], piece)
    slabs = {
        extent: _Slab(node, (extent, *extents[cut + 1 :]), strides, written)
        for extent in (piece, extents[cut] - starts[-1])
    }

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        rooms = {k: memory.empty((piece * inner,), node.operands[k].dtype) for k in written}
        flat, at = [x.reshape(-1) for x in operands], 0
        for place in itertools.product(*map(range, extents[:cut]), starts):
            slab = slabs[min(piece, extents[cut] - place[-1])]
            parts = [
                x[view.offset + sum(map(operator.mul, place, steps)) - behind :]
                for x, view, steps, behind in zip(
                    flat, node.operands, strides, slab.behind, strict=True
                )
            ]
            for k, write in slab.writers.items():
                parts[k] = write(parts[k], rooms[k])
            slab.run(tuple(parts), tuple([y.reshape(-1)[at : at + slab.size] for y in results]))
            at += slab.size

    room_bytes = sum(writer.spec.nbytes for writer in slabs[piece].writers.values())
    work = math.prod(extents) * node.formula.cost
    return run, work, room_bytes + slabs[piece].scratch_bytes, slabs[piece].variant


class _Slab:
    def __init__(self, node: Loop, shape: Shape, strides: list[Shape], written: list[int]) -> None:
        self.size = math.prod(shape)
        own = [steps[-len(shape) :] for steps in strides]
        # How far before its first element an operand reaches, as a reversed one does.
        self.behind = [
            sum((1 - extent) * min(step, 0) for extent, step in zip(shape, steps, strict=True))
            for steps in own
        ]
        views = [
            View(view.buffer, shape, steps, offset)
            for view, steps, offset in zip(node.operands, own, self.behind, strict=True)
        ]
        self.writers = {k: WrittenOut(views[k]) for k in written}
        for k, writer in self.writers.items():
            views[k] = Buffer(writer.spec).whole()
        loop = Loop(node.formula, views, node.uniforms, shape)
        self.run, _, self.scratch_bytes, self.variant = _in_one_launch(loop, Rows(loop))
