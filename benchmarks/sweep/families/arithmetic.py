import functools
import operator
from collections.abc import Iterator
from typing import Any

from benchmarks.sweep.cases import Case, Draw, Onnx
from benchmarks.sweep.families.activations import pulled_back
from benchmarks.sweep.families.mathematics import everywhere, named
from ops_core.dtypes import is_float

# Op: its name in NumPy, JAX and PyTorch, and its ONNX node.
BINARY = {
    "add": ("add", Onnx("Add")),
    "subtract": ("subtract", Onnx("Sub")),
    "multiply": ("multiply", Onnx("Mul")),
    "maximum": ("maximum", Onnx("Max")),
    "minimum": ("minimum", Onnx("Min")),
    "floordiv": ("floor_divide", None),
    "floormod": ("remainder", None),
    "fmod": ("fmod", Onnx("Mod", fmod=1)),
    "Pow": ("pow", Onnx("Pow")),
    "greater": ("greater", Onnx("Greater")),
    "greater_equal": ("greater_equal", Onnx("GreaterOrEqual")),
    "less": ("less", Onnx("Less")),
    "less_equal": ("less_equal", Onnx("LessOrEqual")),
    "equals": ("equal", Onnx("Equal")),
    "not_equals": ("not_equal", None),
}
ON_FLOATS = {"divide": ("divide", Onnx("Div")), "tf_atan2": ("atan2", None)}
ON_INTEGERS = {
    "bitwise_and": ("bitwise_and", Onnx("BitwiseAnd")),
    "bitwise_or": ("bitwise_or", Onnx("BitwiseOr")),
    "bitwise_xor": ("bitwise_xor", Onnx("BitwiseXor")),
    "shift_bits": ("bitwise_left_shift", None),
    "rshift_bits": ("bitwise_right_shift", None),
}
WITH_BACKWARD = ("add", "subtract", "multiply", "divide", "maximum", "minimum", "floormod", "Pow")


def binary_cases(draw: Draw) -> Iterator[Case]:
    floats = is_float(draw.dtype)
    for op, (name, onnx) in (BINARY | (ON_FLOATS if floats else ON_INTEGERS)).items():
        short = draw.choice(2, 3, 5, 10, 20, 37)
        rows, columns = shape = draw.choice(*[draw.shape(2)] * 3, (draw.size // short, short))
        other = draw.choice(shape, (columns,), (rows, 1))
        x, y = draw.tensor(shape, 0.5, 9), draw.tensor(other, 0.5, 4)
        peers = named(name) | ({"torch": named("eq")["torch"]} if op == "equals" else {})
        yield Case(op, [x, y], onnx=onnx, **peers)
        if floats and op in WITH_BACKWARD:
            inputs = [
                x,
                draw.tensor(draw.choice((columns,), (rows, 1)), 0.5, 4),
                draw.tensor(shape),
            ]
            yield Case(f"{op}_bp", inputs, jax=pulled_back(peers["jax"]))


def composed_cases(draw: Draw) -> Iterator[Case]:
    """Ops that the peers spell as a short formula."""
    shape = draw.shape(2)
    x, y, row, grad = (draw.tensor(s, 0.5, 9) for s in (shape, shape, shape[1:], shape))
    formulas = {"reversesubtract": lambda _, x, y: y - x}
    if is_float(draw.dtype):
        formulas["reversedivide"] = lambda _, x, y: y / x
        for op, formula in (formulas | {"squaredsubtract": lambda _, x, y: (x - y) ** 2}).items():
            yield Case(f"{op}_bp", [x, row, grad], jax=pulled_back(formula))
        formulas["truncatediv"] = lambda module, x, y: module.trunc(x / y)
        formulas["divide_no_nan"] = lambda module, x, y: module.where(y == 0, 0, x / y)
        yield Case("mergeavg_bp", [x, y, grad], jax=pulled_back(lambda _, x, y: (x + y) / 2))
        yield Case("step", [x], {"cutoff": 2}, jax=lambda _, x: (x > 2).astype(x.dtype))
    else:
        yield Case("toggle_bits", [x], onnx=Onnx("BitwiseNot"), **named("bitwise_not"))
    for op, formula in formulas.items():
        yield Case(op, [x, y], **everywhere(formula))


def bias_cases(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(4))
    for first in (False, True):
        bias = draw.tensor((x.shape[1 if first else 3],))
        args, note = {"channels_first": first}, "NCHW" if first else "NHWC"

        def add(_: Any, x: Any, bias: Any, first: bool = first) -> Any:
            return x + (bias[:, None, None] if first else bias)

        axes = (0, 2, 3) if first else (0, 1, 2)
        yield Case("biasadd", [x, bias], args, note=note, **everywhere(add))
        if is_float(draw.dtype):
            yield Case(
                "biasadd_bp",
                [x, bias, draw.tensor(x.shape)],
                args,
                torch=lambda torch, x, bias, grad, axes=axes: (grad.clone(), grad.sum(axes)),
                jax=pulled_back(add),
                note=note,
            )


def cases(draw: Draw) -> Iterator[Case]:
    yield from binary_cases(draw)
    yield from composed_cases(draw)
    yield from bias_cases(draw)
    shape = draw.shape(2)
    x, y, z = (draw.tensor(shape) for _ in range(3))
    yield Case("select", [z > 0, x, y], onnx=Onnx("Where"), **named("where"))
    yield Case("squaredsubtract", [x, y], **everywhere(lambda _, x, y: (x - y) ** 2))
    a, b = (draw.tensor((shape[0], shape[1] * draw.dtype.itemsize)) > 0 for _ in range(2))
    for name in ("and", "or", "xor"):
        yield Case(f"boolean_{name}", [a, b], onnx=Onnx(name.title()), **named(f"logical_{name}"))
    yield Case("boolean_not", [a], onnx=Onnx("Not"), **named("logical_not"))
    yield Case(
        "mergeadd",
        [x, y, z],
        onnx=Onnx("Sum"),
        **everywhere(lambda _, *inputs: functools.reduce(operator.add, inputs)),
    )
    greatest = everywhere(lambda module, *inputs: functools.reduce(module.maximum, inputs))
    yield Case("mergemax", [x, y, z], onnx=Onnx("Max"), **greatest)
    if is_float(draw.dtype):
        mean = everywhere(lambda _, x, y, z: (x + y + z) / 3)
        yield Case("mergeavg", [x, y, z], onnx=Onnx("Mean"), **mean)
        yield Case("mergemax_bp", [x, y, z, draw.tensor(shape)], jax=pulled_back(greatest["jax"]))
        for exponent in (2, 1.7):
            yield Case(
                "pow",
                [draw.tensor(shape, 0.1, 9)],
                {"exponent": exponent},
                onnx=Onnx("Pow", draw.dtype.type(exponent)),
                note=f"to {exponent}",
                **everywhere(lambda _, x, exponent=exponent: x**exponent),
            )
