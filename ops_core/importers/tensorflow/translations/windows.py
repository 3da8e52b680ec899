"""Convolutions, pools and resizing."""

from typing import Any

import numpy as np

from ops_core.dtypes import FLOAT32, INT64, is_float
from ops_core.errors import brief
from ops_core.importers.builder import Builder, Value
from ops_core.importers.tensorflow.node import Node, translates

_POOLS = {
    "AvgPool": "avgpool2d",
    "AvgPool3D": "avgpool3dnew",
    "MaxPool": "maxpool2d",
    "MaxPool3D": "maxpool3dnew",
}
# TensorFlow has no attribute for groups: they follow from the channels.
_GROUPS_FROM_CHANNELS = 0

Geometry = dict[str, Any]


def _geometry(node: Node, **attributes: str) -> Geometry:
    """Our arguments for the window. `attributes` names, for each further one, TensorFlow's."""
    layouts = ("NDHWC", "NCDHW") if "3D" in node.type else ("NHWC", "NCHW")
    layout = node.choice("data_format", *layouts)

    def spatial(name: str, values: list[int], neutral: int) -> list[int]:
        by_axis = dict(zip(layout, values, strict=False))
        if len(values) != len(layout) or {by_axis.pop("N"), by_axis.pop("C")} != {neutral}:
            raise node.unsupported(f"{name} {brief(values)} in {layout}")
        return list(by_axis.values())

    mode = node.choice("padding", "VALID", "SAME", "EXPLICIT")
    geometry = {"data_format": layout, "same_mode": mode == "SAME"}
    for argument, name in {"stride": "strides", **attributes}.items():
        geometry[argument] = spatial(name, node.attribute(name, [1] * len(layout)), 1)
    margins = node.attribute("explicit_paddings", [])
    if mode == "EXPLICIT":
        geometry["padding"] = spatial("explicit_paddings", margins[::2], 0)
        geometry["padding_end"] = spatial("explicit_paddings", margins[1::2], 0)
    return geometry


@translates("Conv2D", "Conv3D", "Conv2DBackpropInput")
def _convolution(b: Builder, node: Node, *inputs: Value) -> Value:
    op = {"Conv2D": "conv2d", "Conv3D": "conv3dnew"}.get(node.type, "deconv2d_tf")
    geometry = _geometry(node, dilation="dilations")
    if not is_float(inputs[1].dtype):
        raise node.unsupported("integer inputs")
    return b(op, *inputs, groups=_GROUPS_FROM_CHANNELS, **geometry)


@translates("Conv3DBackpropInputV2")
def _transposed_in_three_axes(
    b: Builder, node: Node, shape: Value, weights: Value, x: Value
) -> Value:
    geometry = _geometry(node, dilation="dilations")
    return b("conv3dnew_bp", _zeros(b, shape, x), weights, x, **geometry)


def _zeros(b: Builder, shape: Value, like: Value) -> Value:
    """Stands for the input of a linear op, whose gradient reads only its shape."""
    return b("fill", shape, np.zeros((), like.dtype))


@translates("DepthwiseConv2dNative")
def _depthwise(b: Builder, node: Node, x: Value, weights: Value) -> Value:
    return b("depthwise_conv2d", x, weights, **_geometry(node, dilation="dilations"))


@translates(*_POOLS)
def _pool(b: Builder, node: Node, x: Value) -> Value:
    return b(_POOLS[node.type], x, **_geometry(node, kernel="ksize"))


@translates("MaxPoolGrad")
def _max_pool_gradient(b: Builder, node: Node, x: Value, y: Value, grad: Value) -> Value:
    return b("maxpool2d_bp", x, grad, **_geometry(node, kernel="ksize"))


@translates("AvgPoolGrad")
def _average_pool_gradient(b: Builder, node: Node, shape: Value, grad: Value) -> Value:
    return b("avgpool2d_bp", _zeros(b, shape, grad), grad, **_geometry(node, kernel="ksize"))


def _sampling(node: Node) -> str:
    aligns = node.attribute("align_corners", False)
    if node.attribute("half_pixel_centers", False):
        node.choice("align_corners", False)
        return "half_pixel"
    return "align_corners" if aligns else "asymmetric"


@translates("ResizeBilinear")
def _bilinear(b: Builder, node: Node, x: Value, size: Value) -> Value:
    args = {"axes": [1, 2], "mode": "linear", "coordinate_transformation_mode": _sampling(node)}
    return b("resize", x.astype(FLOAT32), None, None, size, **args)


@translates("ResizeNearestNeighbor")
def _nearest(b: Builder, node: Node, x: Value, size: Value) -> Value:
    """TensorFlow finds each source in float32, and that rounding decides the ties."""
    sampling = _sampling(node)
    for axis, count in enumerate(b.many("unstack", size, outputs=2), start=1):
        before, after = b("size_at", x, axis=axis).astype(FLOAT32), count.astype(FLOAT32)
        places = b("range", count).astype(FLOAT32)
        if sampling == "align_corners":
            sources = b("round", places * ((before - 1) / b("maximum", after - 1, 1)))
        else:
            sources = (places + 0.5 * (sampling == "half_pixel")) * (before / after)
        x = b("gather", x, b("minimum", sources, before - 1).astype(INT64), axis=axis)
    return x
