import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx


@dataclass
class Layer:
    """The peers' forms of one layer. PyTorch's tensors are views, so no layout is copied for it."""

    op: str
    rank: int
    inputs: int
    outputs: int
    kernel: int
    stride: int = 1
    last: bool = False

    @property
    def transposed(self) -> bool:
        return self.op.startswith("deconv")

    @property
    def groups(self) -> int:
        return self.inputs if self.op == "depthwise_conv2d" else 1

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2

    @property
    def data_format(self) -> str:
        spatial = "DHW"[-self.rank :]
        return f"N{spatial}C" if self.last else f"NC{spatial}"

    def args(self) -> dict[str, Any]:
        window = {"stride": self.stride, "padding": self.padding}
        formats = {"data_format": self.data_format, "weights_format": self.weights_format}
        return formats if self.op == "pointwise_conv2d" else window | formats

    @property
    def weights_format(self) -> str:
        return "OYXI" if self.last and self.groups == 1 else "OIYX"

    def weights_shape(self) -> tuple[int, ...]:
        taps = (self.kernel,) * self.rank
        if self.groups > 1:
            return (1, self.inputs, *taps)
        outer, inner = (self.outputs, self.inputs)[:: -1 if self.transposed else 1]
        return (outer, *taps, inner) if self.last else (outer, inner, *taps)

    def _torch_operands(self, x: Any, w: Any) -> tuple[Any, Any]:
        x = x.movedim(-1, 1) if self.last else x
        if self.groups > 1:
            return x, w.transpose(0, 1)
        return x, w.movedim(-1, 1) if self.last else w

    def _torch_settings(self) -> tuple[Any, ...]:
        window = ([value] * self.rank for value in (self.stride, self.padding, 1))
        return (*window, self.transposed, [0] * self.rank, self.groups)

    def _from_torch(self, y: Any) -> Any:
        return (y.movedim(1, -1) if self.last else y).contiguous()

    def torch(self, torch: Any, x: Any, w: Any, b: Any) -> Any:
        y = torch.convolution(*self._torch_operands(x, w), b, *self._torch_settings())
        return self._from_torch(y)

    def torch_bp(self, torch: Any, x: Any, w: Any, b: Any, grad: Any) -> Any:
        grad = grad.movedim(-1, 1) if self.last else grad
        x_grad, w_grad, b_grad = torch.ops.aten.convolution_backward(
            grad, *self._torch_operands(x, w), b.shape, *self._torch_settings(), [True] * 3
        )
        w_grad = w_grad.contiguous() if self.groups > 1 else self._from_torch(w_grad)
        return self._from_torch(x_grad), w_grad, b_grad

    def torch_input_gradient(self, torch: Any, x: Any, w: Any, grad: Any) -> Any:
        grad = grad.movedim(-1, 1) if self.last else grad
        x_grad, _, _ = torch.ops.aten.convolution_backward(
            grad, *self._torch_operands(x, w), None, *self._torch_settings(), [True, False, False]
        )
        return self._from_torch(x_grad)

    def jax(self, jax: Any, x: Any, w: Any, b: Any) -> Any:
        spatial = "DHW"[-self.rank :]
        order = self.weights_format.replace("YX", spatial)
        numbers = (self.data_format, order, self.data_format)
        strides = [self.stride] * self.rank
        if self.transposed:
            margins = [(self.kernel - 1 - self.padding,) * 2] * self.rank
            y = jax.lax.conv_transpose(x, w, strides, margins, None, numbers, True)
        else:
            w = w.swapaxes(0, 1) if self.groups > 1 else w
            margins = [(self.padding,) * 2] * self.rank
            y = jax.lax.conv_general_dilated(
                x, w, strides, margins, None, None, numbers, self.groups
            )
        return y + (b if self.last else b.reshape(-1, *[1] * self.rank))

    def jax_bp(self, jax: Any, x: Any, w: Any, b: Any, grad: Any) -> Any:
        return jax.vjp(lambda *given: self.jax(jax, *given), x, w, b)[1](grad)

    def onnx(self) -> Onnx | None:
        if self.last or self.groups > 1:
            return None
        window = {"strides": [self.stride] * self.rank, "pads": [self.padding] * 2 * self.rank}
        return Onnx("ConvTranspose" if self.transposed else "Conv", **window)  # type: ignore[arg-type]

    def shapes(self, draw: Draw) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of the input and the result, the larger of which holds about `draw.size` elements."""
        growth = self.stride ** (self.rank if self.transposed else -self.rank)
        pixels = max(1, round(draw.size / max(self.inputs, self.outputs * growth)))
        batch = max(1, round(pixels / draw.choice(1000, 3000, 10000)))
        extents = [max(2, extent) for extent in draw.shape(self.rank, pixels // batch)]
        reach = self.kernel - 2 * self.padding
        results = [
            (n - 1) * self.stride + reach if self.transposed else (n - reach) // self.stride + 1
            for n in extents
        ]
        if self.last:
            return (batch, *extents, self.inputs), (batch, *results, self.outputs)
        return (batch, self.inputs, *extents), (batch, self.outputs, *results)


def _layers(draw: Draw, last: bool) -> Iterator[Layer]:
    def channels() -> int:
        return int(draw.choice(16, 24, 32, 48, 64, 100, 128))

    yield Layer("conv1d", 1, channels(), channels(), draw.choice(3, 5), 1, last)
    yield Layer("conv2d", 2, channels(), channels(), 3, 1, last)
    yield Layer("conv2d", 2, channels(), channels(), draw.choice(3, 5), 2, last)
    yield Layer("conv2d", 2, 3, channels(), draw.choice(3, 5, 7), draw.choice(1, 2), last)
    yield Layer("conv3dnew", 3, draw.choice(4, 16), draw.choice(8, 32), 3, 1, last)
    yield Layer("pointwise_conv2d", 2, channels(), channels(), 1, 1, last)
    yield Layer("deconv2d", 2, channels(), channels(), draw.choice(2, 3, 4), 2, last)
    yield Layer("deconv3d", 3, draw.choice(16, 32), draw.choice(8, 16), draw.choice(2, 3), 2, last)
    for stride in (1, 2):
        width = channels()
        yield Layer("depthwise_conv2d", 2, width, width, draw.choice(3, 3, 5), stride, last)


def _layer_cases(draw: Draw, layer: Layer) -> Iterator[Case]:
    x_shape, y_shape = layer.shapes(draw)
    shapes = x_shape, layer.weights_shape(), (layer.outputs,), y_shape
    *inputs, grad = (draw.tensor(shape, -1, 1) for shape in shapes)
    args, note = layer.args(), f"{layer.data_format} stride {layer.stride}"
    yield Case(layer.op, inputs, args, layer.torch, layer.jax, onnx=layer.onnx(), note=note)
    if layer.op != "pointwise_conv2d":
        yield Case(f"{layer.op}_bp", [*inputs, grad], args, layer.torch_bp, layer.jax_bp, note=note)


def _input_gradient_cases(draw: Draw, last: bool) -> Iterator[Case]:
    for op, stride in (("conv2d_input_bp", 1), ("deconv2d_tf", 2)):
        inputs, outputs = draw.choice(3, 24, 64), draw.choice(16, 48, 100)
        layer = Layer("conv2d", 2, inputs, outputs, draw.choice(3, 5), stride, last)
        x_shape, y_shape = layer.shapes(draw)
        x = np.zeros(x_shape, draw.dtype)

        def in_torch(
            torch: Any, _: Any, w: Any, grad: Any, layer: Layer = layer, x: Any = x
        ) -> Any:
            return layer.torch_input_gradient(torch, torch.from_numpy(x), w, grad)

        def in_jax(jax: Any, _: Any, w: Any, grad: Any, layer: Layer = layer, x: Any = x) -> Any:
            bias = jax.numpy.zeros(1, x.dtype)
            return jax.vjp(lambda x: layer.jax(jax, x, w, bias), x)[1](grad)

        operands = [draw.tensor(shape, -1, 1) for shape in (layer.weights_shape(), y_shape)]
        note = f"{layer.data_format} stride {stride}"
        yield Case(op, [np.array(x_shape), *operands], layer.args(), in_torch, in_jax, note=note)


def _separable_cases(draw: Draw, last: bool) -> Iterator[Case]:
    depth = Layer("depthwise_conv2d", 2, 32, 32, 3, 1, last)
    point = Layer("conv2d", 2, 32, 64, 1, 1, last)
    x_shape, y_shape = point.shapes(draw)
    shapes = x_shape, (1, 32, 3, 3), (64, 32, 1, 1), (64,), y_shape
    x, *weights, grad = (draw.tensor(shape, -1, 1) for shape in shapes)

    def in_torch(torch: Any, x: Any, depth_weights: Any, w: Any, b: Any) -> Any:
        filtered = depth.torch(torch, x, depth_weights, None)
        return point.torch(torch, filtered, w.reshape(point.weights_shape()), b)

    def torch_gradient(torch: Any, x: Any, grad: Any, *weights: Any) -> Any:
        leaves = [each.detach().requires_grad_() for each in (x, *weights)]
        return torch.autograd.grad(in_torch(torch, *leaves), leaves, grad)

    args, note = depth.args(), depth.data_format
    yield Case("sconv2d", [x, *weights], args, in_torch, note=note)
    yield Case("sconv2d_bp", [x, grad, *weights], args, torch_gradient, note=note)


def _column_cases(draw: Draw) -> Iterator[Case]:
    stride = draw.choice(1, 2)
    size = draw.shape(2, max(9, min(4000, draw.size // 72)))
    windows = [-(-extent // stride) for extent in size]
    channels = max(1, draw.size // (18 * math.prod(windows)))
    x, columns = draw.tensor((2, channels, *size)), draw.tensor((2, channels, 3, 3, *windows))
    args = {"stride": stride, "padding": 1}

    def unfold(torch: Any, x: Any) -> Any:
        return torch.nn.functional.unfold(x, 3, **args)

    def fold(torch: Any, *inputs: Any) -> Any:
        return torch.nn.functional.fold(inputs[-1].reshape(2, channels * 9, -1), size, 3, **args)

    yield Case("im2col", [x], args | {"kernel": 3}, unfold)
    yield Case("im2col_bp", [x, columns], args | {"kernel": 3}, fold)
    yield Case("col2im", [columns], args | {"size": size}, fold)


def cases(draw: Draw) -> Iterator[Case]:
    if np.issubdtype(draw.dtype, np.integer):
        return
    for last in (False, True):
        for layer in _layers(draw, last):
            yield from _layer_cases(draw, layer)
        yield from _separable_cases(draw, last)
        yield from _input_gradient_cases(draw, last)
    yield from _column_cases(draw)
