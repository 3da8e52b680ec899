from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import is_float

Peer = Callable[..., Any]


def functional(name: str, **keywords: Any) -> Peer:
    return lambda torch, *inputs: getattr(torch.nn.functional, name)(*inputs, **keywords)


def nn(name: str, **keywords: Any) -> Peer:
    return lambda jax, x: getattr(jax.nn, name)(x, **keywords)


def pulled_back(forward: Peer) -> Peer:
    """JAX's gradient of `forward`, with the upstream gradient as the last input."""

    def backward(jax: Any, *inputs: Any) -> Any:
        return jax.vjp(lambda *operands: forward(jax, *operands), *inputs[:-1])[1](inputs[-1])

    return backward


def rational_tanh(_: Any, x: Any) -> Any:
    a = abs(x) * (2 / 3)
    return 1.7159 * (x / abs(x)) * (1 - 1 / (1 + a + a**2 + 1.41645 * a**4))


# Op: PyTorch, JAX, ONNX.
FORWARD: dict[str, tuple[Peer | None, Peer, Onnx | None]] = {
    "sigmoid": (lambda torch, x: x.sigmoid(), nn("sigmoid"), Onnx("Sigmoid")),
    "tanh": (lambda torch, x: x.tanh(), nn("tanh"), Onnx("Tanh")),
    "softplus": (functional("softplus"), nn("softplus"), Onnx("Softplus")),
    "softsign": (functional("softsign"), nn("soft_sign"), Onnx("Softsign")),
    "elu": (functional("elu"), nn("elu"), Onnx("Elu")),
    "selu": (functional("selu"), nn("selu"), Onnx("Selu")),
    "lrelu": (functional("leaky_relu"), nn("leaky_relu"), Onnx("LeakyRelu")),
    "hardtanh": (functional("hardtanh"), nn("hard_tanh"), None),
    "hardsigmoid": (None, lambda jax, x: (0.2 * x + 0.5).clip(0, 1), Onnx("HardSigmoid")),
    "cube": (lambda torch, x: x**3, lambda jax, x: x**3, None),
    "rectifiedtanh": (None, lambda jax, x: jax.nn.relu(jax.nn.tanh(x)), None),
    "rationaltanh": (None, rational_tanh, None),
    "logsigmoid": (functional("logsigmoid"), nn("log_sigmoid"), None),
    "swish": (functional("silu"), nn("silu"), None),
    "mish": (functional("mish"), nn("mish"), Onnx("Mish")),
    "gelu": (None, lambda jax, x: x * jax.nn.sigmoid(1.702 * x), None),
    "precise_gelu": (
        functional("gelu", approximate="tanh"),
        nn("gelu"),
        Onnx("Gelu", approximate="tanh"),
    ),
}
# The ops that have a `_bp`, with PyTorch's own backward kernel where it has one.
BACKWARD: dict[str, Peer | None] = {
    "sigmoid": lambda aten, x, g: aten.sigmoid_backward(g, x.sigmoid()),
    "tanh": lambda aten, x, g: aten.tanh_backward(g, x.tanh()),
    "softplus": lambda aten, x, g: aten.softplus_backward(g, x, 1, 20),
    "elu": lambda aten, x, g: aten.elu_backward(g, 1, 1, 1, False, x),
    "selu": lambda aten, x, g: aten.elu_backward(g, 1.67326324, 1.05070099, 1, False, x),
    "lrelu": lambda aten, x, g: aten.leaky_relu_backward(g, x, 0.01, False),
    "hardtanh": lambda aten, x, g: aten.hardtanh_backward(g, x, -1, 1),
} | dict.fromkeys(["softsign", "hardsigmoid", "cube", "rectifiedtanh", "rationaltanh"])


def on_aten(peer: Peer | None) -> Peer | None:
    return peer and (lambda torch, *inputs: peer(torch.ops.aten, *inputs))


def cases(draw: Draw) -> Iterator[Case]:
    if not is_float(draw.dtype):
        return
    x = draw.tensor(draw.shape(2))
    grad = draw.tensor(x.shape)
    for op, (torch, jax, onnx) in FORWARD.items():
        yield Case(op, [x], torch=torch, jax=jax, onnx=onnx)
        if op in BACKWARD:
            yield Case(f"{op}_bp", [x, grad], torch=on_aten(BACKWARD[op]), jax=pulled_back(jax))
    yield Case(
        "gelu",
        [x],
        {"form": "erf"},
        torch=functional("gelu"),
        jax=nn("gelu", approximate=False),
        onnx=Onnx("Gelu"),
        note="erf",
    )

    def crelu(jax: Any, x: Any) -> Any:
        return jax.nn.relu(jax.numpy.concatenate([x, -x], -1))

    half = x[: len(x) // 2]
    yield Case("crelu", [half], torch=lambda torch, x: torch.cat([x, -x], -1).relu_(), jax=crelu)
    upstream = draw.tensor((len(half), 2 * x.shape[1]))
    yield Case("crelu_bp", [half, upstream], jax=pulled_back(crelu))

    def prelu(jax: Any, x: Any, alpha: Any) -> Any:
        return jax.numpy.where(x < 0, alpha * x, x)

    x = draw.tensor(draw.shape(3))
    inputs, shared = [x, draw.tensor((x.shape[1], 1))], {"shared_axes": [2]}
    yield Case(
        "prelu",
        inputs,
        shared,
        torch=lambda torch, x, alpha: torch.prelu(x, alpha[:, 0]),
        jax=prelu,
        onnx=Onnx("PRelu"),
    )
    yield Case("prelu_bp", [*inputs, draw.tensor(x.shape)], shared, jax=pulled_back(prelu))
