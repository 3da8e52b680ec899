import urllib.parse

import numpy as np
import pytest

from tests.graph.building import document, node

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
