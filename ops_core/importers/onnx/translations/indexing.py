"""Ops that read or write by index."""

from ops_core.dtypes import INT64
from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates

_REDUCTIONS = ("none", "add", "mul", "max", "min")


@translates("Gather")
def _gather(b: Builder, node: Node) -> Value:
    return b("gather", *node.inputs, axis=node.attribute("axis"), negative_indices=True)


@translates("GatherElements")
def _gather_elements(b: Builder, node: Node) -> Value:
    return b("gather_elements", *node.inputs, axis=node.attribute("axis"))


@translates("GatherND")
def _gather_nd(b: Builder, node: Node) -> Value:
    batch_dims = node.attribute("batch_dims")
    return b("gather_nd", *node.inputs, batch_dims=batch_dims, negative_indices=True)


@translates("Scatter", "ScatterElements")
def _scatter_elements(b: Builder, node: Node) -> Value:
    reduction = node.choice("reduction", *_REDUCTIONS)
    return b("scatter_elements", *node.inputs, axis=node.attribute("axis"), reduction=reduction)


@translates("ScatterND")
def _scatter_nd(b: Builder, node: Node) -> Value:
    reduction = node.choice("reduction", *_REDUCTIONS)
    return b("scatter_nd_update", *node.inputs, reduction=reduction, negative_indices=True)


@translates("NonZero")
def _nonzero(b: Builder, node: Node) -> Value:
    return b("transpose", b("Where", node[0]))


@translates("Compress")
def _compress(b: Builder, node: Node) -> Value:
    axis = node.attribute("axis")
    x = b("reshape", node[0], shape=[-1]) if axis is None else node[0]
    return b("gather", x, b("reshape", b("Where", node[1]), shape=[-1]), axis=axis or 0)


@translates("OneHot")
def _one_hot(b: Builder, node: Node) -> Value:
    indices, depth = (x.astype(INT64) for x in node.inputs[:2])
    args = {"axis": node.attribute("axis"), "negative_indices": node.version >= 11}
    is_on = b("onehot", indices, depth, dtype="bool", **args)
    off, on = (b("gather", node[2], place) for place in (0, 1))
    return b("select", is_on, on, off, broadcast=True)
