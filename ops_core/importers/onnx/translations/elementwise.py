"""Ops on single values."""

import functools
import math

import numpy as np

from ops_core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float
from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates
from ops_core.importers.onnx.tensors import dtype_of

_SAME_NAME = (
    *("Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh"),
    *("Erf", "Exp", "Expm1", "Floor", "Greater", "Identity", "IsNaN", "Less", "Log", "Log1p"),
    *("Mish", "Neg", "Relu", "Sigmoid", "Sign", "Sin", "Sinh", "Softplus", "Softsign", "Sqrt"),
    *("Tan", "Tanh"),
)
_DIRECT = {name: name.lower() for name in _SAME_NAME} | {
    "And": "boolean_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "toggle_bits",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Det": "matrix_determinant",
    "Equal": "equals",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "MatMul": "matmul",
    "Mul": "multiply",
    "Not": "boolean_not",
    "Or": "boolean_or",
    "Reciprocal": "Reciprocal",
    "Round": "rint",
    "Sub": "subtract",
    "Xor": "boolean_xor",
}
# The op, and our argument for each attribute.
_WITH_ATTRIBUTES = {
    "Elu": ("elu", {"alpha": "alpha"}),
    "HardSigmoid": ("hard_sigmoid", {"alpha": "alpha", "beta": "beta"}),
    "LeakyRelu": ("leakyrelu", {"alpha": "alpha"}),
    "Selu": ("selu", {"alpha": "alpha", "gamma": "gamma"}),
    "ThresholdedRelu": ("thresholdedrelu", {"alpha": "cutoff"}),
}
_FOLDED = {"Max": "maximum", "Min": "minimum", "Sum": "add", "Mean": "add"}
_CONSTANT_DTYPES = {"float": FLOAT32, "floats": FLOAT32, "int": INT64, "ints": INT64}
# Rounding modes of the 8-bit floats, which no dtype of ours has.
_FLOAT8_ATTRIBUTES = ("saturate", "round_mode")


@translates(*_DIRECT)
def _direct(b: Builder, node: Node) -> Value:
    return b(_DIRECT[node.type], *node.inputs)


@translates(*_WITH_ATTRIBUTES)
def _with_attributes(b: Builder, node: Node) -> Value:
    op, names = _WITH_ATTRIBUTES[node.type]
    return b(op, node[0], **{ours: node.attribute(theirs) for theirs, ours in names.items()})


@translates(*_FOLDED)
def _folded(b: Builder, node: Node) -> Value:
    result: Value = functools.reduce(functools.partial(b, _FOLDED[node.type]), node.inputs)
    return result / len(node.inputs) if node.type == "Mean" else result


@translates("Constant")
def _constant(b: Builder, node: Node) -> Value:
    for suffix, dtype in _CONSTANT_DTYPES.items():
        if (value := node.attribute(f"value_{suffix}")) is not None:
            return b.constant(np.array(value, dtype))
    if (value := node.attribute("value")) is None:
        raise node.unsupported("strings or a sparse value")
    return b.constant(value)


@translates("Cast", "CastLike")
def _cast(b: Builder, node: Node) -> Value:
    node.ignore(*_FLOAT8_ATTRIBUTES)
    x: Value = node[0]
    return x.astype(dtype_of(node.attribute("to")) if node.type == "Cast" else node[1].dtype)


@translates("BitCast")
def _bitcast(b: Builder, node: Node) -> Value:
    return b("bitcast", node[0], dtype=dtype_of(node.attribute("to")).name)


@translates("Div")
def _divide(b: Builder, node: Node) -> Value:
    return b("divide" if is_float(node[0].dtype) else "truncatediv", *node.inputs)


@translates("Mod")
def _modulo(b: Builder, node: Node) -> Value:
    return b("fmod" if node.attribute("fmod") else "floormod", *node.inputs)


@translates("Pow")
def _power(b: Builder, node: Node) -> Value:
    base, exponent = node.inputs
    if exponent.array is not None and exponent.array.ndim == 0 and is_float(base.dtype):
        value = float(exponent.array)
        return b("square", base) if value == 2 else b("pow", base, exponent=value)
    if not is_float(base.dtype):
        base = base.astype(FLOAT64) if is_float(exponent.dtype) else base
        exponent = exponent.astype(base.dtype)
    return b("Pow", base, exponent)


@translates("BitShift")
def _shift(b: Builder, node: Node) -> Value:
    is_left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return b("shift_bits" if is_left else "rshift_bits", *node.inputs)


@translates("Where")
def _where(b: Builder, node: Node) -> Value:
    return b("select", *node.inputs, broadcast=True)


@translates("PRelu")
def _prelu(b: Builder, node: Node) -> Value:
    x, slope = node.inputs
    return b("select", x < 0, x * slope, x, broadcast=True)


@translates("Gelu")
def _gelu(b: Builder, node: Node) -> Value:
    is_exact = node.choice("approximate", "none", "tanh") == "none"
    return b("gelu", node[0], form="erf" if is_exact else "tanh")


@translates("Clip")
def _clip(b: Builder, node: Node) -> Value:
    x: Value = node[0]
    given = [node.input_or_attribute(1, "min"), node.input_or_attribute(2, "max")]
    arrays = [bound.array if isinstance(bound, Value) else bound for bound in given]
    known = [array.item() for array in arrays if array is not None]
    if is_float(x.dtype) and len(known) == 2:
        low, high = known
        if (low, high) == (0, 6):
            return b("relu6", x)
        if low <= high:
            return b("clipbyvalue", x, clip_value_min=low, clip_value_max=high)
    for op, bound in zip(("maximum", "minimum"), given, strict=True):
        x = x if bound is None else b(op, x, bound)
    return x


@translates("IsInf")
def _is_infinite(b: Builder, node: Node) -> Value:
    positive, negative = node.attribute("detect_positive"), node.attribute("detect_negative")
    if positive and negative:
        return b("isinf", node[0])
    return b("equals", node[0], math.inf if positive else -math.inf if negative else math.nan)


@translates("Dropout")
def _dropout(b: Builder, node: Node) -> list[Value | None]:
    node.ignore("seed", "ratio")
    if node.constant(2) or (node.version < 7 and not node.attribute("is_test")):
        raise node.unsupported("training_mode, which is random")
    return [node[0], b("ones_as", node[0], dtype=BOOL.name) if node.wants(1) else None]
