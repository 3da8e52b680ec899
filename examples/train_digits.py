"""Train a small convolutional network on handwritten digits, through the HTTP API alone.

Each step is one request: the graph holds the forward pass, its gradient, the clip and Adam, and
the weights and Adam's moments stay on the server. Usage: train_digits.py [URL]
"""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import ndops

WEIGHTS = {
    "kernel1": (3, 3, 1, 16),
    "bias1": (16,),
    "kernel2": (3, 3, 16, 32),
    "bias2": (32,),
    "dense": (128, 10),
    "bias3": (10,),
}
STATE = [name + part for name in WEIGHTS for part in ("", ".square", ".mean")]
BATCH, EPOCHS, LEARNING_RATE, CLIP = 64, 15, 5e-3, 1.0

Json = dict[str, Any]


def node(op: str, inputs: list[Any], *outputs: str, **args: Any) -> Json:
    return {"op": op, "inputs": inputs, "outputs": list(outputs), "args": args}


def network() -> Iterator[Json]:
    layer_input = "images"
    for n in (1, 2):
        operands = [layer_input, f"kernel{n}", f"bias{n}"]
        yield node("conv2d", operands, f"conv{n}", padding=1, data_format="NHWC")
        yield node("relu6", [f"conv{n}"], f"active{n}")
        yield node(
            "maxpool2d", [f"active{n}"], f"pooled{n}", kernel=2, stride=2, data_format="NHWC"
        )
        layer_input = f"pooled{n}"
    yield node("reshape", [layer_input, [-1, 128]], "features")
    yield node("xw_plus_b", ["features", "dense", "bias3"], "logits")
    yield node("argmax", ["logits"], "digits", dimensions=1)


def update() -> Iterator[Json]:
    yield node("sparse_softmax_cross_entropy_loss_with_logits", ["labels", "logits"], "losses")
    yield node("reduce_mean", ["losses"], "loss")
    yield {"grad": {"of": "loss", "wrt": list(WEIGHTS)}, "outputs": [f"{w}.grad" for w in WEIGHTS]}
    for w in WEIGHTS:
        yield node("clipbynorm", [f"{w}.grad"], f"{w}.clipped", clip_value=CLIP)
        operands = [f"{w}.clipped", f"{w}.square", f"{w}.mean", "rate", 0.9, 0.999, 1e-8]
        yield node("adam_updater", operands, f"{w}.step", f"next.{w}.square", f"next.{w}.mean")
        yield node("subtract", [w, f"{w}.step"], f"next.{w}")


def graph() -> Json:
    inputs: Json = {
        "images": {"dtype": "float32", "shape": ["batch", 8, 8, 1]},
        "labels": {"dtype": "int64", "shape": ["batch"]},
        "rate": {"dtype": "float32", "shape": []},
    }
    inputs |= {name: {"dtype": "float32", "shape": WEIGHTS[name.split(".")[0]]} for name in STATE}
    return {"inputs": inputs, "nodes": [*network(), *update()], "outputs": ["digits"]}


def rate_at(step: int) -> float:
    """A graph's arguments are fixed, so Adam corrects as for step 0; the rate makes up the rest."""
    first, now = (np.sqrt(1 - 0.999**n) / (1 - 0.9**n) for n in (1, step + 1))
    return float(LEARNING_RATE * now / first)


def initial_state(random: np.random.Generator) -> dict[str, np.ndarray]:
    state = {name: np.zeros(WEIGHTS[name.split(".")[0]], np.float32) for name in STATE}
    for name, shape in WEIGHTS.items():
        if len(shape) > 1:
            state[name][...] = random.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape)
    return state


class Trainer:
    def __init__(self, client: ndops.Client, state: dict[str, np.ndarray]) -> None:
        self._client, self._steps = client, 0
        self._stored = {name: {"ref": f"digits/{name}"} for name in STATE}
        client.put_graph("digits", graph())
        for name, array in state.items():
            client.put_tensor(f"digits/{name}", array)

    def step(self, images: np.ndarray, labels: np.ndarray) -> float:
        store = {f"next.{name}": f"digits/{name}" for name in STATE}
        inputs = self._stored | {"images": images, "labels": labels, "rate": rate_at(self._steps)}
        self._steps += 1
        result = self._client.run_graph("digits", inputs, outputs=["loss", *store], store=store)
        return float(result.outputs["loss"])

    def classify(self, images: np.ndarray) -> np.ndarray:
        return self._client.run_graph("digits", self._stored | {"images": images}).outputs["digits"]


def main(url: str = "http://localhost:8000") -> float:
    digits, random = load_digits(), np.random.default_rng(0)
    pixels = (digits.images[..., None] / 16).astype(np.float32)
    images, test_images, labels, test_labels = train_test_split(
        pixels, digits.target, random_state=0
    )
    with ndops.Client(url, os.environ.get("NDOPS_TOKEN")) as client:
        trainer = Trainer(client, initial_state(random))
        for epoch in range(EPOCHS):
            batches = random.permutation(len(images))[: len(images) // BATCH * BATCH].reshape(
                -1, BATCH
            )
            losses = [trainer.step(images[batch], labels[batch]) for batch in batches]
            print(f"epoch {epoch + 1}: loss {np.mean(losses):.4f}")
        accuracy = float(np.mean(trainer.classify(test_images) == test_labels))
    print(f"test accuracy: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main(*sys.argv[1:])
