import math
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import Shape, is_float

_Peer = Callable[..., Any]


def _by_name(name: str, of_abs: bool = False, **options: Any) -> _Peer:
    """For NumPy and JAX, and for PyTorch where it has the same name."""

    def peer(library: Any, x: Any, axes: Shape) -> Any:
        function = getattr(getattr(library, "numpy", library), name)
        return function(abs(x) if of_abs else x, axes, **options)

    return peer


def _norm(order: float) -> _Peer:
    return lambda torch, x, axes: torch.linalg.vector_norm(x, order, axes)


def _squares(_: Any, x: Any, axes: Shape) -> Any:
    return (x * x).sum(axes)


def _root_of_squares(library: Any, x: Any, axes: Shape) -> Any:
    return _squares(library, x, axes) ** 0.5


def _cosine(_: Any, x: Any, y: Any, axes: Shape) -> Any:
    return (x * y).sum(axes) / ((x * x).sum(axes) * (y * y).sum(axes)) ** 0.5


def _torch_moments(torch: Any, x: Any, axes: Shape) -> Any:
    return torch.var_mean(x, axes, correction=0)[::-1]


# Each op's form in PyTorch and in JAX (and NumPy, if that runs it), and its ONNX operator.
_UNARY: dict[str, tuple[_Peer | None, _Peer, str | None]] = {
    "reduce_sum": (_by_name("sum"), _by_name("sum"), "ReduceSum"),
    "reduce_mean": (_by_name("mean"), _by_name("mean"), "ReduceMean"),
    "reduce_prod": (None, _by_name("prod"), "ReduceProd"),
    "reduce_max": (_by_name("amax"), _by_name("max"), "ReduceMax"),
    "reduce_min": (_by_name("amin"), _by_name("min"), "ReduceMin"),
    "reduce_norm1": (_norm(1), _by_name("sum", True), "ReduceL1"),
    "reduce_norm2": (_norm(2), _root_of_squares, "ReduceL2"),
    "reduce_norm_max": (_norm(math.inf), _by_name("max", True), None),
    "reduce_sqnorm": (_squares, _squares, "ReduceSumSquare"),
    "reduce_variance": (_by_name("var", correction=0), _by_name("var"), None),
    "reduce_stdev": (_by_name("std", correction=0), _by_name("std"), None),
    "reduce_logsumexp": (
        _by_name("logsumexp"),
        lambda jax, x, axes: jax.nn.logsumexp(x, axes),
        "ReduceLogSumExp",
    ),
    "moments": (_torch_moments, lambda _, x, axes: (x.mean(axes), x.var(axes)), None),
    "var": (_by_name("var"), _by_name("var", ddof=1), None),
    "std": (_by_name("std"), _by_name("std", ddof=1), None),
    "asum": (_norm(1), _by_name("sum", True), "ReduceL1"),
    "amean": (_by_name("mean", True), _by_name("mean", True), None),
    "amax": (_norm(math.inf), _by_name("max", True), None),
    "amin": (_norm(-math.inf), _by_name("min", True), None),
    "all": (_by_name("all"), _by_name("all"), None),
    "any": (_by_name("any"), _by_name("any"), None),
    "countNonZero": (_by_name("count_nonzero"), _by_name("count_nonzero"), None),
    "countZero": (None, lambda _, x, axes: (x == 0).sum(axes), None),
}
_BINARY: dict[str, _Peer] = {
    "dot": lambda _, x, y, axes: (x * y).sum(axes),
    "manhattan": lambda _, x, y, axes: abs(x - y).sum(axes),
    "euclidean": lambda library, x, y, axes: _root_of_squares(library, x - y, axes),
    "cosinesimilarity": _cosine,
    "cosinedistance": lambda library, x, y, axes: 1 - _cosine(library, x, y, axes),
}
_WITH_BP = [name for name in _UNARY if name.startswith("reduce_") and name != "reduce_logsumexp"]


def _over(peer: _Peer | None, axes: Any) -> _Peer | None:
    return peer and (lambda library, *inputs: peer(library, *inputs, axes))


def _pulled_back(peer: _Peer, axes: Any) -> _Peer:
    def backward(jax: Any, *inputs: Any) -> Any:
        return jax.vjp(lambda *xs: peer(jax, *xs, axes), *inputs[:-1])[1](inputs[-1])

    return backward


def _layout(draw: Draw) -> tuple[Shape, Shape]:
    rank, axes = draw.choice((2, (1,)), (2, (0,)), (2, (0, 1)), (3, (1,)), (3, (2,)), (3, (0, 2)))
    if draw.random.random() < 0.25:
        short = draw.choice(2, 3, 5, 10, 20, 37)
        return (*draw.shape(rank - 1, draw.size // short), short), axes
    return draw.shape(rank), axes


def cases(draw: Draw) -> Iterator[Case]:
    for op, (torch, jax, onnx) in _UNARY.items():
        shape, axes = _layout(draw)
        x = draw.tensor(shape, *((0.999, 1.001) if op == "reduce_prod" else (-4, 4)))
        args, note = {"dimensions": axes}, f"over {axes}"
        yield Case(
            op,
            [x],
            args,
            torch=_over(torch, axes),
            jax=_over(jax, axes),
            numpy=None if op == "reduce_logsumexp" else _over(jax, axes),
            onnx=Onnx(onnx, axes, keepdims=0) if onnx else None,
            note=note,
        )
        if op in _WITH_BP and is_float(draw.dtype):
            grad = draw.tensor([extent for axis, extent in enumerate(shape) if axis not in axes])
            yield Case(f"{op}_bp", [x, grad], args, jax=_pulled_back(jax, axes), note=note)
    for op, peer in _BINARY.items():
        shape, axes = _layout(draw)
        inputs, args, note = (
            [draw.tensor(shape), draw.tensor(shape)],
            {"dimensions": axes},
            f"over {axes}",
        )
        yield Case(op, inputs, args, torch=_over(peer, axes), jax=_over(peer, axes), note=note)
        if op == "dot" and is_float(draw.dtype):
            grad = draw.tensor([extent for axis, extent in enumerate(shape) if axis not in axes])
            yield Case(
                "reduce_dot_bp", [*inputs, grad], args, jax=_pulled_back(peer, axes), note=note
            )
    for op in ("argmax", "argmin", "argamax", "argamin"):
        axis, of_abs = draw.choice(0, 1), len(op) == 7
        found = _over(_by_name(f"arg{op[-3:]}", of_abs), axis)
        yield Case(
            op,
            [draw.tensor(draw.shape(2))],
            {"dimensions": [axis]},
            torch=found,
            jax=found,
            numpy=found,
            onnx=None if of_abs else Onnx(f"Arg{op[-3:].title()}", axis=axis, keepdims=0),
            note=f"over {axis}",
        )
    for op, axis in (("cumsum", 0), ("cumsum", 1), ("cumprod", 0), ("cumprod", 1)):
        x = draw.tensor(draw.shape(2), 0.99, 1.01)
        running, args, note = _over(_by_name(op), axis), {"dimensions": (axis,)}, f"along {axis}"
        summed = Onnx("CumSum", axis) if op == "cumsum" else None
        yield Case(op, [x], args, torch=running, jax=running, numpy=running, onnx=summed, note=note)
        if is_float(draw.dtype):
            backward = _pulled_back(_by_name(op), axis)
            yield Case(f"{op}_bp", [x, draw.tensor(x.shape)], args, jax=backward, note=note)
