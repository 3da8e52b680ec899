import gc
import weakref

import numpy as np
import pytest

from ops_core.control import Control
from ops_core.errors import CancelledError, InvalidCallError
from ops_core.graph import Graph, GraphCall, describe, run
from ops_core.trace.upgrades import wait_for_upgrade
from tests.graph.building import document, node


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("add", ["x", "z"], ["y"]), node("neg", ["y"], ["z"])], r"node [01] .*cycle"),
        ([node("neg", ["xx"], ["y"])], r"node 0 \('neg', giving 'y'\).*'xx'; the nearest are 'x'"),
        ([node("negg", ["x"], ["y"])], r"node 0 .*no op named 'negg'"),
        ([node("bitwise_and", ["x", "x"], ["y"])], r"node 0 .*float32, but must be one of"),
        ([node("neg", ["x"], ["y"]), node("abs", ["x"], ["y"])], r"node 1 .*already has a value"),
        ([node("neg", ["x"], ["y", "z"])], r"node 0 .*has 1 outputs, but 2"),
        ([node("relu", ["x"], ["y"], cutof=1)], r"node 0 .*no argument 'cutof'"),
        ([node("add", ["x", [1, 2]], ["y"])], r"node 0 .*\[3\] and \[2\] do not broadcast"),
        ([{"op": "neg", "inputs": ["x"]}], r"Node 0 is faulty at \['outputs'\]"),
        ([node("neg", ["x"], ["z"])], "no value named 'y'"),
    ],
)
def test_a_faulty_graph_is_refused_naming_the_node(nodes, cause):
    with pytest.raises(InvalidCallError, match=cause):
        describe(Graph(document(nodes, ["y"], x=("float32", [3]))))


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("gather", ["p", [2]], ["y"], axis=0)], "index 2"),
        ([node("matrix_inverse", ["p"], ["y"])], "singular"),
        ([node("floordiv", ["n", "n"], ["y"])], "is 0"),
        ([node("floordiv", ["n", "n"], ["q"]), node("reshape", ["p", "q"], ["y"])], "is 0"),
    ],
)
def test_a_refusal_of_values_names_the_node_once(nodes, cause):
    nodes = [node("neg", ["x"], ["p"]), *nodes]
    graph = Graph(document(nodes, ["y"], x="float64", n="int64"))
    for _ in ("traced", "cached"):
        with pytest.raises(InvalidCallError, match=f"^In node 1 .*{cause}") as refusal:
            run(graph, {"x": np.ones((2, 2)), "n": [0, 1]})
        assert refusal.value.detail.count("node") == 1
        assert refusal.value.errors[0][0] == ("nodes", 1)


def test_the_plans_of_all_graphs_share_one_bound(monkeypatch):
    monkeypatch.setattr("ops_core.trace.plan_cache._SHARED_CAPACITY", 2**20)
    calls = [
        GraphCall(graph, {"v0": np.zeros(size)})
        for graph in [chain(1) for _ in range(8)]
        for size in range(1, 21)
    ]
    for call in calls:
        call.run()
    assert 8 <= sum(call.ready_plan() is not None for call in calls) <= 32


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"x": [[1, 2]]}, "input 'y' is missing"),
        ({"x": [[1, 2]], "y": [1, 2]}, r"'y' has shape \[2\], but .* \['n'\], here \[1\]"),
        ({"x": [1, 2], "y": [1]}, r"'x' has shape \[2\]"),
        ({"x": np.ones((1, 2)), "y": [1]}, "is float64, but the graph declares float32"),
        ({"z": 1}, "no input 'z'"),
    ],
)
def test_inputs_must_be_as_declared(inputs, cause):
    declared = {"x": ("float32", ["n", 2]), "y": ("float32", ["n"])}
    with pytest.raises(InvalidCallError, match=cause):
        run(Graph(document([node("add", ["x", "y"], ["z"])], ["z"], **declared)), inputs)


def test_a_bare_constant_takes_a_dtype_at_each_use():
    nodes = [node("multiply", ["x", "two"], ["y"]), node("add", ["n", "two"], ["m"])]
    graph = Graph(document(nodes, ["y", "m"], {"two": 2}, x="float16", n="int8"))
    outputs, _ = run(graph, {"x": 1.5, "n": [1]})
    np.testing.assert_array_equal(outputs["y"], np.float16(3), strict=True)
    np.testing.assert_array_equal(outputs["m"], np.int8([3]), strict=True)


def test_shapes_may_depend_on_values():
    nodes = [
        node("unique", ["x"], ["u"]),
        node("shape_of", ["u"], ["n"]),
        node("neg", ["u"], ["y"]),
    ]
    graph = Graph(document(nodes, ["y", "n"], x=("int32", [4])))
    assert describe(graph)["outputs"][0]["shape"] is None
    for x, expected in (([1, 1, 2, 2], [-1, -2]), ([5, 6, 7, 7], [-5, -6, -7])) * 2:
        outputs, _ = run(graph, {"x": x})
        assert (outputs["y"].tolist(), outputs["n"].tolist()) == (expected, [len(expected)])


def test_equal_nodes_are_shared_but_keep_their_own_gradients():
    nodes = [
        node("exp", ["x"], ["p"]),
        node("exp", ["x"], ["q"]),
        node("subtract", ["p", "q"], ["y"]),
    ]
    graph = Graph(document(nodes, ["y"], x="float64"))
    _, grads = run(graph, {"x": 0}, grad={"of": "y", "wrt": ["p", "q", "x"]})
    assert list(grads.values()) == [1, -1, 0]


def test_a_second_derivative_that_is_not_offered_is_refused():
    nodes = [
        node("pnormpool2d", ["x"], ["y"], kernel=2, p=2),
        {"grad": {"of": "y", "wrt": ["x"]}, "outputs": ["slope"]},
    ]
    graph = Graph(document(nodes, [], x="float64"))
    with pytest.raises(InvalidCallError, match="no derivative"):
        run(graph, {"x": np.ones((1, 1, 2, 2))}, grad={"of": "slope", "wrt": ["x"]})


def test_a_chain_becomes_one_step_with_constants_folded_and_dead_nodes_dropped():
    nodes = [
        node("exp", ["c"], ["k"]),
        node("multiply", ["x", "k"], ["p"]),
        node("tanh", ["p"], ["t"]),
        node("log", ["t"], ["unused"]),
        node("reduce_sum", ["t"], ["y"]),
    ]
    graph = Graph(document(nodes, ["y"], {"c": np.zeros(40)}, x="float64"))
    for _ in ("unfused", "fused"):
        wait_for_upgrade()
        call = GraphCall(graph, {"x": np.ones((3, 40))})
        assert call.run() == [pytest.approx(120 * np.tanh(1))]
    assert len(call.last_plan.steps) == 1


def chain(length):
    nodes = [node("add", [f"v{k}", "one"], [f"v{k + 1}"]) for k in range(length)]
    return Graph(document(nodes, [f"v{length}"], {"one": 1}, v0="float64"))


def test_ten_thousand_nodes_run_and_differentiate():
    outputs, grads = run(chain(10_000), {"v0": [0, 1]}, grad={"of": "v10000", "wrt": ["v0"]})
    assert (outputs["v10000"].tolist(), grads["v0"].tolist()) == ([10_000, 10_001], [1, 1])


def test_a_first_call_lets_go_of_its_inputs_at_once():
    graph = chain(3)
    x = np.zeros(2000, graph.dtypes["v0"])
    held = weakref.ref(x)
    gc.disable()
    try:
        run(graph, {"v0": x})
        del x
        assert held() is None
    finally:
        gc.enable()


def test_a_cancelled_graph_stops():
    control = Control()
    control.cancel()
    with pytest.raises(CancelledError):
        GraphCall(chain(3), {"v0": 0}).run(control)


def test_a_graph_survives_its_own_document():
    nodes = [{"op": "Relu6", "inputs": ["x"], "outputs": ["y"], "tArgs": [1]}]
    again = Graph(Graph(document(nodes, ["y"], x="float32")).document())
    assert run(again, {"x": [0, 9]})[0]["y"].tolist() == [1, 6]


def test_a_refusal_in_the_backward_pass_names_the_forward_node():
    nodes = [{"op": "gather", "name": "pick", "inputs": ["x", "at"], "outputs": ["y"]}]
    graph = Graph(document(nodes, [], x="float32", at="int64"))
    with pytest.raises(InvalidCallError, match="pick"):
        run(graph, {"x": [1, 2], "at": [5]}, grad={"of": "y", "wrt": ["x"]})
