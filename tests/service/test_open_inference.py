import gzip
import json
import os
import subprocess
import time
import tomllib
import zlib
from pathlib import Path

import numpy as np
import pytest

from ops_core import catalogue
from ops_core.declare.descriptor import describe
from service.inference.messages import DATATYPES
from service.store.shelves import Shelf

ROOT = Path(__file__).parents[2]
CLIENTS_PYTHON = ROOT / ".venv/clients/bin/python"
LENGTH = "inference-header-content-length"
X = {"name": "x", "datatype": "FP64", "shape": [3], "data": [-1, 3, 9]}
BINARY_X = {
    "name": "x",
    "datatype": "FP64",
    "shape": [1],
    "parameters": {"binary_data_size": 8},
}
RELU6 = "/v2/models/relu6/infer"
SHIFT = {
    "inputs": {"x": {"dtype": "float64", "shape": [None]}},
    "nodes": [
        {"op": "add", "inputs": ["x", 1], "outputs": ["middle"]},
        {"op": "add", "inputs": ["middle", 1], "outputs": ["y"]},
    ],
    "outputs": ["y"],
}


def post_framed(http, path, header, binary=b"", **headers):
    text = json.dumps(header).encode()
    return http.post(path, content=text + binary, headers={LENGTH: str(len(text)), **headers})


def refusal(response):
    assert response.headers["content-type"] == "application/json"
    assert list(response.json()) == ["error"]
    return response.status_code, response.json()["error"]


@pytest.mark.parametrize("model", ["relu6", "relu6/versions/1"])
def test_an_op_is_a_model(http, model):
    assert http.get(f"/v2/models/{model}/ready").json() == {"name": "relu6", "ready": True}
    assert http.get(f"/v2/models/{model}").json()["inputs"] == [
        {"name": "x", "datatype": "FP32", "shape": [-1]}
    ]
    assert http.post(f"/v2/models/{model}/infer", json={"id": "7", "inputs": [X]}).json() == {
        "model_name": "relu6",
        "model_version": "1",
        "id": "7",
        "outputs": [{"name": "output", "datatype": "FP64", "shape": [3], "data": [0, 3, 6]}],
    }


def test_the_body_outlasts_a_slow_read_of_the_model(make_http, monkeypatch):
    http, load = make_http(body_timeout=1), Shelf._load

    def load_slowly(*arguments):
        time.sleep(0.1)
        return load(*arguments)

    monkeypatch.setattr(Shelf, "_load", load_slowly)
    http.put("/graphs/shift", json=SHIFT)
    response = http.post("/v2/models/shift/infer", json={"inputs": [X]})
    assert response.status_code == 200
    assert response.json()["outputs"][0]["data"] == [1, 5, 11]


def test_a_stored_graph_wins_over_an_op_until_it_is_deleted(make_http):
    http = make_http()
    http.put("/graphs/relu6", json=SHIFT)
    assert http.get("/v2/models/relu6").json()["outputs"] == [
        {"name": "y", "datatype": "FP64", "shape": [-1]}
    ]
    assert http.post(RELU6, json={"inputs": [X]}).json()["outputs"][0]["data"] == [1, 5, 11]
    call = {"inputs": [X], "outputs": [{"name": "middle"}]}
    assert http.post(RELU6, json=call).json()["outputs"][0]["data"] == [0, 4, 10]
    assert refusal(http.post(RELU6, json={"inputs": [X], "parameters": {"cutoff": 4}}))[0] == 422
    http.delete("/graphs/relu6")
    assert http.post(RELU6, json={"inputs": [X]}).json()["outputs"][0]["data"] == [0, 3, 6]


@pytest.mark.parametrize(
    "parameters",
    [{"dimensions": text} for text in ("[0, 2]", "0,2", [0, 2])] + [{"iArgs": "0, 2"}],
)
def test_lists_travel_as_strings(http, parameters):
    x = X | {"shape": [2, 2, 2], "data": list(range(8))}
    call = {"inputs": [x], "parameters": parameters | {"priority": 1}}
    reply = http.post("/v2/models/reduce_sum/infer", json=call).json()
    assert reply["outputs"][0]["data"] == [10, 18]


def test_a_variadic_input_is_joined_by_number(http):
    stem = http.get("/v2/models/concat").json()["inputs"][0]["name"].removesuffix("_0")
    parts = [X | {"name": f"{stem}_{k}", "shape": [1], "data": [k]} for k in (2, 0, 1)]
    axis = {"iArgs": 0}
    reply = http.post("/v2/models/concat/infer", json={"inputs": parts, "parameters": axis})
    assert reply.json()["outputs"][0]["data"] == [0, 1, 2]
    gap = http.post("/v2/models/concat/infer", json={"inputs": parts[:2], "parameters": axis})
    assert f"{stem}_2" in refusal(gap)[1]


@pytest.mark.slow
def test_every_op_has_metadata(http):
    for op in catalogue.all_ops():
        metadata = http.get(f"/v2/models/{op.name}").json()
        assert len(metadata["inputs"]) == len(describe(op)["inputs"])
        assert {tensor["datatype"] for tensor in metadata["outputs"]} <= set(DATATYPES.values())


@pytest.mark.parametrize("size", [0, 5, 50_001])
@pytest.mark.parametrize("padding", ["", "."])
def test_binary_tensors_may_lie_at_any_offset(http, size, padding):
    names = [tensor["name"] for tensor in http.get("/v2/models/add").json()["inputs"]]
    arrays = [np.arange(size).astype(np.int8), np.arange(size, dtype=np.float64)]
    inputs = [
        {
            "name": name,
            "datatype": kind,
            "shape": [size],
            "parameters": {"binary_data_size": x.nbytes},
        }
        for name, kind, x in zip(names, ["INT8", "FP64"], arrays, strict=True)
    ]
    header = {"id": padding, "inputs": inputs, "parameters": {"binary_data_output": True}}
    reply = post_framed(http, "/v2/models/add/infer", header, b"".join(map(bytes, arrays)))
    total = np.frombuffer(reply.content[int(reply.headers[LENGTH]) :])
    np.testing.assert_array_equal(total, arrays[0] + arrays[1])


def test_bare_non_finite_numbers_are_read_and_strings_are_left_alone(http):
    call = {"id": 'NaN \\" ,Infinity', "inputs": [X | {"data": [np.nan, np.inf, -np.inf]}]}
    reply = http.post(RELU6, content=json.dumps(call)).json()
    assert (reply["id"], reply["outputs"][0]["data"]) == (call["id"], ["NaN", 6, 0])


@pytest.mark.parametrize(
    ("header", "binary", "cause"),
    [
        ([], b"", "must be a map"),
        ({}, b"", "is missing"),
        ({"inputs": [X], "id": 7}, b"", "id must be a string"),
        ({"inputs": [X, X]}, b"", "twice"),
        ({"inputs": [X | {"name": None}]}, b"", "no name"),
        ({"inputs": [X | {"name": "other"}]}, b"", "other"),
        ({"inputs": [X | {"datatype": "BYTES"}]}, b"", "FP32"),
        ({"inputs": [X | {"shape": [4]}]}, b"", "takes 4 values"),
        ({"inputs": [X | {"data": None}]}, b"", "neither"),
        ({"inputs": [BINARY_X]}, bytes(7), "7 bytes are left"),
        ({"inputs": [BINARY_X]}, bytes(9), "1 bytes more"),
        ({"inputs": [BINARY_X | {"shape": [2]}]}, bytes(8), "takes 16 bytes"),
        ({"inputs": [BINARY_X | {"data": [1]}]}, bytes(8), "both"),
        ({"inputs": [BINARY_X | {"parameters": {"binary_data_size": -8}}]}, bytes(16), "-8"),
        ({"inputs": [X | {"parameters": {"shared_memory_region": "r"}}]}, b"", "shared_memory"),
        ({"inputs": [X], "outputs": [{"name": "y"}]}, b"", "no output 'y'"),
        ({"inputs": [X], "parameters": {"cutof": 1}}, b"", "cutoff"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(http, header, binary, cause):
    status, message = refusal(post_framed(http, RELU6, header, binary))
    assert status == 422
    assert cause in message


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b"{", {}, 400),
        (b"{}", {LENGTH: "3"}, 400),
        (b"{}", {LENGTH: "-1"}, 400),
        (b"{}", {"content-encoding": "gzip"}, 400),
        (gzip.compress(b"{}")[:-1], {"content-encoding": "gzip"}, 400),
        (zlib.compress(b"{}") + b"more", {"content-encoding": "deflate"}, 400),
        (b"{}", {"content-encoding": "br"}, 415),
    ],
    ids=range(7),
)
def test_a_bad_body_is_refused(http, content, headers, status):
    assert refusal(http.post(RELU6, content=content, headers=headers))[0] == status


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v2/models/nothing/ready", 404),
        ("GET", "/v2/models/relu6/versions/2", 404),
        ("POST", "/v2/repository/index", 404),
        ("POST", "/v2/health/live", 405),
    ],
)
def test_every_error_has_the_protocols_format(http, method, path, status):
    assert refusal(http.request(method, path))[0] == status


@pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_the_body_limit_holds_for_the_inflated_size(make_http, name, compress):
    http, text = make_http(max_body_bytes=100_000), json.dumps({"inputs": [X]}).encode()
    fits, too_long = (
        http.post(RELU6, content=compress(text.ljust(size)), headers={"content-encoding": name})
        for size in (100_000, 100_001)
    )
    assert fits.json()["outputs"][0]["data"] == [0, 3, 6]
    assert too_long.status_code == 413
    assert "NDOPS_MAX_BODY_BYTES" in refusal(too_long)[1]


def test_only_the_servers_health_needs_no_token(make_http):
    http = make_http(token="secret")
    assert http.get("/v2/health/live").json()["live"]
    assert http.get("/v2/health/ready").json()["ready"]
    for path in ("/v2", "/v2/models/relu6", "/v2/models/relu6/ready", "/v2/other"):
        assert refusal(http.get(path))[0] == 401
    assert refusal(http.post(RELU6, json={"inputs": [X]}))[0] == 401
    assert http.get("/v2", headers={"authorization": "Bearer secret"}).json()["name"] == "ndops"


def test_the_servers_version_is_the_distributions(http):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert http.get("/v2").json()["version"] == project["version"]


@pytest.mark.slow
@pytest.mark.skipif(not CLIENTS_PYTHON.exists(), reason=".ci/run makes the clients' environment")
@pytest.mark.parametrize("client", ["triton", "kserve"])
def test_a_stock_client_works_unchanged(server, live_http, client):
    live_http.put("/graphs/team/shift", json=SHIFT).raise_for_status()
    command = [
        CLIENTS_PYTHON,
        "-I",
        Path(__file__).with_name("stock_clients.py"),
        client,
        server.url,
    ]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"no_proxy": "*"})
    live_http.delete("/graphs/team/shift")
