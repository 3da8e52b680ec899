import json

import msgpack
import numpy as np
import pytest

import ndops
from ndops import wire
from ndops.formats import JSON, MSGPACK

X = np.array([[-1, 3, 9], [2, 7, 0.5]], np.float32)


@pytest.fixture(params=["http", "live_http"])
def either(request):
    """The app on a foreign ASGI server, and on our own connections."""
    return request.getfixturevalue(request.param)


def post_msgpack(http, path, document, **headers):
    headers = {"content-type": "application/msgpack", **headers}
    return http.post(path, content=msgpack.packb(document), headers=headers)


def first_output(response, form=MSGPACK):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == form.media_type
    return wire.read_tensor(form.decode(response.content)["outputs"][0])


def binary(array, **fields):
    return {"dtype": array.dtype.name, "shape": array.shape, "data": array.tobytes(), **fields}


def numpy_map(array):
    return {
        b"nd": True,
        b"type": array.dtype.str,
        b"kind": b"",
        b"shape": array.shape,
        b"data": array.tobytes(),
    }


def test_a_bare_list_is_float64(either):
    response = either.post("/ops/relu6", json={"inputs": [[-1, 3, 9]], "args": {"cutoff": 0}})
    output = {"name": "output", "dtype": "float64", "shape": [3], "data": [0.0, 3.0, 6.0]}
    assert response.json() == {"outputs": [output]}
    assert "compute;dur=" in response.headers["server-timing"]


@pytest.mark.parametrize(
    "tensor",
    [
        binary(X),
        binary(X, dtype="FLOAT", shape=[2.0, 3.0], order=None, name="output"),
        binary(X, data=X.tobytes("F"), order="f"),
        binary(X, data=X.ravel("F").tolist(), order="F"),
        binary(X, data=X.ravel().tolist()),
        binary(X, data=X.tolist()),
        {"dtype": "Float32", "data": X.tolist()},
        numpy_map(X),
        numpy_map(X.astype(">f4")),
    ],
)
def test_every_form_of_a_tensor_gives_the_same_result(http, tensor):
    response = post_msgpack(http, "/ops/relu6", {"inputs": [tensor], "iArgs": None})
    np.testing.assert_array_equal(first_output(response), X.clip(0, 6), strict=True)


@pytest.mark.parametrize("size", [5000, 100_000, 600_000])
@pytest.mark.parametrize("shift", range(8))
def test_large_tensors_are_right_at_every_alignment(either, size, shift):
    x, g = np.random.default_rng(shift).normal(2, 4, (2, size))
    inputs = [binary(x), binary(g, name="n" * shift)]
    response = post_msgpack(either, "/ops/relu6_bp", {"inputs": inputs})
    np.testing.assert_array_equal(first_output(response), np.where((x > 0) & (x < 6), g, 0))


@pytest.mark.parametrize("form", [JSON, MSGPACK])
def test_long_lists_work_in_both_formats(either, form):
    x = np.random.default_rng(0).normal(2, 4, (3, 200, 100))
    x[1, 2, 3] = np.nan
    body = json.dumps({"inputs": [x.tolist()]}).replace("NaN", '"NaN"')
    content = body if form is JSON else msgpack.packb(json.loads(body))
    response = either.post("/ops/relu6", content=content, headers={"content-type": form.media_type})
    np.testing.assert_array_equal(first_output(response, form), x.clip(0, 6))


@pytest.mark.parametrize(
    ("accept", "form"),
    [
        ("*/*", MSGPACK),
        ("application/json", JSON),
        ("application/json, application/x-msgpack", MSGPACK),
        ("application/msgpack;q=0.5, Application/JSON", JSON),
    ],
)
def test_accept_chooses_the_reply_format(http, accept, form):
    response = post_msgpack(http, "/ops/relu6", {"inputs": [binary(X)]}, accept=accept)
    np.testing.assert_array_equal(first_output(response, form), X.clip(0, 6))


def test_json_may_start_with_a_byte_order_mark(http):
    headers = {"content-type": "application/json; charset=UTF-8"}
    response = http.post(
        "/ops/relu6/", content='{"inputs": [7]}'.encode("utf-8-sig"), headers=headers
    )
    assert first_output(response, JSON).tolist() == 6


@pytest.mark.parametrize(
    ("tensor", "shape"),
    [({"dtype": "half", "shape": [2, 0]}, [2, 0]), ({"dtype": "half"}, None)],
)
def test_shapes_needs_no_data(http, tensor, shape):
    response = http.post("/ops/relu6/shapes", json={"inputs": [tensor]})
    assert response.json() == {"outputs": [{"name": "output", "dtype": "float16", "shape": shape}]}


def test_grad_gives_one_gradient_an_input(http):
    body = {"inputs": [[0, 3, 6]], "output_grads": [[5, 7, 9]]}
    (grad,) = http.post("/ops/relu6/grad", json=body).json()["grads"]
    assert grad["data"] == [0, 7, 0]


def test_a_listed_op_has_a_descriptor_with_true_examples(http):
    (entry,) = [op for op in http.get("/ops").json()["ops"] if op["name"] == "relu6"]
    assert entry.keys() == {"name", "family", "summary", "aliases"}
    example = http.get("/ops/Relu6/descriptor").json()["examples"][0]
    assert http.post("/ops/relu6", json=example["request"]).json() == example["response"]


@pytest.mark.parametrize(
    ("document", "status", "cause"),
    [
        ([1, 2], 422, "The body must be a map, but it is a list"),
        ({"input": [1]}, 422, "unknown field 'input'; the nearest are 'inputs'"),
        ({"inputs": 3}, 422, "inputs must be a list"),
        ({"inputs": binary(X)}, 422, "put it in a list"),
        ({"inputs": [1], "args": [1]}, 422, "args must be a map"),
        ({"inputs": [1], "tArgs": 0}, 422, "tArgs must be a list"),
        ({"inputs": [b"ab"]}, 422, "needs a map around it"),
        ({"inputs": [binary(X, dtype="complex64")]}, 422, "'complex64' is unknown"),
        ({"inputs": [binary(X, shape=[2, 2])]}, 422, "takes 16 bytes, but its data has 24"),
        ({"inputs": [binary(X, shape=[-2, -3])]}, 422, "negative"),
        ({"inputs": [binary(X, shape=[2.5])]}, 422, "holds 2.5"),
        ({"inputs": [binary(X, shape=[1] * 33)]}, 422, "rank 33"),
        ({"inputs": [binary(X, shape=[2**62 + 1, 4])]}, 413, "2^56"),
        ({"inputs": [binary(X, shape=[0, 2**62, 4], data=b"")]}, 413, "2^56"),
        ({"inputs": [binary(X, data=X.T.tolist())]}, 422, "its data has shape [3, 2]"),
        ({"inputs": [binary(X, data=None)]}, 422, "no data"),
        ({"inputs": [binary(X, order="z")]}, 422, "'c' or 'f'"),
        ({"inputs": [binary(X, dtype="bool", shape=[24])]}, 422, "other than 0 and 1"),
        ({"inputs": [numpy_map(X) | {b"type": "|O", b"kind": b"O"}]}, 422, "plain bool"),
    ],
)
def test_a_bad_call_gets_a_sentence_that_names_the_cause(http, document, status, cause):
    response = post_msgpack(http, "/ops/relu6", document)
    assert response.headers["content-type"] == "application/problem+json"
    problem = response.json()
    assert (response.status_code, problem["status"]) == (status, status)
    assert cause in problem["detail"]
    assert problem["errors"][0].keys() == {"loc", "msg"}


@pytest.mark.parametrize(
    ("method", "path", "content_type", "body", "status", "cause"),
    [
        ("POST", "/ops/relu6", "application/json", b"", 400, "not valid JSON"),
        ("POST", "/ops/relu6", "application/json", b"{'inputs': [1]}", 400, "at byte 1"),
        ("POST", "/ops/relu6", "application/msgpack", b"\xc1", 400, "not valid msgpack"),
        ("POST", "/ops/relu6", "text/plain", b"{}", 415, "application/msgpack"),
        ("POST", "/ops/relu66", "application/json", b"{}", 404, "'relu6'"),
        ("POST", "/opps", "application/json", b"{}", 404, "no route '/opps'"),
        ("GET", "/ops/relu6", "application/json", b"", 405, "takes POST"),
    ],
)
def test_a_bad_request_gets_its_status(either, method, path, content_type, body, status, cause):
    response = either.request(method, path, content=body, headers={"content-type": content_type})
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_the_client_runs_ops_and_raises_the_servers_sentence(server):
    with ndops.Client(server.url) as client:
        (output,) = client.execute("relu6", [X.astype(">f4").T], t_args=[np.float32(1)])
        np.testing.assert_array_equal(output, X.T.clip(1, 6), strict=True)
        assert output.flags.writeable
        with pytest.raises(ndops.StatusError, match="no op named 'nothing'") as refusal:
            client.execute("nothing", [X])
    assert refusal.value.status == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("GET", "/graphs/g", None, "/graphs/{name} takes DELETE, POST, PUT"),
        ("POST", "/ops/relu/grad", {"inputs": [[1]]}, "one upstream gradient for each output"),
        (
            "PUT",
            "/graphs/g",
            {"inputs": {"x": {"dtype": "float32", "shape": [1.5]}}, "outputs": ["x"]},
            "at ['inputs', 'x', 'shape', 0]: an extent is a whole number",
        ),
    ],
)
def test_refusals_speak_the_callers_terms(http, method, path, body, cause):
    assert cause in http.request(method, path, json=body).json()["detail"]
