"""ONNX's own node tests, over HTTP: `python -m tests.importers.onnx_node_cases [PATTERN]`."""

import re
import sys
import warnings
from collections import Counter

import httpx
import msgpack
import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from ndops import wire
from ops_core.dtypes import BFLOAT16, is_float
from service.launch import running_server


def node_cases():
    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases() if "_expanded" not in case.name]


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _difference(actual, expected, case):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} for {expected.dtype}{expected.shape}"
    if not is_float(actual.dtype):
        return None if np.array_equal(actual, expected) else "other values"
    # As ONNX's runner has it.
    rtol = max(case.rtol, 2**-6) if actual.dtype == BFLOAT16 else case.rtol
    actual, expected = actual.astype(float), expected.astype(float)
    if np.allclose(actual, expected, rtol, case.atol, equal_nan=True):
        return None
    return f"values off by {np.abs(actual - expected).max()}"


def outcome(http, case):
    """Gives "passed", "refused" or "wrong", and the cause."""
    model = case.model.SerializeToString()
    reply = http.put("/graphs/case", content=model, headers={"content-type": "application/onnx"})
    for given, expected in case.data_sets if reply.is_success else ():
        names = [declared.name for declared in case.model.graph.input]
        inputs = {
            name: {"dtype": x.dtype.name, "shape": x.shape, "data": x.tobytes()}
            for name, x in zip(names, map(_array, given), strict=False)
        }
        headers = {"content-type": "application/msgpack"}
        reply = http.post(
            "/graphs/case", content=msgpack.packb({"inputs": inputs}), headers=headers
        )
        if reply.is_error:
            break
        outputs = map(wire.read_tensor, msgpack.unpackb(reply.content)["outputs"])
        for actual, wanted in zip(outputs, expected, strict=True):
            if cause := _difference(actual, _array(wanted), case):
                return "wrong", cause
    if reply.is_error:
        return "refused" if reply.status_code == 422 else "wrong", reply.json()["detail"]
    return "passed", ""


def main(pattern=""):
    counts = Counter()
    with (
        running_server("--workers=1") as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http,
    ):
        for case in node_cases():
            if re.search(pattern, case.name):
                verdict, cause = outcome(http, case)
                counts[verdict] += 1
                if cause:
                    print(verdict, case.name, cause, flush=True)
    print(dict(counts))
    return int(counts["wrong"] > 0 or (not pattern and counts["passed"] < 1000))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
