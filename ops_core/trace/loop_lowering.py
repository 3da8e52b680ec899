"""How an elementwise loop walks its operands, and what runs it."""

import math

from ops_core.dtypes import Array
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.maps import BLOCK, map_loop, widest_bytes
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.kernels.walk import walk_of
from ops_core.trace.nodes import Loop
from ops_core.trace.short_rows import Rows
from ops_core.trace.steps import Runner


def lower_loop(node: Loop) -> tuple[Runner, int, int, Variant]:
    """What runs it, its work, its scratch bytes, and its kernel."""
    size, uniforms, formula = math.prod(node.shape), node.uniforms, node.formula
    axes, patterns = Rows(node).joined()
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
    written = sum(result.spec.nbytes for result in node.results)
    # Never more than the buffers hold, so that no step which fits on a tape streams.
    full = [view for view in node.operands if not view.is_broadcast]
    read = sum(min(size, view.buffer.spec.size) * view.dtype.itemsize for view in full)
    # What is read pushes the results out of the caches too, but a small result should stay there.
    is_large = written + min(read, 4 * written) // 3 > PAST_THE_CACHES
    can_stream = is_large and (axes[-1][0] == size or axes[-1][0] % LANES == 0)
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        if patterns:
            operands = tuple(
                [patterns[k](x) if k in patterns else x for k, x in enumerate(operands)]
            )
        streams = can_stream and are_fresh_and_aligned(results, operands)
        launch(code, count, cost, (walk, uniforms, operands, results, streams))

    scratch_bytes = sum(pattern.spec.nbytes for pattern in patterns.values())
    return run, size * formula.cost, scratch_bytes, (kernel, signature)


def are_fresh_and_aligned(results: tuple[Array, ...], operands: tuple[Array, ...]) -> bool:
    """Streaming saves reading a result's old contents, which work in place reads anyway."""
    read = {operand.ctypes.data for operand in operands}
    return all(y.ctypes.data % 64 == 0 and y.ctypes.data not in read for y in results)
