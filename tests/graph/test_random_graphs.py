"""Random graphs against the same ops one at a time, and against PyTorch."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ops_core
from ops_core.graph import Graph, run
from ops_core.trace.upgrades import wait_for_upgrade
from tests.checks import assert_close, seeded
from tests.graph.building import document, node

SHAPES = {"a": (5, 5), "b": (5, 5), "row": (5,), "column": (5, 1), "scalar": ()}
# The op, its arguments, and PyTorch's form.
UNARY = [
    ("tanh", {}, torch.tanh),
    ("sigmoid", {}, torch.sigmoid),
    ("sin", {}, torch.sin),
    ("neg", {}, torch.neg),
    ("identity", {}, torch.clone),
    ("relu6", {"cutoff": -0.3}, lambda x: x.clamp(-0.3, 6)),
    ("reduce_mean", {}, torch.mean),
]
ON_MATRICES = [
    ("transpose", {}, torch.t),
    ("softmax", {}, lambda x: x.softmax(-1)),
    ("reduce_sum", {"dimensions": [0]}, lambda x: x.sum(0)),
    ("reduce_sum", {"dimensions": [-1], "keep_dims": True}, lambda x: x.sum(-1, keepdim=True)),
    ("reverse", {"axes": [1]}, lambda x: x.flip(1)),
]
BINARY = [("add", {}, torch.add), ("subtract", {}, torch.sub), ("multiply", {}, torch.mul)]
MATMUL = ("matmul", {}, torch.matmul)


@st.composite
def graphs(draw, smooth=False):
    """Nodes, and every value in PyTorch."""
    random = np.random.default_rng(draw(st.integers(0, 99)))
    values = {
        name: torch.tensor(random.normal(size=shape), requires_grad=True)
        for name, shape in SHAPES.items()
    }
    nodes = []
    for number in range(draw(st.integers(3, 9))):
        first = draw(st.sampled_from([*list(values)[:-4:-1], "a"]))
        second = draw(st.sampled_from(list(values)))
        choices = [
            *((kind, [first]) for kind in UNARY),
            *[(kind, [first, second]) for kind in BINARY] * 2,
        ]
        if values[first].shape == (5, 5):
            choices += [
                (kind, [first]) for kind in ON_MATRICES if not (smooth and kind[0] == "softmax")
            ]
            choices += [(MATMUL, [first, second])] * (
                values[second].ndim == 2 and len(values[second]) == 5
            )
        (op, args, function), inputs = draw(st.sampled_from(choices))
        values[f"v{number}"] = function(*map(values.get, inputs))
        nodes.append(node(op, inputs, [f"v{number}"], **args))
    return nodes, values, random


def feed(values, dtype=np.float64):
    return {name: values[name].detach().numpy().astype(dtype) for name in SHAPES}


def torch_gradients(output, values, upstream, **options):
    sources = [values[name] for name in SHAPES]
    if not output.requires_grad:
        return [torch.zeros_like(source) for source in sources]
    return torch.autograd.grad(output, sources, upstream, materialize_grads=True, **options)


@settings(seeded, max_examples=15)
@given(graphs(), st.sampled_from(["float32", "float16"]))
def test_fused_and_unfused_give_the_values_of_single_ops(drawn, dtype):
    nodes, values, _ = drawn
    inputs, wanted = feed(values, dtype), [f"v{len(nodes) - 1}", "v1"]
    expected = dict(inputs)
    for step in nodes:
        operands = [expected[name] for name in step["inputs"]]
        (expected[step["outputs"][0]],) = ops_core.execute(step["op"], operands, args=step["args"])
    graph = Graph(document(nodes[::-1], wanted, **dict.fromkeys(SHAPES, dtype)))
    for _ in ("unfused", "fused"):
        wait_for_upgrade()
        outputs, _ = run(graph, inputs)
        for name in wanted:
            assert outputs[name].dtype == dtype
            assert_close(outputs[name], expected[name], slack=0.05)


@settings(seeded, max_examples=15)
@given(graphs())
def test_gradients_are_those_of_pytorch(drawn):
    nodes, values, random = drawn
    last = f"v{len(nodes) - 1}"
    upstream = random.normal(size=values[last].shape)
    expected = torch_gradients(values[last], values, torch.tensor(upstream))
    graph = Graph(document(nodes, [last], **dict.fromkeys(SHAPES, "float64")))
    wish = {"of": last, "wrt": list(SHAPES), "output_grad": np.asarray(upstream)}
    for _ in ("unfused", "fused"):
        wait_for_upgrade()
        _, grads = run(graph, feed(values), grad=wish)
        for name, wanted in zip(SHAPES, expected, strict=True):
            np.testing.assert_allclose(grads[name], wanted.numpy(), 1e-9, 1e-11, strict=True)


@settings(seeded, max_examples=12)
@given(graphs(smooth=True))
def test_second_derivatives_are_those_of_pytorch(drawn):
    nodes, values, _ = drawn
    last = f"v{len(nodes) - 1}"
    slope, *_ = torch_gradients(values[last].sum(), values, None, create_graph=True)
    expected = torch_gradients((slope * slope).sum(), values, None)
    nodes += [
        {"grad": {"of": last, "wrt": ["a"]}, "outputs": ["slope"]},
        node("multiply", ["slope", "slope"], ["penalty"]),
    ]
    graph = Graph(document(nodes, [], **dict.fromkeys(SHAPES, "float64")))
    _, grads = run(graph, feed(values), grad={"of": "penalty", "wrt": list(SHAPES)})
    for name, wanted in zip(SHAPES, expected, strict=True):
        np.testing.assert_allclose(grads[name], wanted.detach().numpy(), 1e-9, 1e-11, strict=True)
