"""Changes to a model that keep its results and make it faster."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper


def with_normalisation_folded(graph: GraphProto) -> list[NodeProto]:
    """The nodes, with each batch normalisation moved into the convolution that feeds it.

    The weights are scaled by ordinary nodes, so a plan computes them once and gradients still
    reach the model's own initializers. The convolution's bare result loses its name.
    """
    names = {name for node in graph.node for name in (*node.input, *node.output)}
    names.update((x.name for x in graph.input), (x.name for x in graph.initializer))
    spare = (name for n in itertools.count() if (name := f"folded{n}") not in names)
    reads = Counter(
        [*(n for node in graph.node for n in node.input), *(y.name for y in graph.output)]
    )
    ranks = {
        tensor.name: len(tensor.dims)
        for tensor in graph.initializer
        if tensor.data_type == TensorProto.FLOAT
    }
    convolutions = {
        node.output[0]: node
        for node in graph.node
        if _is(node, "Conv", 2, 3) and reads[node.output[0]] == 1 and node.input[1] in ranks
    }
    pairs = {
        node.input[0]
        for node in graph.node
        if _is(node, "BatchNormalization", 5)
        and node.input[0] in convolutions
        and all(name in ranks for name in node.input[1:])
        and all(
            a.name in ("epsilon", "momentum") or a.i == (a.name == "spatial")
            for a in node.attribute
        )
    }
    nodes = []
    for node in graph.node:
        if node.op_type == "BatchNormalization" and pairs.intersection(node.input[:1]):
            convolution = convolutions[node.input[0]]
            nodes += _folded(convolution, node, ranks[convolution.input[1]], spare)
        elif node.op_type != "Conv" or not pairs.intersection(node.output):
            nodes.append(node)
    return nodes


def _folded(
    convolution: NodeProto, normalisation: NodeProto, rank: int, spare: Iterator[str]
) -> list[NodeProto]:
    nodes: list[NodeProto] = []

    def step(op_type: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(
            helper.make_node(op_type, inputs, [next(spare)], normalisation.name, **attributes)
        )
        return str(nodes[-1].output[0])

    x, weights, *own_bias = filter(None, convolution.input)
    _, gamma, beta, mean, variance = normalisation.input
    epsilon = next((a.f for a in normalisation.attribute if a.name == "epsilon"), 1e-5)
    padded = step(
        "Add",
        variance,
        step("Constant", value=numpy_helper.from_array(np.array(epsilon, np.float32))),
    )
    scale = step("Div", gamma, step("Sqrt", padded))
    by_filter = step("Constant", value=numpy_helper.from_array(np.array([-1] + [1] * (rank - 1))))
    centre = step("Sub", mean, *own_bias) if own_bias else mean
    scaled = step("Mul", weights, step("Reshape", scale, by_filter))
    bias = step("Sub", beta, step("Mul", centre, scale))
    merged = helper.make_node("Conv", [x, scaled, bias], normalisation.output, convolution.name)
    merged.attribute.extend(convolution.attribute)
    return [*nodes, merged]


def _is(node: NodeProto, op_type: str, *input_counts: int) -> bool:
    shape = (node.domain, node.op_type, len(node.output))
    return shape == ("", op_type, 1) and len(node.input) in input_counts and all(node.input[:2])
