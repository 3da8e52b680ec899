"""Ops that measure, move, cut and join."""

from collections.abc import Sequence

from ops_core.dtypes import INT32, INT64, NAMES, is_float
from ops_core.importers.builder import Builder, Value
from ops_core.importers.tensorflow.node import Node, translate_directly, translates

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
_MEASURES = {"Rank": "rank", "Shape": "shape_of", "Size": "size"}
_BY_COORDINATES = {
    "GatherNd": "gather_nd",
    "ScatterNd": "scatter_nd",
    "TensorScatterAdd": "scatter_nd_add",
    "TensorScatterUpdate": "scatter_nd_update",
}

translate_directly(
    {
        "BatchToSpaceND": "batch_to_space_nd",
        "BroadcastArgs": "broadcast_dynamic_shape",
        "BroadcastTo": "broadcast_to",
        "ExpandDims": "expand_dims",
        "MatrixBandPart": "matrix_band_part",
        "OnesLike": "ones_as",
        "Pad": "pad",
        "PadV2": "pad",
        "Reshape": "reshape",
        "ReverseV2": "reverse",
        "Roll": "roll",
        "Slice": "slice",
        "SpaceToBatchND": "space_to_batch_nd",
        "Tile": "tile",
        "Transpose": "transpose",
        "ZerosLike": "zeros_as",
    }
)
translate_directly({"Fill": "fill", "Where": "Where"}, keeps_dtype=False)


@translates("Identity", "IdentityN", "NoOp", "Snapshot")
def _identity(b: Builder, node: Node, *inputs: Value) -> Sequence[Value]:
    return inputs


@translates("EnsureShape", "PlaceholderWithDefault")
def _with_declared_shape(b: Builder, node: Node, x: Value) -> Value:
    node.ignore("shape")
    return x


@translates(*_MEASURES)
def _measure(b: Builder, node: Node, x: Value) -> Value:
    return b(_MEASURES[node.type], x).astype(node.dtype("out_type", INT32))


@translates("ShapeN")
def _shapes(b: Builder, node: Node, *inputs: Value) -> list[Value]:
    return [b("shape_of", x, dtype=NAMES[node.dtype("out_type", INT32)]) for x in inputs]


@translates("BroadcastGradientArgs")
def _summed_axes(b: Builder, node: Node, x_shape: Value, y_shape: Value) -> list[Value]:
    return b.many("broadcastgradientargs", x_shape, y_shape, outputs=2)


@translates("Range")
def _range(b: Builder, node: Node, start: Value, limit: Value, step: Value) -> Value:
    """TensorFlow counts the steps in the bounds' own precision."""
    if not is_float(start.dtype):
        return node.keeping_dtype(b("range", start, limit, step))
    count = b("ceil", (limit - start) / step).astype(INT64)
    return start + b("range", count).astype(start.dtype) * step


@translates("Squeeze")
def _squeeze(b: Builder, node: Node, x: Value) -> Value:
    return b("squeeze", x, axes=node.attribute("squeeze_dims", []))


@translates("StridedSlice")
def _strided_slice(b: Builder, node: Node, *inputs: Value) -> Value:
    return b("strided_slice", *inputs, **{mask: node.attribute(mask, 0) for mask in _MASKS})


@translates("ConcatV2")
def _concat(b: Builder, node: Node, *parts_and_axis: Value) -> Value:
    return b("concat", *parts_and_axis, axis_is_input=True)


@translates("Pack")
def _pack(b: Builder, node: Node, *parts: Value) -> Value:
    return b("stack", *parts, axis=node.attribute("axis", 0))


@translates("Unpack")
def _unpack(b: Builder, node: Node, x: Value) -> list[Value]:
    return b.many("unstack", x, outputs=node.output_count("num"), axis=node.attribute("axis", 0))


@translates("Split")
def _split(b: Builder, node: Node, axis: Value, x: Value) -> list[Value]:
    count = node.output_count("num_split")
    return b.many("split", x, axis, outputs=count, count=count)


@translates("SplitV")
def _split_by_sizes(b: Builder, node: Node, x: Value, sizes: Value, axis: Value) -> list[Value]:
    return b.many("split_v", x, sizes, axis, outputs=node.output_count("num_split"))


@translates("Gather", "GatherV2")
def _gather(b: Builder, node: Node, *inputs: Value) -> Value:
    return b("gather", *inputs, batch_dims=node.attribute("batch_dims", 0))


@translates(*_BY_COORDINATES)
def _by_coordinates(b: Builder, node: Node, *inputs: Value) -> Value:
    node.choice("bad_indices_policy", "", "DEFAULT", "ERROR")
    return b(_BY_COORDINATES[node.type], *inputs)


@translates("MirrorPad")
def _mirror_pad(b: Builder, node: Node, x: Value, paddings: Value) -> Value:
    return b("mirror_pad", x, paddings, mode=node.choice("mode", "REFLECT", "SYMMETRIC").lower())


@translates("DepthToSpace", "SpaceToDepth")
def _blocks(b: Builder, node: Node, x: Value) -> Value:
    op = "depth_to_space" if node.type == "DepthToSpace" else "space_to_depth"
    layout = node.choice("data_format", "NHWC", "NCHW")
    return b(op, x, block_size=node.attribute("block_size", 0), data_format=layout)
