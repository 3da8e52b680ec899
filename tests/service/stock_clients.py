"""Calls by Triton's or KServe's client, in their own environment: `stock_clients.py CLIENT URL`.

The server must hold the graph `team/shift` of `test_open_inference.py`.
"""

import asyncio
import sys

import numpy as np
from numpy.testing import assert_array_equal, assert_raises_regex

X = np.array([-1.0, 3.0, 9.0])
DTYPES = ["bool", "float16", "float32", "float64"]
DTYPES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]


def triton(url):
    from ml_dtypes import bfloat16
    from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
    from tritonclient.utils import InferenceServerException, np_to_triton_dtype

    def tensor(name, array, binary=True):
        spec = InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
        return spec.set_data_from_numpy(array, binary)

    client = InferenceServerClient(url.removeprefix("http://"), network_timeout=120)
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("team/shift", "1")
    assert not client.is_model_ready("nothing")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("team/shift")["inputs"][0]["shape"] == [-1]

    for dtype in [*DTYPES, bfloat16]:
        for shape in [(), (0, 2), (2, 3)]:
            x = np.arange(np.prod(shape)).reshape(shape).astype(dtype)
            for binary in (True, dtype is bfloat16):
                wanted = [InferRequestedOutput("output", binary)]
                result = client.infer("identity", [tensor("x", x, binary)], outputs=wanted)
                assert_array_equal(result.as_numpy("output"), x, strict=True)

    large = np.random.default_rng(0).standard_normal(300_001)
    for compression in (None, "gzip", "deflate"):
        result = client.infer(
            "team/shift",
            [tensor("x", large)],
            model_version="1",
            outputs=[InferRequestedOutput("middle", False), InferRequestedOutput("y")],
            request_id="one",
            request_compression_algorithm=compression,
            response_compression_algorithm=compression,
        )
        assert result.get_response()["id"] == "one"
        assert_array_equal(result.as_numpy("middle"), large + 1)
        assert_array_equal(result.as_numpy("y"), large + 1 + 1)

    odd = np.array([np.nan, -np.inf, 1])
    mixed = [tensor("condition", X < 5), tensor("x", odd, binary=False), tensor("y", X)]
    result = client.async_infer("select", mixed, outputs=[InferRequestedOutput("output", False)])
    assert_array_equal(result.get_result().as_numpy("output"), [np.nan, -np.inf, 9])
    result = client.infer("reshape", [tensor("x", X)], parameters={"shape": "[3, 1]"}, timeout=9)
    assert_array_equal(result.as_numpy("output"), X[:, None])
    with assert_raises_regex(InferenceServerException, "404.*'relu6'"):
        client.infer("relu7", [tensor("x", X)])


async def kserve(url):
    from httpx import HTTPStatusError
    from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
    from kserve.protocol.infer_type import RequestedOutput

    async with InferenceRESTClient(RESTConfig(protocol="v2", timeout=120)) as client:

        async def infer(model, binary, **fields):
            x = InferInput("x", [3], "FP64")
            x.set_data_from_numpy(X, binary)
            response = await client.infer(url, InferRequest(model, [x], **fields), model)
            return response.outputs[0].as_numpy()

        assert await client.is_server_live(url)
        assert await client.is_server_ready(url)
        assert await client.is_model_ready(url, "team/shift")
        assert not await client.is_model_ready(url, "nothing")
        for binary in (False, True):
            wanted = [RequestedOutput("middle", {"binary_data": binary})]
            assert_array_equal(await infer("team/shift", binary, request_outputs=wanted), X + 1)
            parameters = {"cutoff": 4, "binary_data_output": binary}
            assert_array_equal(await infer("relu6", binary, parameters=parameters), [4, 4, 6])
        with assert_raises_regex(HTTPStatusError, "'relu6'"):
            await infer("relu7", False)


if __name__ == "__main__":
    name, url = sys.argv[1:]
    triton(url) if name == "triton" else asyncio.run(kserve(url))
