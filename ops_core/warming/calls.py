"""The calls whose kernels are worth compiling ahead."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ops_core.declare.op import Op
from ops_core.dtypes import FLOAT64, INT64, Array, Shape
from ops_core.families.reducing import Dimensions
from ops_core.samples import DrawnCall, example_calls, sample_calls

_Shaped = tuple[list[Shape], dict[str, Any]]

_MATRICES: list[_Shaped] = [
    ([(rows, depth), (depth, columns)], {})
    for rows in (1, 32, 512)
    for depth in (3, 32, 512, 1024)
    for columns in (1, 4, 10, 32, 48, 512)
]
_SMALL_MATRICES: list[_Shaped] = [([(1024, side, side)] * 2, {}) for side in (3, 8)]
_TALL_MATRICES: list[_Shaped] = [([(2048, 8), (8, 40)], {})]
_SHORT_ROWS, _REDUCED_IN_STAGES = (4096, 10), (128, 64, 3)
_WINDOWS = [
    {"kernel": 2, "stride": 2},
    {"kernel": 3, "stride": 2, "padding": 1},
    {"kernel": 3, "stride": 1, "padding": 1},
]


def _images(channels: int) -> list[tuple[Shape, dict[str, Any]]]:
    return [
        (shape, {"data_format": layout})
        for side in (7, 56)
        for shape, layout in [
            ((2, channels, side, side), "NCHW"),
            ((2, side, side, channels), "NHWC"),
        ]
    ]


def _layers(*filters: Shape) -> list[_Shaped]:
    return [
        ([image, weights], {"same_mode": True, "stride": stride, **layout})
        for weights in filters
        for image, layout in _images(weights[2])
        for stride in (1, 2)
    ]


_POOLS: list[_Shaped] = [
    ([image], window | layout) for image, layout in _images(64) for window in _WINDOWS
]
_GLOBAL_POOLS: list[_Shaped] = [
    ([image], {"kernel": image[2], **layout}) for image, layout in _images(64)
]
_DEPTHWISE_ROWS: list[_Shaped] = [
    ([(2, 256, 64), (taps, 1, 64)], {"data_format": "NWC", "groups": 64, "same_mode": True})
    for taps in (3, 5, 7)
]
_RESIZES: list[_Shaped] = [
    ([image], {"sizes": [side] * 2, "axes": axes, "mode": mode})
    for image, axes in [
        ((2, 3, 96, 96), [2, 3]),
        ((1, 96, 96, 3), [1, 2]),
        ((2, 56, 56, 64), [1, 2]),
    ]
    for side in (40, 112)
    for mode in ("nearest", "linear")
]
# These ops choose their kernels by size, and their samples are too small to reach them all.
_LARGE: dict[str, list[_Shaped]] = {
    "add": [([(2**18, 3), (2**18, 1)], {})],
    "matmul": _MATRICES + _SMALL_MATRICES + _TALL_MATRICES,
    "conv1d": _DEPTHWISE_ROWS,
    "conv2d": _layers((7, 7, 3, 64), (3, 3, 64, 64), (1, 1, 64, 256), (3, 3, 16, 32)),
    "depthwise_conv2d": _layers((3, 3, 64, 1), (5, 5, 64, 1), (7, 7, 64, 1)),
    "softmax": [([_SHORT_ROWS], {})],
    "log_softmax": [([_SHORT_ROWS], {})],
    "softmax_cross_entropy_loss_with_logits": [([_SHORT_ROWS] * 2, {})],
    "standardize": [([_SHORT_ROWS], {})],
    "maxpool2d": _POOLS + _GLOBAL_POOLS,
    "avgpool2d": _POOLS + _GLOBAL_POOLS,
    "max_pool_with_argmax": _POOLS,
    "concat": [([(4096, 2)] * 2, {"axis": 1})],
    "gather": [([_SHORT_ROWS], {"axis": 1, "indices": [2, 0]})],
    "stack": [([(4096,)] * 2, {"axis": 1})],
    "resize": _RESIZES,
    "transpose": [([(512, 512)], {}), ([(4096, 3)], {}), ([(3, 4096)], {})],
}
# Threads share a long scatter of single elements, by kernels of their own.
_SCATTERED_IN_BANDS = 2**16
_SCATTERS: dict[str, list[dict[str, Any]]] = {
    "scatter_elements": [{"reduction": how} for how in ("none", "add", "max", "min")],
    "scatter_add": [{}],
    "scatter_upd": [{}],
}
_GROWN_SIZE = 2**16
_MOST_GROWTH = 64


def calls_of(op: Op) -> Iterator[DrawnCall]:
    """With float64 for every input whose dtype is free. The op may refuse some."""
    declared = sample_calls(op) + example_calls(op)
    yield from declared
    yield from map(_grown, declared)
    for shapes, args in _LARGE.get(op.name, ()):
        yield DrawnCall([np.ones(shape) for shape in shapes], args)
    for args in _SCATTERS.get(op.name, ()):
        values = np.ones(_SCATTERED_IN_BANDS)
        yield DrawnCall([values, values.astype(INT64), values], args)
    if issubclass(op.args_model, Dimensions) and not op.forward:
        operands: list[Array | None] = [np.ones(_REDUCED_IN_STAGES) for _ in op.inputs[:-1]]
        yield DrawnCall(operands, {"dimensions": [0, 2]})


def _grown(call: DrawnCall) -> DrawnCall:
    """With each extent above 1 multiplied alike, so that equal extents stay equal."""
    free = [x for x in call.inputs if x is not None and x.dtype == FLOAT64 and x.size > 1]
    room = [(_GROWN_SIZE / x.size) ** (1 / x.ndim) for x in free]
    factor = max(1, int(min([_MOST_GROWTH, *room])))
    inputs = [
        x
        if x is None or x.dtype != FLOAT64
        else np.tile(x, [factor if extent > 1 else 1 for extent in x.shape])
        for x in call.inputs
    ]
    return DrawnCall(inputs, call.args)
