"""Products, normalisations and reductions."""

from ops_core.dtypes import INT32, INT64, NAMES, widened
from ops_core.importers.builder import Builder, Value
from ops_core.importers.tensorflow.node import Node, translate_directly, translates

_REDUCTIONS = {
    "All": "all",
    "Any": "any",
    "Max": "reduce_max",
    "Mean": "reduce_mean",
    "Min": "reduce_min",
    "Prod": "reduce_prod",
    "Sum": "reduce_sum",
}

translate_directly({"L2Loss": "l2_loss", "Softmax": "softmax", "LogSoftmax": "log_softmax"})


@translates("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _product(b: Builder, node: Node, x: Value, y: Value) -> Value:
    flags = ("transpose_a", "transpose_b") if node.type == "MatMul" else ("adj_x", "adj_y")
    transpose_x, transpose_y = (node.attribute(flag, False) for flag in flags)
    x, y = (operand.astype(node.dtype("Tout", operand.dtype)) for operand in (x, y))
    return b("matmul", x, y, transpose_x=transpose_x, transpose_y=transpose_y)


@translates("Einsum")
def _einsum(b: Builder, node: Node, *operands: Value) -> Value:
    return b("einsum", *operands, equation=node.attribute("equation", ""))


@translates("BiasAdd")
def _bias(b: Builder, node: Node, x: Value, bias: Value) -> Value:
    channels_first = node.choice("data_format", "NHWC", "NCHW") == "NCHW"
    return b("biasadd", x, bias, channels_first=channels_first)


@translates("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def _batch_normalisation(
    b: Builder, node: Node, x: Value, gamma: Value, beta: Value, mean: Value, variance: Value
) -> Value:
    """Only the first output. Older layer normalisations freeze to the training form."""
    layout = node.choice("data_format", "NHWC", "NCHW", "NDHWC", "NCDHW")
    channels, epsilon = layout.index("C"), node.attribute("epsilon", 1e-4)
    node.ignore("exponential_avg_factor")
    wide = x.astype(widened(x.dtype))
    if node.attribute("is_training", True):
        others = [axis for axis in range(len(layout)) if axis != channels]
        mean, variance = b.many("moments", wide, outputs=2, dimensions=others)
    y = b("batchnorm", wide, mean, variance, gamma, beta, dimensions=[channels], epsilon=epsilon)
    return y.astype(x.dtype)


@translates("LRN")
def _local_normalisation(b: Builder, node: Node, x: Value) -> Value:
    defaults = {"bias": 1.0, "alpha": 1.0, "beta": 0.5}
    args = {name: node.attribute(name, default) for name, default in defaults.items()}
    return b("lrn", x, depth=node.attribute("depth_radius", 5), **args)


@translates(*_REDUCTIONS)
def _reduction(b: Builder, node: Node, x: Value, axes: Value) -> Value:
    keep_dims = node.attribute("keep_dims", False)
    return node.keeping_dtype(b(_REDUCTIONS[node.type], x, axes, keep_dims=keep_dims))


@translates("ArgMax", "ArgMin")
def _place_of_extreme(b: Builder, node: Node, x: Value, axis: Value) -> Value:
    return b(node.type.lower(), x, axis).astype(node.dtype("output_type", INT64))


@translates("Cumsum", "Cumprod")
def _scan(b: Builder, node: Node, x: Value, axis: Value) -> Value:
    flags = {name: node.attribute(name, False) for name in ("exclusive", "reverse")}
    return node.keeping_dtype(b(node.type.lower(), x, axis, **flags))


@translates("TopKV2")
def _top_k(b: Builder, node: Node, x: Value, k: Value) -> list[Value]:
    node.ignore("sorted")  # Without it any order is right.
    values, indices = b.many("top_k", x, k, outputs=2)
    return [values, indices.astype(node.dtype("index_type", INT32))]


@translates("OneHot")
def _one_hot(b: Builder, node: Node, indices: Value, depth: Value, on: Value, off: Value) -> Value:
    axis = node.attribute("axis", -1)
    return b("onehot", indices, depth, on, off, axis=axis, dtype=NAMES[on.dtype])
