"""A fuzzer for the graph and tensor routes: true requests with a few parts replaced."""

import copy

import msgpack

from tests.graph.building import document, node
from tests.service.fuzzing import HUGE, ODD, REAL, SMALL

TENSOR = {"dtype": "float64", "shape": [2], "data": [1, 2]}
BIG_ENDIAN = {b"nd": True, b"type": ">f8", b"kind": b"", b"shape": [2], b"data": bytes(16)}
GRAPH = document(
    [
        node("add", ["x", "w"], ["h"]) | {"name": "first"},
        {"op": "concat", "inputs": {"x": ["h", "b", [1, 2]]}, "outputs": ["c"], "iArgs": [0]},
        {"grad": {"of": "h", "wrt": ["w"], "output_grad": [1, 1]}, "outputs": ["dw"]},
    ],
    ["c", "dw"],
    {"w": TENSOR, "b": [3, 4], "spare": [1], "kept": {"ref": "t"}},
    x=("float64", [None]),
)
CALL = {
    "inputs": {"x": {"ref": "t"}},
    "outputs": ["h", "b"],
    "grad": {"of": "h", "wrt": ["x"], "output_grad": TENSOR},
    "store": {"h": "result"},
}
REQUESTS = [
    ("PUT", "/tensors/t", TENSOR),
    ("PUT", "/graphs/g", GRAPH),
    ("PUT", "/graphs/other", GRAPH),
    ("POST", "/graphs/g", CALL),
    ("POST", "/run", CALL | {"graph": GRAPH}),
    ("PUT", "/tensors/other", BIG_ENDIAN),
]
KEYS = [1, 1.5, None, True, b"x", "", "x", "ref", "dtype", "grad", "args", "n" * 2000]
DEEP = msgpack.unpackb(b"\x91" * 400 + b"\x01")
PARTS = [*ODD, *SMALL[:4], *HUGE, *REAL, *KEYS, "h", "w", "dw", TENSOR, BIG_ENDIAN, DEEP]
PARTS += [msgpack.Timestamp(0), bytes(40_000), [b"x"], {"dtype": "bool", "shape": [0], "data": b""}]


def send(http, method, path, body):
    headers = {"content-type": "application/msgpack"}
    return http.request(method, path, content=msgpack.packb(body), headers=headers)


def fuzz_graphs(http, rng, calls):
    for request in REQUESTS:
        assert send(http, *request).status_code == 200
    for _ in range(calls):
        method, path, body = rng.choice(REQUESTS[2:])
        for _ in range(rng.choice([1, 1, 2])):
            body = _changed(body, rng)
        replies = [send(http, method, path, body)]
        if path == "/graphs/other" and replies[0].is_success:
            replies.append(send(http, "POST", path, CALL))
        for reply in replies:
            if reply.status_code >= 500 or (reply.is_error and len(reply.content) > 2000):
                yield f"{method} {path}: {reply.text[:300]}\n  for {str(body)[:900]}"


def _changed(value, rng, depth=0):
    if type(value) not in (dict, list) or not value or rng.random() < 0.08 * depth + 0.01:
        return rng.choice(PARTS)
    value = copy.copy(value)
    place = rng.choice(list(value) if type(value) is dict else range(len(value)))
    choice = rng.random()
    if choice < 0.05:
        del value[place]
    elif choice < 0.1 and type(value) is dict:
        value[rng.choice(KEYS)] = value.pop(place)
    else:
        value[place] = _changed(value[place], rng, depth + 1)
    return value
