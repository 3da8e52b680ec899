"""Quantized integers, through ordinary arithmetic."""

from ops_core.dtypes import FLOAT32, INT32, INT64, UINT8, is_float
from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates
from ops_core.importers.onnx.tensors import dtype_of


def _spread(b: Builder, node: Node, place: int) -> Value:
    """A scale or zero point for the whole tensor, each index of an axis, or each block along it."""
    parameter: Value = node[place]
    x, axis = node[0], node.attribute("axis", 1)
    if block := node.attribute("block_size"):
        return b("gather", parameter, b("range", b("size_at", x, axis=axis)) // block, axis=axis)
    if node.known_shape(place) == []:
        return parameter
    rank = b("rank", x).astype(INT64)
    is_axis = b("equals", b("range", rank), rank + axis if axis < 0 else axis)
    return b("reshape", parameter, 1 - 2 * is_axis.astype(INT64))  # -1 there, and 1 elsewhere


@translates("QuantizeLinear")
def _quantize(b: Builder, node: Node) -> Value:
    node.ignore("saturate")
    code = node.attribute("output_dtype")
    dtype = node[2].dtype if node[2] else dtype_of(code) if code else UINT8
    if is_float(dtype):
        raise node.unsupported("a float result")
    steps = b("rint", node[0] / _spread(b, node, 1)).astype(FLOAT32)
    return (steps + _spread(b, node, 2) if node[2] else steps).astype(dtype)  # a cast saturates


@translates("DequantizeLinear")
def _dequantize(b: Builder, node: Node) -> Value:
    node.ignore("output_dtype")  # every result is cast to its inferred dtype
    steps = node[0].astype(FLOAT32)
    result: Value = (steps - _spread(b, node, 2) if node[2] else steps) * _spread(b, node, 1)
    return result


@translates("MatMulInteger")
def _integer_product(b: Builder, node: Node) -> Value:
    x, y = (operand.astype(INT32) for operand in node.inputs[:2])
    if node[2]:
        x -= b("reshape", node[2], shape=[-1, 1]) if len(node.shape(2)) == 1 else node[2]
    return b("matmul", x, y - node[3] if node[3] else y)
