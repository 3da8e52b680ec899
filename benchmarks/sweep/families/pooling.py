"""A `_bp` op gets x and the upstream gradient alone, so a peer has to find the maxima again too."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import ops_core
from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import is_float


class Window(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]


class Pool(NamedTuple):
    kind: str
    window: Window
    channels_last: bool
    p: int = 0

    def torch_forward(self, torch: Any, x: Any) -> Any:
        functional, rank = torch.nn.functional, len(self.window.kernel)
        if self.kind == "max":
            return getattr(functional, f"max_pool{rank}d")(x, *self.window)
        if self.kind == "avg":
            return getattr(functional, f"avg_pool{rank}d")(x, *self.window[:3], False, False)
        powers = x * x if self.p == 2 else x.abs() if self.p == 1 else x.abs() ** self.p
        sums = functional.avg_pool2d(powers, *self.window[:3], divisor_override=1)
        return sums if self.p == 1 else sums ** (1 / self.p)

    def torch_backward(self, torch: Any, x: Any, grad: Any) -> Any:
        aten, rank = torch.ops.aten, len(self.window.kernel)
        if self.kind == "avg":
            backward = getattr(aten, f"avg_pool{rank}d_backward")
            return backward(grad, x, *self.window[:3], False, False, None)
        x = x.detach().requires_grad_()
        return torch.autograd.grad(self.torch_forward(torch, x), x, grad)[0]

    def torch(self, torch: Any, *tensors: Any) -> Any:
        function = self.torch_forward if len(tensors) == 1 else self.torch_backward
        if self.channels_last:
            return function(torch, *(x.movedim(-1, 1) for x in tensors)).movedim(1, -1).contiguous()
        return function(torch, *tensors)

    def jax_forward(self, jax: Any, x: Any) -> Any:
        def placed(values: Any, other: Any) -> tuple[Any, ...]:
            return (other, *values, other) if self.channels_last else (other, other, *values)

        def fold(x: Any, start: float, combine: Any) -> Any:
            kernel, stride, padding, dilation = self.window
            margins = placed([(margin, margin) for margin in padding], (0, 0))
            geometry = placed(kernel, 1), placed(stride, 1), margins, None, placed(dilation, 1)
            return jax.lax.reduce_window(x, start, combine, *geometry)

        if self.kind == "max":
            return fold(x, -math.inf, jax.lax.max)
        if self.kind == "pnorm":
            sums = fold(abs(x) ** self.p, 0.0, jax.lax.add)
            return sums if self.p == 1 else sums ** (1 / self.p)
        extents = x.shape[1:-1] if self.channels_last else x.shape[2:]
        with jax.ensure_compile_time_eval():
            counts = fold(jax.numpy.ones(placed(extents, 1), x.dtype), 0.0, jax.lax.add)
        return fold(x, 0.0, jax.lax.add) / counts

    def jax(self, jax: Any, x: Any, *grad: Any) -> Any:
        if grad:
            return jax.vjp(lambda x: self.jax_forward(jax, x), x)[1](*grad)[0]
        return self.jax_forward(jax, x)

    def onnx(self) -> Onnx | None:
        kernel, stride, padding, dilation = self.window
        node = {"max": "MaxPool", "avg": "AveragePool", "pnorm": "LpPool"}[self.kind]
        extra = {"p": self.p} if self.p else {}
        geometry = {"kernel_shape": kernel, "strides": stride, "dilations": dilation}
        return None if self.channels_last else Onnx(node, pads=padding * 2, **geometry, **extra)


def window(kernel: Any, stride: Any, padding: Any = 0, dilation: int = 1, rank: int = 2) -> Window:
    given = (kernel, stride, padding, dilation)
    return Window(*(value if isinstance(value, tuple) else (value,) * rank for value in given))


def both_ways(draw: Draw, pool: Pool, shape: tuple[int, ...]) -> Iterator[Case]:
    """`shape` has channels first."""
    x = draw.tensor((shape[0], *shape[2:], shape[1]) if pool.channels_last else shape)
    name = f"{pool.kind}pool2d" if x.ndim == 4 else f"{pool.kind}pool3dnew"
    args = pool.window._asdict() | {"data_format": int(pool.channels_last)}
    args |= {"p": pool.p} if pool.p else {}
    geometry = "/".join("x".join(map(str, dict.fromkeys(part))) for part in pool.window)
    note = f"{'last' if pool.channels_last else 'first'} {geometry}" + f" p{pool.p}" * bool(pool.p)
    # PyTorch dilates only its maximum.
    torch = pool.torch if pool.kind == "max" or max(pool.window.dilation) == 1 else None
    yield Case(name, [x], args, torch=torch, jax=pool.jax, onnx=pool.onnx(), note=note)
    if is_float(draw.dtype):
        grad = draw.tensor(ops_core.execute(name, [x], args=args)[0].shape)
        yield Case(f"{name}_bp", [x, grad], args, torch=torch, jax=pool.jax, note=note)


def _batch(draw: Draw, *image: int) -> tuple[int, ...]:
    return (max(1, round(draw.size / math.prod(image))), *image)


def _one_image(draw: Draw, channels: int) -> tuple[int, ...]:
    return (1, channels, *draw.shape(2, draw.size // channels))


def pools(draw: Draw) -> Iterator[tuple[Pool, tuple[int, ...]]]:
    overlapping = [window(3, 2, 1), window(3, 1, 1), window(5, 1, 2), window(7, 2, 3)]
    others = [window(3, 3), window((3, 2), (2, 1)), window(3, 1, 2, dilation=2), window(5, 3, 1)]
    side = draw.choice(28, 37, 56)
    for kind in ("max", "avg", "pnorm"):
        for channels_last in (False, True):
            for geometry, shape in (
                (window(2, 2), _batch(draw, 64, side, side)),
                (window(3, 2, 1), _batch(draw, draw.choice(19, 32, 96), side, side)),
                (draw.choice(*overlapping), _batch(draw, 128, *[draw.choice(7, 14)] * 2)),
                (draw.choice(*others), _batch(draw, draw.choice(5, 24, 48), side, side + 9)),
                (draw.choice(window(2, 2), *overlapping), _one_image(draw, draw.choice(1, 3))),
                (window(plane := draw.choice(7, 14, 56), 1), _batch(draw, 80, plane, plane)),
            ):
                p = draw.choice(1, 2, 3) if kind == "pnorm" else 0
                yield Pool(kind, geometry, channels_last, int(p)), shape
            if kind != "pnorm":
                geometry = draw.choice(window(2, 2, rank=3), window(3, 2, 1, rank=3))
                yield Pool(kind, geometry, channels_last), _batch(draw, 16, 16, 28, 28)


def _with_argmax(draw: Draw, pool: Pool, shape: tuple[int, ...]) -> Case:
    """PyTorch numbers the cells of each plane, so its planes' offsets are added."""

    def in_torch(torch: Any, x: Any) -> Any:
        images = x.movedim(-1, 1) if pool.channels_last else x
        maxima, places = torch.nn.functional.max_pool2d(images, *pool.window, return_indices=True)
        channels = torch.arange(shape[1])
        if pool.channels_last:
            return maxima.movedim(1, -1), places.movedim(1, -1).mul_(shape[1]).add_(channels)
        return maxima, places.add_(channels[:, None, None] * math.prod(shape[2:]))

    plain = next(both_ways(draw, pool, shape))
    return Case("max_pool_with_argmax", plain.inputs, plain.args, torch=in_torch, note=plain.note)


def cases(draw: Draw) -> Iterator[Case]:
    for pool, shape in pools(draw):
        yield from both_ways(draw, pool, shape)
    shape = _batch(draw, 32, 37, 37)
    for channels_last in (False, True):
        yield _with_argmax(draw, Pool("max", window(3, 2, 1), channels_last), shape)
    if is_float(draw.dtype):
        for case in both_ways(draw, Pool("avg", window(3, 2, 1), False), shape):
            op = case.op.replace("avgpool", "pooling")
            yield dataclasses.replace(case, op=op, args=case.args | {"type": "avg"})
