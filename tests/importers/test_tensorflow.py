import importlib.util
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.graph_pb2 import GraphDef

from ops_core import dtypes
from ops_core.errors import InvalidCallError, LimitError
from ops_core.graph import run
from ops_core.importers.tensorflow import import_tensorflow

GRAPH_DEF = {"content-type": "application/x-tensorflow-graphdef"}
KERAS_MODELS = ["dense", "convolutional", "attention", "mobilenet"]
OP_CASES = ["elementwise", "shapes", "reductions", "channels_last", "channels_first"]
OP_CASES += ["volumes_and_resizing"]


def node(name, op, *inputs, kind="node", **attributes):
    fields = [f'input: "{source}"' for source in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attributes.items()]
    return f'{kind} {{ name: "{name}" op: "{op}" {" ".join(fields)} }}'


def const(name, dtype, shape, values=""):
    extents = " ".join(f"dim {{ size: {extent} }}" for extent in shape)
    value = f"tensor {{ dtype: DT_{dtype} tensor_shape {{ {extents} }} {values} }}"
    return node(name, "Const", value=value)


def model(*parts):
    return text_format.Parse(" ".join(parts), GraphDef()).SerializeToString()


def function(name, returned, *body):
    signature = f'name: "{name}" input_arg {{ name: "a" }} output_arg {{ name: "b" }}'
    ret = f'ret {{ key: "b" value: "{returned}" }}'
    return f"library {{ function {{ signature {{ {signature} }} {' '.join(body)} {ret} }} }}"


X = node("x", "Placeholder", dtype="type: DT_DOUBLE")
CALL = {"f": 'func { name: "f" }'}


def test_nodes_come_in_any_order_and_unread_values_are_the_outputs(http):
    data = model(
        node("sum", "AddV2", "parts:0", "parts:2", "^wait"),
        node("wait", "NoOp", "^copy"),
        node("copy", "Identity", "axis"),
        node("parts", "Split", "axis", "x", num_split="i: 3"),
        const("axis", "INT32", [], "int_val: 0"),
        const("unused", "INT32", [], "int_val: 0"),
        X,
    )
    assert http.put("/graphs/frozen", content=data, headers=GRAPH_DEF).status_code == 200
    call = {"inputs": {"x": [1, 20, 300]}, "grad": {"of": "sum", "wrt": ["x"]}}
    reply = http.post("/graphs/frozen", json=call).json()
    assert {y["name"]: y["data"] for y in reply["outputs"]} == {"sum": [301], "parts:1": [20]}
    assert reply["grads"][0]["data"] == [1, 0, 1]
    http.delete("/graphs/frozen")


@pytest.mark.parametrize(
    ("dtype", "values", "name", "expected"),
    [
        ("FLOAT", "", "float32", [0, 0, 0]),
        ("DOUBLE", "double_val: [0.1, 2]", "float64", [0.1, 2, 2]),
        ("HALF", "half_val: 49152", "float16", [-2, -2, -2]),
        ("BFLOAT16", "half_val: 16320", "bfloat16", [1.5, 1.5, 1.5]),
        ("INT8", "int_val: [-128, 1, 127]", "int8", [-128, 1, 127]),
        ("UINT64", f"uint64_val: {2**64 - 1}", "uint64", [2**64 - 1] * 3),
        ("BOOL", "bool_val: [false, true]", "bool", [False, True, True]),
        ("BOOL", r'tensor_content: "\000\001\002"', "bool", [False, True, True]),
        ("INT16", r'tensor_content: "\001\000\000\001\377\377"', "int16", [1, 256, -1]),
    ],
)
def test_constants_are_read_in_every_form(dtype, values, name, expected):
    array = import_tensorflow(model(const("c", dtype, [3], values))).constants["c"]
    assert array.tobytes() == np.array(expected, dtypes.by_name(name)).tobytes()


@pytest.mark.parametrize("extents", [[2**40], [2**40, 2**40], [200, 200]])
def test_declared_shapes_cannot_pass_the_limits(make_http, extents):
    data = model(*(const(f"c{k}", "FLOAT", [n, 1], "float_val: 1") for k, n in enumerate(extents)))
    reply = make_http(max_output_bytes=1000).put("/graphs/big", content=data, headers=GRAPH_DEF)
    assert reply.status_code == 413
    assert "NDOPS_MAX_OUTPUT_BYTES" in reply.json()["detail"]


def test_all_that_is_unsupported_is_listed_at_once(http):
    data = model(
        X,
        node("a", "FFT", "x"),
        node("b", "MaxPool", "a", ksize="list { i: [1, 1, 1, 2] }"),
        node("c", "Relu", "b", novelty="b: true"),
        node("d", "Cast", "c", DstT="type: DT_COMPLEX64"),
        node("e", "Merge", "x", "f"),
        node("f", "NextIteration", "e"),
        node("g", "Neg", "x:1"),
        node("h", "Unpack", "x", num=f"i: {2**40}"),
        node("i", "Mul", "x"),
        const("j", "FLOAT", [1], "float_val: [1, 2]"),
        const("k", "INT32", []),
        node("l", "Mean", "k", "k"),
    )
    reply = http.put("/graphs/odd", content=data, headers=GRAPH_DEF)
    assert reply.status_code == 422
    causes = ["FFT", "ksize [1, 1, 1, 2]", "novelty", "DT_COMPLEX64", "Merge", "NextIteration"]
    causes += ["cycle", "x:1", "Unpack with num", "Mul with", "does not fit", "Mean with int32"]
    assert [cause for cause in causes if cause not in reply.json()["detail"]] == []


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([X, X], "two nodes"),
        ([node("y", "Neg", "nothing")], "no node gives"),
        ([X, node("y", "Neg", "x:-1")], "node:index"),
        ([const("c", "FLOAT", [-1])], "negative extent"),
        ([X, node("y", "PartitionedCall", "x", **CALL)], "fits no function"),
        ([X, node("y", "PartitionedCall", "x", **CALL), function("f", "lost")], "lost"),
    ],
)
def test_a_malformed_model_is_refused(parts, cause):
    with pytest.raises(InvalidCallError, match=cause):
        import_tensorflow(model(*parts))


@pytest.mark.parametrize("data", [b"", b"node { name: 'text' }"])
def test_other_bytes_are_no_model(http, data):
    assert http.put("/graphs/odd", content=data, headers=GRAPH_DEF).status_code == 400


def test_functions_are_inlined_but_not_for_ever():
    caller = [X, node("y", "PartitionedCall", "x", **CALL)]
    doubling = function("f", "sum:z:0", node("sum", "AddV2", "a", "a", kind="node_def"))
    outputs, _ = run(import_tensorflow(model(*caller, doubling)), {"x": [4]})
    assert outputs["y"].tolist() == [8]
    endless = function(
        "f", "y:output:0", node("y", "PartitionedCall", "a", kind="node_def", **CALL)
    )
    with pytest.raises(LimitError, match="nest"):
        import_tensorflow(model(*caller, endless))


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    if importlib.util.find_spec("tensorflow") is None:
        pytest.skip("The locks hold tensorflow-cpu only for x86-64 Linux.")
    directory = tmp_path_factory.mktemp("tensorflow")
    script = Path(__file__).with_name("tensorflow_cases.py")
    subprocess.run([sys.executable, "-P", script, directory, *KERAS_MODELS, *OP_CASES], check=True)
    return lambda name: pickle.loads((directory / name).read_bytes())


def assert_close(actual, expected, name):
    largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-5 * largest, err_msg=name, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*KERAS_MODELS, *OP_CASES])
def test_results_agree_with_tensorflow(oracle, name):
    case = oracle(name)
    graph = import_tensorflow(case["model"])
    outputs, _ = run(graph, case["inputs"], outputs=list(case["outputs"]))
    for output, expected in case["outputs"].items():
        assert_close(outputs[output], expected, output)
    if name in KERAS_MODELS:
        assert graph.outputs[0] == "Identity"
        first, second = outputs["Identity"][:2]
        assert np.abs(first - second).max() > 0.01 * np.abs(first).max(), "The inputs must matter."
    assert "tensorflow" not in sys.modules


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dense", "convolutional"])
def test_gradients_agree_with_tensorflow(oracle, name):
    case = oracle(name)
    grad = {"of": "Identity", "wrt": ["in0"], "output_grad": case["upstream"]}
    _, grads = run(import_tensorflow(case["model"]), case["inputs"], grad=grad)
    assert_close(grads["in0"], case["gradient"], name)
