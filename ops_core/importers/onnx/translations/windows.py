"""Convolutions and pools."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates

_CONVOLUTIONS = {1: "conv1d", 2: "conv2d", 3: "conv3dnew"}
_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_RESIZE_ATTRIBUTES = (
    *("antialias", "axes", "coordinate_transformation_mode", "cubic_coeff_a", "exclude_outside"),
    *("extrapolation_value", "keep_aspect_ratio_policy", "mode", "nearest_mode"),
)

Geometry = dict[str, Any]


def _geometry(node: Node, rank: int) -> tuple[Geometry, str]:
    """Our arguments for the window's steps and padding, and the mode of padding."""
    if not 1 <= rank <= 3:
        raise node.unsupported(f"{rank} spatial axes")
    mode, pads = node.choice("auto_pad", *_AUTO_PADS), node.attribute("pads")
    pads = pads if pads and mode == "NOTSET" else [0] * 2 * rank
    geometry = {
        "stride": node.attribute("strides") or [1] * rank,
        "dilation": node.attribute("dilations") or [1] * rank,
        "padding": pads[:rank],
        "padding_end": pads[rank:],
    }
    return geometry, mode


def _mirrored_axes(node: Node, mode: str, geometry: Geometry, kernel: list[Any]) -> list[int]:
    """SAME_LOWER is same mode seen in a mirror, on the axes where the windows cover the input."""
    if mode != "SAME_LOWER":
        return []
    reaches = [(k - 1) * d + 1 for k, d in zip(kernel, geometry["dilation"], strict=True)]
    if any(1 < reach < stride for reach, stride in zip(reaches, geometry["stride"], strict=True)):
        raise node.unsupported("SAME_LOWER and a stride wider than the window")
    return [2 + axis for axis, reach in enumerate(reaches) if reach > 1]


def _mirror(b: Builder, x: Value, axes: list[int]) -> Value:
    return b("reverse", x, axes=axes) if axes else x


def _in_two_or_three_axes(
    b: Builder, compute: Callable[..., Value], operands: list[Value], geometry: Geometry
) -> Value:
    """For ops with no form for one axis: a signal is an image of height 1."""
    if len(geometry["stride"]) > 1:
        return compute(*operands, **geometry)
    raised = {
        name: [int("padding" not in name), *value] if isinstance(value, list) else value
        for name, value in geometry.items()
    }
    images = [b("expand_dims", operand, axis=2) for operand in operands]
    return b("squeeze", compute(*images, **raised), axes=2)


def _kernel(node: Node) -> list[Any]:
    kernel: list[Any] = node.attribute("kernel_shape") or node.shape(1)[2:]
    return kernel


@translates("Conv")
def _convolution(b: Builder, node: Node) -> Value:
    kernel = _kernel(node)
    geometry, mode = _geometry(node, len(kernel))
    axes = _mirrored_axes(node, mode, geometry, kernel)
    x, weights = (_mirror(b, operand, axes) for operand in node.inputs[:2])
    args = {
        "weights_format": "OIYX",
        "groups": node.attribute("group"),
        "same_mode": "SAME" in mode,
    }
    return _mirror(b, b(_CONVOLUTIONS[len(kernel)], x, weights, node[2], **geometry, **args), axes)


@translates("ConvTranspose")
def _transposed_convolution(b: Builder, node: Node) -> Value:
    kernel = _kernel(node)
    rank, groups = len(kernel), node.attribute("group")
    geometry, mode = _geometry(node, rank)
    extra = geometry["output_padding"] = list(node.attribute("output_padding") or [0] * rank)
    wanted = node.attribute("output_shape")
    if wanted or "SAME" in mode:
        for axis, (stride, dilation) in enumerate(
            zip(geometry["stride"], geometry["dilation"], strict=True)
        ):
            surplus = (kernel[axis] - 1) * dilation + 1 + extra[axis] - stride
            if wanted:
                extent = node.shape(0)[2 + axis]
                if extent is None:
                    raise node.unsupported("an output_shape for an input of free size")
                surplus += extent * stride - wanted[axis - rank]
            extra[axis], surplus = extra[axis] + max(-surplus, 0), max(surplus, 0)
            before = surplus // 2 if mode == "SAME_UPPER" else surplus - surplus // 2
            geometry["padding"][axis], geometry["padding_end"][axis] = before, surplus - before

    def compute(x: Value, weights: Value, **args: Any) -> Value:
        op = "deconv3d" if rank == 3 else "deconv2d"
        return b(op, x, weights, node[2], weights_format="OIYX", groups=groups, **args)

    return _in_two_or_three_axes(b, compute, node.inputs[:2], geometry)


def _pool(b: Builder, node: Node, kind: str, x: Value, **args: Any) -> Value:
    kernel = node.attribute("kernel_shape")
    geometry, mode = _geometry(node, len(kernel))
    axes = _mirrored_axes(node, mode, geometry, kernel)
    ceil_mode = bool(node.attribute("ceil_mode")) and mode == "NOTSET"
    geometry |= {"kernel": kernel, "same_mode": "SAME" in mode, "ceil_mode": ceil_mode}
    op = f"{kind}pool3dnew" if len(kernel) == 3 else f"{kind}pool2d"
    pooled = _in_two_or_three_axes(
        b, functools.partial(b, op, **args), [_mirror(b, x, axes)], geometry
    )
    return _mirror(b, pooled, axes)


@translates("MaxPool")
def _max_pool(b: Builder, node: Node) -> list[Value]:
    is_row_major = not node.attribute("storage_order")
    if not node.wants(1):
        return [_pool(b, node, "max", node[0])]
    x, kernel = node[0], node.attribute("kernel_shape")
    geometry, mode = _geometry(node, len(kernel))
    if len(kernel) != 2 or mode == "SAME_LOWER" or not is_row_major:
        raise node.unsupported("indices, other than row-major ones of 2-D images")
    ceil_mode = bool(node.attribute("ceil_mode")) and mode == "NOTSET"
    geometry |= {"kernel": kernel, "same_mode": "SAME" in mode, "ceil_mode": ceil_mode}
    y, within_image = b.many("max_pool_with_argmax", x, outputs=2, **geometry)
    image_size = b("size_at", b("flatten_2d", x), axis=1)
    image_starts = b("range", b("size_at", x, axis=0)) * image_size
    return [y, within_image + b("reshape", image_starts, shape=[-1, 1, 1, 1])]


@translates("AveragePool")
def _average_pool(b: Builder, node: Node) -> Value:
    counts_pads, dilations = node.attribute("count_include_pad", 0), node.attribute("dilations")
    if counts_pads and node.attribute("ceil_mode") and max(dilations or [1]) > 1:
        # ONNX's own tests count the overhang in this case only, and ONNX Runtime never does.
        raise node.unsupported("count_include_pad, ceil_mode and dilations at once")
    return _pool(b, node, "avg", node[0], divisor=counts_pads)


@translates("LpPool")
def _norm_pool(b: Builder, node: Node) -> Value:
    p, kernel = node.attribute("p"), node.attribute("kernel_shape")
    if len(kernel) < 3:
        return _pool(b, node, "pnorm", node[0], p=p)
    node.choice("ceil_mode", 0)
    means = _pool(
        b, node, "avg", b("pow", b("abs", node[0]), exponent=p), divisor="include_padding"
    )
    return b("pow", means * math.prod(kernel), exponent=1 / p)


@translates("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(b: Builder, node: Node) -> Value:
    x, shape = node[0], node.known_shape(0)
    axes = np.arange(2, len(shape)) if shape else b("range", 2, b("rank", x))
    reduce = functools.partial(b, keep_dims=True)
    if node.type != "GlobalLpPool":
        return reduce("reduce_max" if node.type == "GlobalMaxPool" else "reduce_mean", x, axes)
    p = node.attribute("p")
    if p in (1, 2):
        return reduce(f"reduce_norm{p:g}", x, axes)
    return b("pow", reduce("reduce_sum", b("pow", b("abs", x), exponent=p), axes), exponent=1 / p)


@translates("Resize", "Upsample")
def _resize(b: Builder, node: Node) -> Value:
    if node.type == "Resize" and node.version >= 11:
        return b(
            "resize", *node.inputs, **{name: node.attribute(name) for name in _RESIZE_ATTRIBUTES}
        )
    scales, mode = node.input_or_attribute(1, "scales"), node.choice("mode", "nearest", "linear")
    args = {"mode": mode, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    # Opset 10 rounds up on an axis that shrinks, and down on one that grows.
    if node.type == "Resize" and mode == "nearest":
        factors = node.constant(1)
        assert factors is not None
        shrunk = b("resize", node[0], None, factors.clip(max=1), **args | {"nearest_mode": "ceil"})
        return b("resize", shrunk, None, factors.clip(min=1), **args)
    return b("resize", node[0], None, scales, **args)
