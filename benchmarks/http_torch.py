"""The fastest peer that we have measured: FastAPI with an async handler, msgpack and PyTorch."""

import json
from typing import Any

import msgpack
import numpy as np
import torch
from fastapi import FastAPI, Request, Response

app = FastAPI()


def _tensor(tensor: dict[str, Any]) -> torch.Tensor:
    data, dtype = tensor["data"], tensor["dtype"]
    array = np.frombuffer(data, dtype) if isinstance(data, bytes) else np.array(data, dtype)
    return torch.from_numpy(array.reshape(tensor["shape"]))


def compute(call: dict[str, Any], as_list: bool = False) -> dict[str, Any]:
    """relu6 of one input; with two, the gradient of max pooling."""
    x, *upstream = map(_tensor, call["inputs"])
    if upstream:
        window = call["args"]["kernel"], call["args"]["stride"], call["args"]["padding"]
        _, indices = torch.nn.functional.max_pool2d(x, *window, return_indices=True)
        backward = torch.ops.aten.max_pool2d_with_indices_backward
        result = backward(upstream[0], x, *window, [1, 1], False, indices).numpy()
    else:
        result = torch.nn.functional.relu6(x).numpy()
    data = result.ravel().tolist() if as_list else result.data
    return {"outputs": [{"dtype": str(result.dtype), "shape": result.shape, "data": data}]}


@app.post("/ops/{name}")
async def call_op(name: str, request: Request) -> Response:
    body, media_type = await request.body(), request.headers["content-type"]
    if media_type == "application/json":
        return Response(json.dumps(compute(json.loads(body), as_list=True)), media_type=media_type)
    return Response(msgpack.packb(compute(msgpack.unpackb(body))), media_type=media_type)
