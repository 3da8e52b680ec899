"""Real ONNX models, for tests and benchmarks."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper


def minilm():
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()


def sentences(random, batch, length):
    mask = np.arange(length) < random.integers((length + 1) // 2, length + 1, (batch, 1))
    return {
        "input_ids": random.integers(1000, 20_000, (batch, length)),
        "attention_mask": mask.astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


def classifier(name):
    """A graph of the `onnx` package, with random weights in place of its constant ones."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    positive = {
        node.input[k] for node in graph.node if node.op_type == "BatchNormalization" for k in (1, 4)
    }
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = tuple(shapes[node.input[0]])
        if node.output[0] in positive:
            values = random.uniform(0.5, 1, shape)
        else:
            values = random.standard_normal(shape, np.float32) / np.sqrt(
                max(np.prod(shape[1:]), 16)
            )
        graph.initializer.append(numpy_helper.from_array(values.astype(np.float32), node.output[0]))
        graph.node.remove(node)
    known = {tensor.name for tensor in graph.initializer}
    inputs = [declared for declared in graph.input if declared.name not in known]
    del graph.input[:]
    graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # from there on, initializers need not be inputs
    return model.SerializeToString(), {
        inputs[0].name: random.standard_normal((1, 3, 224, 224), np.float32)
    }
