"""Ops that rearrange, join, pad or create."""

import numpy as np

from ops_core.dtypes import FLOAT32, INT64, widened
from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates
from ops_core.importers.onnx.tensors import dtype_of

_LAST = 2**63 - 1


@translates("Shape")
def _shape(b: Builder, node: Node) -> Value:
    shape, start, end = (
        b("shape_of", node[0]),
        node.attribute("start", 0),
        node.attribute("end", _LAST),
    )
    return shape if (start, end) == (0, _LAST) else b("slice_axes", shape, [start], [end])


@translates("Size")
def _size(b: Builder, node: Node) -> Value:
    return b("size", node[0])


@translates("Reshape")
def _reshape(b: Builder, node: Node) -> Value:
    shape = node.input_or_attribute(1, "shape")
    return b("reshape", node[0], shape, zero_keeps_extent=not node.attribute("allowzero"))


@translates("Flatten")
def _flatten(b: Builder, node: Node) -> Value:
    return b("flatten_2d", node[0], axis=node.attribute("axis"))


@translates("Squeeze", "Unsqueeze")
def _squeeze(b: Builder, node: Node) -> Value:
    return b(node.type.lower(), node[0], node.input_or_attribute(1, "axes"))


@translates("Transpose")
def _transpose(b: Builder, node: Node) -> Value:
    return b("transpose", node[0], axes=node.attribute("perm"))


@translates("Expand")
def _expand(b: Builder, node: Node) -> Value:
    return b("broadcast_to", node[0], b("broadcast_dynamic_shape", b("shape_of", node[0]), node[1]))


@translates("Tile")
def _tile(b: Builder, node: Node) -> Value:
    return b("tile", *node.inputs)


@translates("Concat")
def _concat(b: Builder, node: Node) -> Value:
    return b("concat", *node.inputs, axis=node.attribute("axis", 1))


@translates("Split")
def _split(b: Builder, node: Node) -> list[Value]:
    x, axis, count = node[0], node.attribute("axis"), len(node.wanted_outputs)
    node.ignore("num_outputs")
    sizes = node.input_or_attribute(1, "split")
    if sizes is None:
        extent = b("size_at", x, axis=axis)
        chunk = (extent + (count - 1)) // count
        sizes = b("minimum", b("maximum", extent - chunk * np.arange(count), 0), chunk)
    return b.many("split_v", x, sizes, outputs=count, axis=axis)


@translates("Slice")
def _slice(b: Builder, node: Node) -> Value:
    names = ("starts", "ends", "axes", "steps")
    return b(
        "slice_axes", node[0], *(node.input_or_attribute(k, n) for k, n in enumerate(names, 1))
    )


@translates("Pad")
def _pad(b: Builder, node: Node) -> Value:
    x, pads, axes = node[0], node.input_or_attribute(1, "pads"), node[3]
    paddings = b("transpose", b("reshape", pads, shape=[2, -1]))
    if axes is not None:
        none = b("fill", b("stack", b("rank", x).astype(INT64), 2), int_value=0, dtype="int64")
        paddings = b("scatter_upd", none, axes, paddings, negative_indices=True)
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    return b("pad", x, paddings, node[2], mode=mode, value=node.attribute("value"))


@translates("DepthToSpace", "SpaceToDepth")
def _blocks(b: Builder, node: Node) -> Value:
    op = "depth_to_space" if node.type == "DepthToSpace" else "space_to_depth"
    mode = node.choice("mode", "DCR", "CRD")
    return b(op, node[0], block_size=node.attribute("blocksize"), data_format="NCHW", mode=mode)


@translates("ReverseSequence")
def _reverse_sequence(b: Builder, node: Node) -> Value:
    axes = {
        "sequence_axis": node.attribute("time_axis"),
        "batch_axis": node.attribute("batch_axis"),
    }
    return b("reverse_sequence", *node.inputs, **axes)


@translates("ConstantOfShape")
def _constant_of_shape(b: Builder, node: Node) -> Value:
    return b("fill", node[0], node.attribute("value", np.zeros(1, FLOAT32)).reshape(()))


@translates("Range")
def _range(b: Builder, node: Node) -> Value:
    node.ignore("stash_type")
    return b("range", *(bound.astype(widened(bound.dtype)) for bound in node.inputs))


def _diagonal_numbers(b: Builder, x: Value) -> Value:
    """For each place in x's matrices, how far it lies above the main diagonal."""
    rows, columns = (b("range", b("size_at", x, axis=axis)) for axis in (-2, -1))
    return columns - b("expand_dims", rows, axis=1)


@translates("EyeLike")
def _eye_like(b: Builder, node: Node) -> Value:
    code = node.attribute("dtype")
    ones = b("equals", _diagonal_numbers(b, node[0]), node.attribute("k"))
    return ones.astype(node[0].dtype if code is None else dtype_of(code))


@translates("Trilu")
def _triangle(b: Builder, node: Node) -> Value:
    x, diagonal = node[0], node[1] or 0
    kept = b(
        "greater_equal" if node.attribute("upper") else "less_equal",
        _diagonal_numbers(b, x),
        diagonal,
    )
    return b("select", kept, x, 0, broadcast=True)
