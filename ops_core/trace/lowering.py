"""From a node to the Python that runs it."""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import Array
from ops_core.errors import InvalidCallError
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.maps import BLOCK, map_loop
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace.copies import copy_runner
from ops_core.trace.nodes import Loop, Node, Reduction, Routine
from ops_core.trace.reduction_lowering import lower_reduction
from ops_core.trace.steps import Runner

_SHORT_ROW, _ROWS_AS_ONE = 100, 32


class Lowered(NamedTuple):
    run: Runner
    work: int
    scratch_bytes: int
    overwrites: tuple[tuple[int, ...], ...]  # for each result, the operands it may be written over
    kernels: tuple[Variant, ...] = ()  # those generated from its formula
    launches_only: bool = True


def lower(node: Node) -> Lowered:
    if node.results and not any(result.spec.size for result in node.results):
        return Lowered(lambda operands, results: None, 0, 0, ())
    if isinstance(node, Reduction):
        run, work, scratch_bytes, variant = lower_reduction(node)
        return Lowered(run, work, scratch_bytes, (), (variant,))
    if isinstance(node, Loop) and node.is_copy:
        return Lowered(copy_runner(node), math.prod(node.shape), 0, ((0,),))
    if isinstance(node, Loop):
        return _lower_loop(node)
    assert isinstance(node, Routine)
    return _lower_routine(node)


def _lower_routine(node: Routine) -> Lowered:
    routine, readers = node.run, [operand.reader() for operand in node.operands]
    blame = node.blame

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> object:
        try:
            return routine(*[read(operands[k]) for k, read in enumerate(readers)], *results)
        except InvalidCallError as error:
            raise blame(error) if blame else error from None

    return Lowered(run, node.work, node.scratch_bytes, (node.overwrites,), (), node.launches_only)


def are_fresh_and_aligned(results: tuple[Array, ...], operands: tuple[Array, ...]) -> bool:
    """Streaming saves reading a result's old contents, which work in place reads anyway."""
    read = {operand.ctypes.data for operand in operands}
    return all(y.ctypes.data % 64 == 0 and y.ctypes.data not in read for y in results)


def _rows_to_repeat(axes: list[list[int]], offsets: list[int]) -> dict[int, Array]:
    """Short rows leave lanes idle. Where only broadcast rows keep them apart, those are repeated.

    Gives, for each such operand, the indices of `_ROWS_AS_ONE` copies of its row.
    """
    if len(axes) != 2:
        return {}
    (rows, *outer), (length, *inner) = axes
    is_apart = [outer[k] != step * length for k, step in enumerate(inner)]
    if length >= _SHORT_ROW or rows < 16 * _ROWS_AS_ONE or any(compress(outer, is_apart)):
        return {}
    columns = np.arange(length * _ROWS_AS_ONE) % length
    return {k: offsets[k] + step * columns for k, step in enumerate(inner) if is_apart[k]}


def _in_longer_rows(axes: list[list[int]]) -> list[list[int]]:
    """The last row may be cut short: the loop ends with its results."""
    (rows, *outer), (length, *inner) = axes
    steps = [step if outer[k] == step * length else 1 for k, step in enumerate(inner)]
    return [
        [-(-rows // _ROWS_AS_ONE), *(step * _ROWS_AS_ONE for step in outer)],
        [length * _ROWS_AS_ONE, *steps],
    ]


def _lower_loop(node: Loop) -> Lowered:
    size, uniforms = math.prod(node.shape), node.uniforms
    axes = coalesced(node.shape, [operand.strides for operand in node.operands])
    offsets = [operand.offset for operand in node.operands]
    repeated = _rows_to_repeat(axes, offsets)
    if repeated:
        axes = _in_longer_rows(axes)
    walk = walk_of(axes, [0 if k in repeated else offset for k, offset in enumerate(offsets)])
    kernel = map_loop(node.formula, len(node.operands))
    signature = (
        *signature_of((walk, uniforms)),
        (tuple, *((operand.dtype, FLAT) for operand in node.operands)),
        (tuple, *((dtype, FLAT) for dtype in node.formula.result_dtypes)),
        bool,
    )
    count, cost = -(-size // BLOCK), BLOCK * node.formula.cost
    is_large = sum(result.spec.nbytes for result in node.results) > PAST_THE_CACHES
    can_stream = is_large and (len(axes) == 1 or axes[-1][0] % LANES == 0)
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        if repeated:
            operands = tuple(
                [x.take(repeated[k]) if k in repeated else x for k, x in enumerate(operands)]
            )
        streams = can_stream and are_fresh_and_aligned(results, operands)
        launch(code, count, cost, (walk, uniforms, operands, results, streams))

    overwrites = (tuple(range(len(node.operands))),) * len(node.results)
    work = size * node.formula.cost
    return Lowered(run, work, 0, overwrites, ((kernel, signature),), not repeated)
