from collections.abc import Iterator

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import is_float


def cases(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(2), -4, 8)
    grad = draw.tensor(x.shape)
    zero, six = draw.dtype.type(0), draw.dtype.type(6)
    yield Case(
        "relu",
        [x],
        torch=lambda torch, x: torch.relu(x),
        jax=lambda jax, x: jax.nn.relu(x),
        numpy=lambda np, x: np.maximum(x, 0),
        onnx=Onnx("Relu"),
    )
    yield Case(
        "relu6",
        [x],
        torch=lambda torch, x: torch.clamp(x, 0, 6),
        jax=lambda jax, x: jax.numpy.clip(x, 0, 6),
        onnx=Onnx("Clip", zero, six),
    )
    yield Case(
        "thresholdedrelu",
        [x],
        {"cutoff": 1},
        torch=lambda torch, x: torch.threshold(x, 1, 0),
        jax=lambda jax, x: jax.numpy.where(x > 1, x, 0),
        onnx=Onnx("ThresholdedRelu", alpha=1.0),
    )
    if not is_float(draw.dtype):
        return
    for op in ("relu_bp", "thresholdedrelu_bp"):
        yield Case(
            op,
            [x, grad],
            torch=lambda torch, x, grad: torch.ops.aten.threshold_backward(grad, x, 0),
            jax=lambda jax, x, grad: jax.numpy.where(x > 0, grad, 0),
        )
    yield Case(
        "relu6_bp",
        [x, grad],
        torch=lambda torch, x, grad: torch.ops.aten.hardtanh_backward(grad, x, 0, 6),
        jax=lambda jax, x, grad: jax.numpy.where((x > 0) & (x < 6), grad, 0),
    )
