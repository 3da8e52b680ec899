"""Copies between views, as work for the copy kernels."""

from collections.abc import Callable

from ops_core.dtypes import Array
from ops_core.kernels.copying.copier import Copier
from ops_core.kernels.copying.jobs import Move
from ops_core.trace.nodes import Loop, View
from ops_core.trace.shapes import dense_strides


def move_of(place: int, source: View, target: View) -> Move:
    """From a view of the source at `place`, to a view of the same shape."""
    return Move(place, target.shape, source.strides, source.offset, target.strides, target.offset)


def copy_runner(node: Loop) -> Callable[[tuple[Array, ...], tuple[Array, ...]], None]:
    target = node.results[0].whole()._replace(shape=node.shape, strides=dense_strides(node.shape))
    copier = Copier([move_of(0, node.operands[0], target)], target.buffer.spec)
    return lambda operands, results: copier(operands, results[0])
