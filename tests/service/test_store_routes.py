import gc
import threading
import urllib.parse
import weakref

import numpy as np
import pytest

from ops_core.graph import GraphCall
from service.store import shelves, tensor_files
from tests.graph.building import document, node
from tests.service.graph_fuzzing import BIG_ENDIAN, send
from tests.service.waiting import wait_for

WEIGHTS = {"dtype": "float32", "shape": [2, 2], "data": [1, -2, 3, 4]}
LAYER = document(
    [node("matmul", ["x", "w"], ["h"]), node("relu6", ["h"], ["a"])],
    ["a"],
    {"w": WEIGHTS},
    x=("float32", [None, 2]),
)


@pytest.fixture
def http(make_http):
    return make_http()


def data(reply, field="outputs"):
    assert reply.status_code == 200, reply.text
    return [tensor["data"] for tensor in reply.json()[field]]


def test_a_tensor_is_stored_listed_used_and_deleted(http):
    assert http.put("/tensors/w", json=WEIGHTS).json()["ref"] == "w"
    assert http.get("/tensors/w").json() == {"name": "w", **WEIGHTS}
    listed = http.get("/tensors").json()["tensors"]
    assert listed == [{"name": "w", "dtype": "float32", "shape": [2, 2]}]
    assert data(http.post("/ops/relu", json={"inputs": [{"ref": "w"}]})) == [[1, 0, 3, 4]]
    assert http.get("/tensors/w").json()["data"] == WEIGHTS["data"]
    assert http.delete("/tensors/w").status_code == 204
    assert http.delete("/tensors/w").status_code == 404
    assert http.post("/ops/relu", json={"inputs": [{"ref": "w"}]}).status_code == 404


def test_an_output_can_replace_its_own_input(http):
    http.put("/tensors/w", json=WEIGHTS)
    body = {"inputs": [{"ref": "w"}], "store": {"output": "w"}}
    (output,) = http.post("/ops/relu", json=body).json()["outputs"]
    assert output == {"name": "output", "ref": "w", "dtype": "float32", "shape": [2, 2]}
    assert data(http.post("/ops/relu6", json={"inputs": [output]})) == [[1, 0, 3, 4]]


@pytest.mark.parametrize("name", ["../../up", "layer 1/w", "W", "é中", "a%2Fb", "__metadata__"])
def test_names_are_data(http, tmp_path, name):
    path = "/tensors/" + urllib.parse.quote(name, safe="")
    http.post("/ops/relu", json={"inputs": [3], "store": {"output": name}})
    assert [entry["name"] for entry in http.get("/tensors").json()["tensors"]] == [name]
    assert [file.parent.name for file in tmp_path.rglob("*.safetensors")] == ["tensors"]
    if "%" not in name:  # the test client unquotes twice
        assert http.get(path).json()["data"] == [3]


@pytest.mark.parametrize(
    ("store", "cause"),
    [({"outptu": "y"}, "nearest are 'output'"), ({"output": ""}, "printable"), (["y"], "must map")],
)
def test_a_bad_destination_stores_nothing(http, store, cause):
    reply = http.post("/ops/relu", json={"inputs": [3], "store": store})
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)
    assert http.get("/tensors").json() == {"tensors": []}


def test_a_graph_is_stored_described_run_and_deleted(http):
    descriptor = http.put("/graphs/layer", json=LAYER).json()
    assert descriptor["outputs"] == [{"name": "a", "dtype": "float32", "shape": [None, 2]}]
    assert http.get("/graphs/layer/descriptor").json() == descriptor
    assert http.get("/graphs").json() == {"graphs": [{"name": "layer"}]}
    body = {
        "inputs": {"x": [[1, 1]]},
        "outputs": ["a", "h"],
        "grad": {"of": "a", "wrt": ["w", "x"]},
    }
    for reply in (
        http.post("/graphs/layer", json=body),
        http.post("/run", json=body | {"graph": LAYER}),
    ):
        assert data(reply) == [[4, 2], [4, 2]]
        assert data(reply, "grads") == [[1, 1, 1, 1], [-1, 7]]
        assert [grad["name"] for grad in reply.json()["grads"]] == ["w", "x"]
    assert "'layer'" in http.post("/graphs/layr", json=body).json()["detail"]
    assert http.delete("/graphs/layer").status_code == 204
    assert http.post("/graphs/layer", json=body).status_code == 404


def test_replicas_see_each_others_changes_at_once(make_http):
    first, second = make_http(), make_http()
    for scale in range(1, 4):
        large = {"dtype": "float64", "shape": [40_000], "data": [scale] * 40_000}
        first.put("/tensors/large", json=large)
        first.put("/graphs/g", json=document([], ["c"], {"c": scale}))
        assert np.unique(second.get("/tensors/large").json()["data"]) == [scale]
        assert data(second.post("/graphs/g", json={})) == [[scale]]


def test_the_quota_refuses_and_evicts_nothing(make_http):
    http = make_http(max_store_bytes=3000)
    assert http.put("/tensors/a", json=[1] * 200).status_code == 200
    reply = http.put("/tensors/b", json=[2] * 200)
    assert (reply.status_code, "NDOPS_MAX_STORE_BYTES" in reply.text) == (507, True)
    assert http.put("/tensors/a", json=[3] * 200).status_code == 200
    assert http.get("/tensors/a").json()["data"] == [3] * 200
    http.delete("/tensors/a")
    assert http.put("/tensors/b", json=[2] * 200).status_code == 200


def test_limits_hold_for_the_whole_graph(make_http):
    chain = [node("relu", [f"v{k}"], [f"v{k + 1}"]) for k in range(50)]
    graph = document(chain, [f"v{k}" for k in range(50)], v0="float64")
    reply = make_http(max_output_bytes=1000).post(
        "/run", json={"graph": graph, "inputs": {"v0": [1] * 9}}
    )
    assert (reply.status_code, "NDOPS_MAX_OUTPUT_BYTES" in reply.text) == (413, True)


def test_a_big_endian_tensor_is_stored_by_value(http):
    tensor = BIG_ENDIAN | {b"data": np.array([1, 2], ">f8").tobytes()}
    assert send(http, "PUT", "/tensors/t", tensor).status_code == 200
    assert http.get("/tensors/t").json()["data"] == [1, 2]


@pytest.mark.parametrize("name", ["w%0A", "w%0Ax", "caf%E9"])
def test_a_name_is_never_read_as_another(http, name):
    http.put("/tensors/w", json=WEIGHTS)
    assert http.put(f"/tensors/{name}", json=[0]).status_code == 422
    assert http.delete(f"/tensors/{name}").status_code == 422
    assert http.get("/tensors/w").json()["data"] == WEIGHTS["data"]


def test_null_fields_are_absent(http):
    http.put("/tensors/w", json=WEIGHTS | {"ref": None, "order": None})
    stored = {"ref": "w", "dtype": None, "shape": None, "data": None, "order": None}
    body = {"inputs": [stored], "output_grads": None, "store": {"output": None}}
    assert data(http.post("/ops/relu", json=body)) == [[1, 0, 3, 4]]
    graph = document([], ["c"], {"c": 1, "absent": None})
    assert data(http.post("/run", json={"graph": graph})) == [[1]]


def test_a_call_sees_one_value_of_a_tensor_that_is_being_replaced(http, monkeypatch):
    versions = iter([np.ones(1), np.zeros(1)])
    monkeypatch.setattr(
        http.app.service.store.tensors, "get", lambda name, may_wait: next(versions)
    )
    assert data(http.post("/ops/subtract", json={"inputs": [{"ref": "w"}] * 2})) == [[0]]


def test_a_graph_may_have_more_constants_than_a_call_has_inputs(make_http):
    graph = document([], ["c2"], {f"c{k}": k for k in range(3)})
    assert data(make_http(max_inputs=2).post("/run", json={"graph": graph})) == [[2]]


def test_an_unused_constant_must_be_a_tensor_too(http):
    reply = send(http, "PUT", "/graphs/g", document([], [], {"c": [b"x"]}))
    assert (reply.status_code, b"binary data" in reply.content) == (422, True)


def test_a_file_that_is_not_ours_is_left_out_of_the_listing(http, tmp_path):
    http.put("/tensors/w", json=WEIGHTS)
    foreign = b"".join(tensor_files.encoded(tensor_files.Contents({"x": np.ones(1)}, {})))
    for shelf in ("tensors", "graphs"):
        (tmp_path / "data" / shelf / "model.safetensors").write_bytes(foreign)
    assert [entry["name"] for entry in http.get("/tensors").json()["tensors"]] == ["w"]
    assert http.get("/graphs").json() == {"graphs": []}


def test_a_graph_whose_text_is_damaged_is_a_conflict(http, tmp_path):
    http.put("/graphs/layer", json=LAYER)
    (file,) = tmp_path.rglob("*.safetensors")
    file.write_bytes(file.read_bytes().replace(b'"inputs"', bytes(8)))
    assert http.get("/graphs/layer/descriptor").status_code == 409
    assert http.post("/graphs/layer", json={}).status_code == 409


@pytest.mark.parametrize("is_local", [True, False])
def test_the_event_loop_reads_no_stored_file(http, monkeypatch, is_local):
    http.put("/tensors/w", json=WEIGHTS)
    http.put("/graphs/layer", json=LAYER)
    threads, open_file = [], shelves.OpenFile

    def noting_open(path):
        threads.append(threading.current_thread().name)
        return open_file(path)

    monkeypatch.setattr(shelves, "OpenFile", noting_open)
    monkeypatch.setattr(http.app.service.store.tensors._directory, "is_local", is_local)
    for _ in range(2):
        assert data(http.post("/graphs/layer", json={"inputs": {"x": {"ref": "w"}}})) == [
            [0, 0, 6, 6]
        ]
    assert [name.startswith("ndops") for name in threads] == [True] * (2 if is_local else 4)


@pytest.mark.parametrize("padding", range(1, 5))
def test_a_misaligned_tensor_survives_a_second_reading(http, padding):
    http.put("/tensors/one", json={"dtype": "float32", "data": 1})
    x = np.arange(10_000, dtype=np.float32)
    tensor = {"name": "n" * padding, "dtype": "float32", "shape": x.shape, "data": x.tobytes()}
    reply = send(http, "POST", "/ops/add", {"inputs": [tensor, {"ref": "one"}]})
    assert (x + 1).tobytes() in reply.content


def test_a_long_graph_never_runs_on_the_event_loop(http, monkeypatch):
    nodes = [node("identity", ["x"], [f"y{k}"]) for k in range(300)]
    http.put("/graphs/g", json=document(nodes, [f"y{k}" for k in range(300)], x="float64"))
    threads, run = [], GraphCall.run

    def noting_run(*arguments):
        threads.append(threading.current_thread().name)
        return run(*arguments)

    monkeypatch.setattr(GraphCall, "run", noting_run)
    for _ in range(3):
        assert data(http.post("/graphs/g", json={"inputs": {"x": [1]}})) == [[1]] * 300
    assert [name.startswith("ndops") for name in threads] == [True] * 3


@pytest.mark.parametrize(("op", "status"), [("tanh", 422), ("reduce_prod", 413)])
def test_derivatives_that_multiply_without_end_are_refused(make_http, op, status):
    slopes = [{"grad": {"of": f"d{k}", "wrt": ["x"]}, "outputs": [f"d{k + 1}"]} for k in range(60)]
    graph = document([node(op, ["x"], ["d0"]), *slopes], ["d60"], x=("float64", [3]))
    reply = make_http(max_bytes_in_flight="8MB").put("/graphs/g", json=graph)
    assert reply.status_code == status, reply.text


def test_a_variadic_input_is_a_list_under_its_name(http):
    http.put("/tensors/w", json=WEIGHTS)
    body = {"inputs": {"x": [WEIGHTS, {"ref": "w"}]}}
    assert data(http.post("/ops/mergeadd", json=body)) == [[2, -4, 6, 8]]
    spec = {"dtype": "float32", "shape": [5]}
    for given in (spec, [spec, spec]):
        reply = http.post("/ops/mergeadd/shapes", json={"inputs": {"x": given}})
        assert reply.json()["outputs"] == [{"name": "output", **spec}]


def test_an_idle_server_lets_go_of_a_deleted_graphs_file(http, monkeypatch, request):
    mappings, mapped = weakref.WeakSet(), tensor_files.mapped

    def watched(descriptor):
        mappings.add(mapping := mapped(descriptor))
        return mapping

    monkeypatch.setattr(tensor_files, "mapped", watched)
    monkeypatch.setattr(shelves, "_SECONDS_BETWEEN_SWEEPS", 0.01)
    gc.disable()
    request.addfinalizer(gc.enable)
    http.put("/graphs/layer", json=LAYER)
    assert data(http.post("/graphs/layer", json={"inputs": {"x": [[1, 1]]}})) == [[4, 2]]
    assert len(mappings) == 1
    http.delete("/graphs/layer")
    wait_for(lambda: not mappings)
