"""Ops over axes."""

import numpy as np

from ops_core.dtypes import INT64
from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates

_REDUCTIONS = {
    "ReduceL1": "reduce_norm1",
    "ReduceL2": "reduce_norm2",
    "ReduceLogSum": "reduce_sum",
    "ReduceLogSumExp": "reduce_logsumexp",
    "ReduceMax": "reduce_max",
    "ReduceMean": "reduce_mean",
    "ReduceMin": "reduce_min",
    "ReduceProd": "reduce_prod",
    "ReduceSum": "reduce_sum",
    "ReduceSumSquare": "reduce_sqnorm",
}


@translates(*_REDUCTIONS)
def _reduce(b: Builder, node: Node) -> Value:
    x, axes = node[0], node.input_or_attribute(1, "axes")
    known = axes.array if isinstance(axes, Value) else axes
    # For us, no axes input means all axes, and an empty one none.
    if node.attribute("noop_with_empty_axes"):
        axes = np.empty(0, INT64) if axes is None else axes
    elif known is not None:
        axes = axes if known.size else None
    elif axes is not None:
        count = b("rank", x) * b("equals", b("size", axes), 0).astype(INT64)
        axes = b("concat", axes, b("range", count))
    result = b(_REDUCTIONS[node.type], x, axes, keep_dims=node.attribute("keepdims"))
    return b("log", result) if node.type == "ReduceLogSum" else result


@translates("ArgMax", "ArgMin")
def _arg_extreme(b: Builder, node: Node) -> Value:
    axis, takes_last = node.attribute("axis"), node.attribute("select_last_index")
    x = b("reverse", node[0], axes=axis) if takes_last else node[0]
    index = b(node.type.lower(), x, dimensions=axis, keep_dims=node.attribute("keepdims"))
    return b("size_at", x, axis=axis) - 1 - index if takes_last else index


@translates("CumSum", "CumProd")
def _cumulative(b: Builder, node: Node) -> Value:
    flags = {name: node.attribute(name) for name in ("exclusive", "reverse")}
    return b(node.type.lower(), *node.inputs, **flags)


@translates("TopK")
def _top_k(b: Builder, node: Node) -> list[Value]:
    node.ignore("sorted")  # any order will do, so ours is always sorted
    args = {"axis": node.attribute("axis"), "largest": node.attribute("largest", 1)}
    return b.many("top_k", node[0], node.input_or_attribute(1, "k"), outputs=2, **args)


@translates("Softmax", "LogSoftmax", "Hardmax")
def _softmax(b: Builder, node: Node) -> Value:
    x, axis, shape = node[0], node.attribute("axis"), node.known_shape(0)
    # Before opset 13 it spans all the axes from `axis` on.
    if node.version < 13 and axis != -1 and not (shape and axis == len(shape) - 1):
        rows = _along(b, node.type, b("flatten_2d", x, axis=axis), -1)
        return b("reshape", rows, b("shape_of", x))
    return _along(b, node.type, x, axis)


def _along(b: Builder, op_type: str, x: Value, axis: int) -> Value:
    if op_type == "Hardmax":
        first = b("argmax", x, dimensions=axis)
        return b("onehot", first, b("size_at", x, axis=axis), axis=axis, dtype=x.dtype.name)
    return b("softmax" if op_type == "Softmax" else "log_softmax", x, dimension=axis)
