"""Each peer, set up once for a case, with our thread count and the inputs in its own form."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case
from benchmarks.timing import race
from ops_core.kernels.pool import thread_count

Contender = Callable[[], Any]


def torch_peer(case: Case) -> Contender:
    import torch

    torch.set_num_threads(thread_count())
    tensors = [torch.from_numpy(array) for array in case.inputs]
    return functools.partial(case.torch, torch, *tensors)


def jax_peer(case: Case) -> Contender:
    import jax

    jax.config.update("jax_enable_x64", True)
    arrays = [jax.device_put(array) for array in case.inputs]
    jitted = jax.jit(functools.partial(case.jax, jax))
    return lambda: jax.block_until_ready(jitted(*arrays))


def numpy_peer(case: Case) -> Contender:
    return functools.partial(case.numpy, np, *case.inputs)


def onnx_peer(case: Case) -> Contender:
    import onnxruntime
    from onnx import helper, numpy_helper

    node = case.onnx
    feed = {f"input{k}": array for k, array in enumerate(case.inputs)}
    constants = [
        numpy_helper.from_array(np.asarray(c), f"c{k}") for k, c in enumerate(node.constants)
    ]
    outputs = [f"output{k}" for k in range(node.outputs)]
    operands = [*feed, *(constant.name for constant in constants)]
    graph = helper.make_graph(
        [helper.make_node(node.op_type, operands, outputs, **node.attributes)],
        case.op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count(), 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return functools.partial(session.run, outputs, feed)


def copy_seconds(nbytes: int) -> float:
    """Scaled from a copy of a nearby size, so that few are timed."""
    measured = 1 << (nbytes * 2 // 3).bit_length()
    return _copy_seconds(measured) * max(nbytes, 1) / measured


@functools.cache
def _copy_seconds(nbytes: int) -> float:
    import torch

    torch.set_num_threads(thread_count())
    source, target = torch.ones(2, -(-nbytes // 4))
    return race({"copy": functools.partial(target.copy_, source)})["copy"]


PEERS = {"torch": torch_peer, "jax": jax_peer, "onnx": onnx_peer, "numpy": numpy_peer}
