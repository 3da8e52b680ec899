"""How an elementwise loop walks its operands, and what runs it."""

import math

from ops_core.dtypes import Array, Spec
from ops_core.kernels import memory
from ops_core.kernels.copying.copier import Copier
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.maps import BLOCK, map_loop, widest_bytes
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace.copies import move_of
from ops_core.trace.nodes import Buffer, Loop, View
from ops_core.trace.shapes import dense_strides
from ops_core.trace.steps import Runner

_SHORT_ROW, _LONG_ROW, _LONGEST_ROW = 100, 1024, 64 * 1024
_FEWEST_LONG_ROWS = 8


def lower_loop(node: Loop) -> tuple[Runner, int, int, Variant]:
    """What runs it, its work, its scratch bytes, and its kernel."""
    size, uniforms, formula = math.prod(node.shape), node.uniforms, node.formula
    axes, patterns = _in_long_rows(node)
    offsets = [0 if k in patterns else view.offset for k, view in enumerate(node.operands)]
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
    writers = {k: _Pattern(view) for k, view in patterns.items()}
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        if writers:
            operands = tuple([writers[k](x) if k in writers else x for k, x in enumerate(operands)])
        streams = can_stream and are_fresh_and_aligned(results, operands)
        launch(code, count, cost, (walk, uniforms, operands, results, streams))

    scratch_bytes = sum(writer.spec.nbytes for writer in writers.values())
    return run, size * formula.cost, scratch_bytes, (kernel, signature)


def are_fresh_and_aligned(results: tuple[Array, ...], operands: tuple[Array, ...]) -> bool:
    """Streaming saves reading a result's old contents, which work in place reads anyway."""
    read = {operand.ctypes.data for operand in operands}
    return all(y.ctypes.data % 64 == 0 and y.ctypes.data not in read for y in results)


class _Pattern:
    """Writes a view of an operand out in full."""

    def __init__(self, view: View) -> None:
        self.spec = Spec(view.dtype, view.shape)
        self._copier = Copier([move_of((0, 1), view, Buffer(self.spec).whole())], view.dtype)

    def __call__(self, operand: Array) -> Array:
        written = memory.empty(self.spec.shape, self.spec.dtype)
        self._copier((operand, written))
        return written


def _in_long_rows(node: Loop) -> tuple[list[list[int]], dict[int, View]]:
    """Short rows leave lanes idle. If only repeating operands keep them apart, they are joined.

    Gives the axes, and for each such operand the view that is its part of any long row. The last
    row may be cut short: the loop ends with its results.
    """
    axes = coalesced(node.shape, [operand.strides for operand in node.operands])
    extents, *strides = zip(*axes, strict=True)
    unit_strides = dense_strides(extents)
    apart = [
        k for k, own in enumerate(strides) if own != tuple(own[-1] * step for step in unit_strides)
    ]
    if not apart or extents[-1] >= _SHORT_ROW:
        return axes, {}
    first = min(next(axis for axis, step in enumerate(strides[k]) if step) for k in apart)
    size, period = math.prod(extents), math.prod(extents[first:])
    aligning = LANES // math.gcd(period, LANES) if period < _LONG_ROW else 1
    repeats = aligning * -(-_LONG_ROW // (aligning * period))
    length = period * repeats
    if length > min(_LONGEST_ROW, size // _FEWEST_LONG_ROWS):
        return axes, {}
    patterns = {
        k: node.operands[k]._replace(
            shape=(repeats, *extents[first:]), strides=(0, *strides[k][first:])
        )
        for k in apart
    }
    steps = [1 if k in patterns else own[-1] for k, own in enumerate(strides)]
    pitches = [0 if k in patterns else step * length for k, step in enumerate(steps)]
    return [[-(-size // length), *pitches], [length, *steps]], patterns
