"""Arithmetic, comparisons and activations."""

from ops_core.dtypes import is_float
from ops_core.importers.builder import Builder, Value
from ops_core.importers.tensorflow.node import Node, translate_directly, translates

_NAMESAKES = (
    *("Abs", "Acos", "Acosh", "Add", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh"),
    *("Elu", "Erf", "Erfc", "Exp", "Expm1", "Floor", "FloorMod", "Log", "Log1p"),
    *("Maximum", "Minimum", "Neg", "Relu", "Relu6", "Rint", "Rsqrt", "Selu", "Sigmoid", "Sign"),
    *("Sin", "Sinh", "Softplus", "Softsign", "Sqrt", "Square", "Tan", "Tanh", "TruncateDiv"),
)
translate_directly({name: name.lower() for name in _NAMESAKES})
translate_directly(
    {
        "AddN": "mergeadd",
        "AddV2": "add",
        "Atan2": "tf_atan2",
        "BitwiseAnd": "bitwise_and",
        "BitwiseOr": "bitwise_or",
        "BitwiseXor": "bitwise_xor",
        "Div": "divide",
        "DivNoNan": "divide_no_nan",
        "Inv": "Reciprocal",
        "Invert": "toggle_bits",
        "LogicalAnd": "boolean_and",
        "LogicalNot": "boolean_not",
        "LogicalOr": "boolean_or",
        "Mod": "fmod",
        "Mul": "multiply",
        "Pow": "Pow",
        "RealDiv": "divide",
        "Reciprocal": "Reciprocal",
        "SquaredDifference": "squaredsubtract",
        "StopGradient": "stop_gradient",
        "Sub": "subtract",
        "TruncateMod": "fmod",
    }
)
translate_directly(
    {
        "Greater": "greater",
        "GreaterEqual": "greater_equal",
        "IsFinite": "isfinite",
        "IsInf": "isinf",
        "IsNan": "isnan",
        "Less": "less",
        "LessEqual": "less_equal",
    },
    keeps_dtype=False,
)


@translates("Equal", "NotEqual")
def _equality(b: Builder, node: Node, x: Value, y: Value) -> Value:
    # Where this is off, shapes that clash give one bool in TensorFlow, and a refusal here.
    node.ignore("incompatible_shape_error")
    return b("equals" if node.type == "Equal" else "not_equals", x, y)


@translates("FloorDiv")
def _floor_division(b: Builder, node: Node, x: Value, y: Value) -> Value:
    """TensorFlow floors the rounded quotient: 1 // 0.1 is 10, not Python's 9."""
    return b("floor", x / y) if is_float(x.dtype) else x // y


@translates("Round")
def _round(b: Builder, node: Node, x: Value) -> Value:
    return b("rint", x) if is_float(x.dtype) else x


@translates("Cast")
def _cast(b: Builder, node: Node, x: Value) -> Value:
    node.choice("Truncate", False)
    return x.astype(node.dtype("DstT", x.dtype))


@translates("Select", "SelectV2")
def _select(b: Builder, node: Node, condition: Value, x: Value, y: Value) -> Value:
    return b("select", condition, x, y, broadcast=node.type == "SelectV2")


@translates("ClipByValue")
def _clip(b: Builder, node: Node, x: Value, lowest: Value, highest: Value) -> Value:
    return b("maximum", b("minimum", x, highest), lowest)


@translates("LeakyRelu")
def _leaky_relu(b: Builder, node: Node, x: Value) -> Value:
    return b("leakyrelu", x, alpha=node.attribute("alpha", 0.2))


@translates("ReluGrad", "Relu6Grad")
def _rectifier_gradient(b: Builder, node: Node, grad: Value, x: Value) -> Value:
    return node.keeping_dtype(b("relu_bp" if node.type == "ReluGrad" else "relu6_bp", x, grad))
