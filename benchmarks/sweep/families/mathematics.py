from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import is_float

SPREAD, POSITIVE, WITHIN_ONE = (-4, 4), (0.01, 50), (-0.99, 0.99)
# Op: its name in NumPy, JAX and PyTorch, its name in ONNX, and the range of its input.
EXACT = {
    "abs": ("abs", "Abs", SPREAD),
    "neg": ("negative", "Neg", SPREAD),
    "sign": ("sign", "Sign", SPREAD),
    "square": ("square", None, SPREAD),
}
ON_FLOATS = {
    "Reciprocal": ("reciprocal", "Reciprocal", POSITIVE),
    "sqrt": ("sqrt", "Sqrt", POSITIVE),
    "floor": ("floor", "Floor", SPREAD),
    "ceil": ("ceil", "Ceil", SPREAD),
    "rint": ("round", "Round", SPREAD),
    "isfinite": ("isfinite", None, SPREAD),
    "isinf": ("isinf", "IsInf", SPREAD),
    "isnan": ("isnan", "IsNaN", SPREAD),
    "exp": ("exp", "Exp", SPREAD),
    "expm1": ("expm1", None, SPREAD),
    "log": ("log", "Log", POSITIVE),
    "log1p": ("log1p", None, POSITIVE),
    "sin": ("sin", "Sin", SPREAD),
    "cos": ("cos", "Cos", SPREAD),
    "tan": ("tan", "Tan", SPREAD),
    "asin": ("asin", "Asin", WITHIN_ONE),
    "acos": ("acos", "Acos", WITHIN_ONE),
    "atan": ("atan", "Atan", SPREAD),
    "sinh": ("sinh", "Sinh", SPREAD),
    "cosh": ("cosh", "Cosh", SPREAD),
    "asinh": ("asinh", "Asinh", SPREAD),
    "acosh": ("acosh", "Acosh", (1, 50)),
    "atanh": ("atanh", "Atanh", WITHIN_ONE),
}


def everywhere(function: Callable[..., Any]) -> dict[str, Any]:
    """The peers for a function of a NumPy-like module and the inputs."""
    return {
        "torch": function,
        "numpy": function,
        "jax": lambda jax, *inputs: function(jax.numpy, *inputs),
    }


def named(name: str) -> dict[str, Any]:
    return everywhere(lambda module, *inputs: getattr(module, name)(*inputs))


def cases(draw: Draw) -> Iterator[Case]:
    shape = draw.shape(2)
    for op, (name, onnx, span) in (EXACT | ON_FLOATS if is_float(draw.dtype) else EXACT).items():
        yield Case(
            op, [draw.tensor(shape, *span)], onnx=Onnx(onnx) if onnx else None, **named(name)
        )
    x = draw.tensor(shape)
    yield Case(
        "clipbyvalue",
        [x],
        {"clip_value_min": -1, "clip_value_max": 2},
        onnx=Onnx("Clip", draw.dtype.type(-1), draw.dtype.type(2)),
        **everywhere(lambda module, x: module.clip(x, -1, 2)),
    )
    for target, code in (("float16", 10), ("float64", 11), ("int32", 6), ("int8", 3)):
        if target != draw.dtype.name:
            yield Case(
                "cast",
                [x],
                {"dtype": target},
                torch=lambda torch, x, target=target: x.to(getattr(torch, target)),
                jax=lambda jax, x, target=target: x.astype(target),
                numpy=lambda np, x, target=target: x.astype(target),
                onnx=Onnx("Cast", to=code),
                note=f"to {target}",
            )
    if is_float(draw.dtype):
        for op, onnx in (("rsqrt", None), ("erf", Onnx("Erf")), ("erfc", None)):
            yield Case(
                op,
                [draw.tensor(shape, *(POSITIVE if op == "rsqrt" else SPREAD))],
                torch=lambda torch, x, op=op: getattr(torch, op)(x),
                jax=lambda jax, x, op=op: getattr(jax.lax, op)(x),
                onnx=onnx,
            )
