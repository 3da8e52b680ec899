"""How an elementwise loop walks its operands, and what runs it."""

import functools
import math

import numpy as np

from ops_core.dtypes import INT64, Array, Shape, Spec
from ops_core.kernels import pool
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.maps import BLOCK, map_loop, widest_bytes
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.slabs import Recording, Slabs
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.kernels.walk import walk_of
from ops_core.trace.nodes import Buffer, Loop, View
from ops_core.trace.shapes import dense_strides
from ops_core.trace.short_rows import Rows, WrittenOut, slab_size, written_out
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
        if writers:
            operands = written_out(operands, writers)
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
    starts = np.arange(0, extents[cut], piece)
    lengths = dict.fromkeys((piece, extents[cut] - int(starts[-1])))
    slabs = [_Slab(node, (n, *extents[cut + 1 :]), strides, written) for n in lengths]

    @functools.cache  # compiled only once the plan has been admitted
    def player() -> Slabs:
        grid = np.meshgrid(*map(np.arange, extents[:cut]), starts, indexing="ij")
        places = np.stack(grid, -1).reshape(-1, cut + 1)
        kinds = (places[:, -1] + piece > extents[cut]).astype(INT64)
        views = [*node.operands, *(result.whole() for result in node.results)]
        steps = np.array([*strides, *[dense_strides(extents)] * len(node.results)])
        offsets = places @ steps[:, : cut + 1].T + [view.offset for view in views]
        offsets[:, : len(strides)] -= np.array([slab.behind for slab in slabs])[kinds]
        offsets *= [view.dtype.itemsize for view in views]
        return Slabs([slab.recording() for slab in slabs], kinds, offsets)

    work, scratch_bytes = math.prod(extents) * node.formula.cost, slabs[0].scratch_bytes
    return (
        lambda operands, results: player()(operands + results),
        work,
        scratch_bytes * pool.thread_count(),
        slabs[0].variant,
    )


class _Slab:
    def __init__(self, node: Loop, shape: Shape, strides: list[Shape], written: list[int]) -> None:
        self.behind: list[int] = []  # how far a reversed operand reaches before its first element
        self._specs, views = [], []
        for view, steps in zip(node.operands, strides, strict=True):
            own = steps[-len(shape) :]
            reaches = [(extent - 1) * step for extent, step in zip(shape, own, strict=True)]
            self.behind.append(-sum(reach for reach in reaches if reach < 0))
            self._specs.append(Spec(view.dtype, (1 + sum(map(abs, reaches)),)))
            views.append(View(view.buffer, shape, own, self.behind[-1]))
        self._writers = {k: WrittenOut(views[k]) for k in written}
        for k, writer in self._writers.items():
            views[k] = Buffer(writer.spec).whole()
        self._loop = Loop(node.formula, views, node.uniforms, shape)
        self._run, _, scratch_bytes, self.variant = _in_one_launch(self._loop, Rows(self._loop))
        self.scratch_bytes = scratch_bytes + sum(w.spec.nbytes for w in self._writers.values())

    def recording(self) -> Recording:
        count = len(self._specs)
        specs = [*self._specs, *(result.spec for result in self._loop.results)]
        return Recording(
            lambda *arrays: self._run(written_out(arrays[:count], self._writers), arrays[count:]),
            [np.empty(spec.shape, spec.dtype) for spec in specs],
        )
