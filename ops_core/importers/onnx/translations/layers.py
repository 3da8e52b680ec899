"""Products and normalisations."""

from ops_core.dtypes import FLOAT64, is_float, widened
from ops_core.importers.builder import Builder, Value
from ops_core.importers.onnx.node import Node, translates


@translates("Gemm")
def _gemm(b: Builder, node: Node) -> Value:
    alpha, beta = node.attribute("alpha"), node.attribute("beta")
    flips = {"transpose_x": node.attribute("transA"), "transpose_y": node.attribute("transB")}
    product = b("matmul", node[0], node[1], **flips)
    product = _scaled(product, alpha)
    return product if node[2] is None or beta == 0 else product + _scaled(node[2], beta)


def _scaled(x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    return x * factor if is_float(x.dtype) or factor.is_integer() else x.astype(FLOAT64) * factor


@translates("Einsum")
def _einsum(b: Builder, node: Node) -> Value:
    return b("einsum", *node.inputs, equation=node.attribute("equation"))


@translates("BatchNormalization")
def _batch_normalisation(b: Builder, node: Node) -> list[Value]:
    x, gamma, beta, *running = node.inputs
    node.choice("spatial", 1)
    momentum, statistics, outputs = node.attribute("momentum"), running, []
    if node.attribute("training_mode"):
        axes = [0, *range(2, len(node.shape(0)))]
        statistics = b.many("moments", x, outputs=2, dimensions=axes)
        pairs = zip(running, statistics, strict=True)
        outputs = [old * momentum + new * (1 - momentum) for old, new in pairs]
    args = {"dimensions": 1, "epsilon": node.attribute("epsilon")}
    return [b("batchnorm", x, *statistics, gamma, beta, **args), *outputs]


@translates("InstanceNormalization")
def _instance_normalisation(b: Builder, node: Node) -> Value:
    x, gamma, beta = node.inputs
    rows = b("reshape", x, shape=[0, 0, -1], zero_keeps_extent=True)
    args = {"dimensions": 2, "epsilon": node.attribute("epsilon"), "channels_first": True}
    return b("reshape", b("layer_norm", rows, gamma, beta, **args), b("shape_of", x))


@translates("LayerNormalization")
def _layer_normalisation(b: Builder, node: Node) -> list[Value]:
    node.ignore("stash_type")
    axis, epsilon = node.attribute("axis"), node.attribute("epsilon")
    axes = list(range(axis, 0) if axis < 0 else range(axis, len(node.shape(0))))
    if not axes:
        raise node.unsupported("an axis past the last")
    y = b("layer_norm", *node.inputs, dimensions=axes, epsilon=epsilon, channels_first=False)
    if not (node.wants(1) or node.wants(2)):
        return [y]
    wide = node[0].astype(widened(node[0].dtype))
    mean, variance = b.many("moments", wide, outputs=2, dimensions=axes, keep_dims=True)
    return [y, mean, b("rsqrt", variance + epsilon)]


@translates("LpNormalization")
def _lp_normalisation(b: Builder, node: Node) -> Value:
    norm = b(
        f"reduce_norm{node.choice('p', 2, 1)}",
        node[0],
        dimensions=node.attribute("axis"),
        keep_dims=True,
    )
    return b("divide_no_nan", node[0], norm)


@translates("LRN")
def _local_normalisation(b: Builder, node: Node) -> Value:
    size = node.attribute("size")
    args = {name: node.attribute(name) for name in ("bias", "beta")}
    return b("lrn", node[0], alpha=node.attribute("alpha") / size, window=size, dimension=1, **args)
