"""From a node to the Python that runs it."""

import math
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.errors import InvalidCallError
from ops_core.kernels.kernel import Variant
from ops_core.trace.copies import copy_runner
from ops_core.trace.loop_lowering import lower_loop
from ops_core.trace.nodes import Loop, Node, Reduction, Routine
from ops_core.trace.reduction_lowering import lower_reduction
from ops_core.trace.steps import Runner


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
    run: Runner
    if isinstance(node, Reduction):
        run, work, scratch_bytes, variant = lower_reduction(node)
        return Lowered(run, work, scratch_bytes, (), (variant,))
    if isinstance(node, Loop) and node.is_copy:
        return Lowered(copy_runner(node), math.prod(node.shape), 0, ((0,),))
    if isinstance(node, Loop):
        run, work, scratch_bytes, variant = lower_loop(node)
        overwrites = (tuple(range(len(node.operands))),) * len(node.results)
        return Lowered(run, work, scratch_bytes, overwrites, (variant,))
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

    overwrites = (node.overwrites,)
    return Lowered(run, node.work, node.scratch_bytes, overwrites, node.kernels, node.launches_only)
