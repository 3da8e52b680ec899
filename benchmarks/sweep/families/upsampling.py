from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import is_float


def cases(draw: Draw) -> Iterator[Case]:
    x = draw.tensor((1, 32, *draw.shape(2, draw.size // 128)))
    grown = [2 * extent for extent in x.shape[2:]]
    grad = draw.tensor((*x.shape[:2], *grown))
    doubling = np.zeros(0, np.float32), np.array([1, 1, 2, 2], np.float32)
    yield Case(
        "upsampling2d",
        [x],
        {"factor": 2, "data_format": "NCHW"},
        torch=lambda torch, x: torch.nn.functional.interpolate(x, grown),
        jax=lambda jax, x: x.repeat(2, 2).repeat(2, 3),
        onnx=Onnx("Resize", *doubling),
    )
    if is_float(draw.dtype):
        yield Case(
            "upsampling2d_bp",
            [x, grad],
            {"data_format": "NCHW"},
            torch=lambda torch, x, g: torch.ops.aten.upsample_nearest2d_backward(g, grown, x.shape),
        )
    yield Case(
        "resize",
        [x],
        {"sizes": grown, "axes": [2, 3], "mode": "linear"},
        torch=lambda torch, x: torch.nn.functional.interpolate(x, grown, mode="bilinear"),
        onnx=Onnx("Resize", *doubling, mode="linear"),
    )
