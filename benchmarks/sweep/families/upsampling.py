from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx, takeable

_TORCH_MODES = {"nearest": "nearest-exact", "linear": "bilinear", "cubic": "bicubic"}
_ABSENT = np.zeros(0, np.float32)


def cases(draw: Draw) -> Iterator[Case]:
    for rank, channels_last in ((2, False), (2, True), (3, draw.choice(False, True))):
        yield from takeable(draw, _doublings(draw, rank, channels_last))
    yield _resize(draw, "linear", 2, 32, False)
    for mode in _TORCH_MODES:
        yield _resize(
            draw, mode, draw.choice(0.5, 1.4), draw.choice(3, 32), draw.choice(False, True)
        )


def _shape(channels: int, extents: Any, channels_last: bool) -> tuple[int, ...]:
    return (1, *extents, channels) if channels_last else (1, channels, *extents)


def _in_torch(function: Any, channels_last: bool) -> Any:
    def peer(torch: Any, *tensors: Any) -> Any:
        if not channels_last:
            return function(torch, *tensors)
        return function(torch, *(x.movedim(-1, 1) for x in tensors)).movedim(1, -1).contiguous()

    return peer


def _doublings(draw: Draw, rank: int, channels_last: bool) -> Iterator[Case]:
    channels = draw.choice(3, 32)
    extents = draw.shape(rank, max(1, draw.size // (channels * 2**rank)))
    grown = [2 * extent for extent in extents]
    x, grad = (draw.tensor(_shape(channels, each, channels_last)) for each in (extents, grown))
    spatial = "DHW"[-rank:]
    args = {"factor": 2, "data_format": f"N{spatial}C" if channels_last else f"NC{spatial}"}
    blocks = [
        each
        for pair in zip(x.shape, np.floor_divide(grad.shape, x.shape), strict=True)
        for each in pair
    ]
    copies = tuple(range(1, 2 * x.ndim, 2))

    def backward(torch: Any, x: Any, grad: Any) -> Any:
        return getattr(torch.ops.aten, f"upsample_nearest{rank}d_backward")(grad, grown, x.shape)

    yield Case(
        f"upsampling{rank}d",
        [x],
        args,
        torch=_in_torch(lambda torch, x: torch.nn.functional.interpolate(x, grown), channels_last),
        jax=lambda jax, x: jax.numpy.broadcast_to(jax.numpy.expand_dims(x, copies), blocks),
        onnx=Onnx("Resize", _ABSENT, np.array(blocks[1::2], np.float32)),
    )
    yield Case(
        f"upsampling{rank}d_bp",
        [x, grad],
        args,
        torch=_in_torch(backward, channels_last),
        jax=lambda jax, x, grad: grad.reshape(blocks).sum(copies),
    )


def _resize(draw: Draw, mode: str, scale: float, channels: int, channels_last: bool) -> Case:
    extents = draw.shape(2, max(1, int(draw.size / channels / max(1, scale**2))))
    sizes = [max(1, round(scale * extent)) for extent in extents]
    options: dict[str, Any] = {"mode": mode, "nearest_mode": "round_prefer_ceil"}

    def interpolate(torch: Any, x: Any) -> Any:
        return torch.nn.functional.interpolate(x, sizes, mode=_TORCH_MODES[mode])

    shape = _shape(channels, sizes, channels_last)
    return Case(
        "resize",
        [draw.tensor(_shape(channels, extents, channels_last))],
        {"sizes": shape, **options},
        torch=_in_torch(interpolate, channels_last),
        onnx=Onnx("Resize", _ABSENT, _ABSENT, shape, **options),
        note=f"{mode} {scale}",
    )
