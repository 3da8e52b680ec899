"""Copies between views, as work for the copy kernels."""

import itertools
import math
from collections.abc import Iterator, Sequence

from ops_core.kernels.copying.copier import Copier
from ops_core.kernels.copying.jobs import Move
from ops_core.trace.nodes import Loop, Node, Routine, View
from ops_core.trace.shapes import dense_strides
from ops_core.trace.steps import Runner


def move_of(places: tuple[int, int], source: View, target: View) -> Move:
    """Between views of one shape, of the arrays at those places."""
    return Move(*places, target.shape, source.strides, source.offset, target.strides, target.offset)


def copy_runner(node: Loop) -> Runner:
    copier = Copier([_move_for(node, (0, 1))], node.operands[0].dtype)
    return lambda operands, results: copier(operands + results)


def _move_for(node: Loop, places: tuple[int, int]) -> Move:
    target = node.results[0].whole()._replace(shape=node.shape, strides=dense_strides(node.shape))
    return move_of(places, node.operands[0], target)


def with_copies_joined(nodes: Sequence[Node]) -> Iterator[Node]:
    """Successive copies of parts, as after a split, become one step that threads can share."""
    for _, run in itertools.groupby(nodes, _kind_of_copy):
        steps = list(run)
        copies = [node for node in steps if isinstance(node, Loop)]
        are_apart = {view.buffer.node for node in steps for view in node.operands}.isdisjoint(steps)
        yield from [_joined(copies)] if len(copies) > 1 and are_apart else steps


def _kind_of_copy(node: Node) -> object:
    is_of_part = isinstance(node, Loop) and node.is_copy and not node.operands[0].is_whole
    return node.operands[0].dtype.name if is_of_part else node


def _joined(copies: list[Loop]) -> Node:
    buffers = dict.fromkeys(node.operands[0].buffer for node in copies)
    places = {buffer: place for place, buffer in enumerate(buffers)}
    moves = [
        _move_for(node, (places[node.operands[0].buffer], target))
        for target, node in enumerate(copies, len(places))
    ]
    copier = Copier(moves, copies[0].operands[0].dtype)
    sources, work = [b.whole() for b in buffers], sum(math.prod(node.shape) for node in copies)
    joined = Routine(lambda *arrays: copier(arrays), sources, [], work, launches_only=True)
    joined.results = tuple(node.results[0] for node in copies)
    return joined
