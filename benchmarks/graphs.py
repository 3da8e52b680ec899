"""Graphs over HTTP on stored inputs, beside eager PyTorch and jitted JAX in process."""

import argparse
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.timing import race, settled
from examples import train_digits
from examples.train_digits import node
from ndops import Client
from service.launch import running_server

# Each chain: its nodes on x, y (matrices) and w, b (rows), and the same for either peer.
# A peer is given its array module and its module of activations.
CHAINS = {
    "elementwise chain, summed": (
        [
            node("multiply", ["x", "w"], "p"),
            node("add", ["p", "y"], "q"),
            node("sigmoid", ["q"], "s"),
            node("multiply", ["s", "q"], "t"),
            node("reduce_sum", ["t"], "result", dimensions=1),
        ],
        lambda xp, nn, x, y, w, b: (nn.sigmoid(q := x * w + y) * q).sum(1),
    ),
    "clamped squared error": (
        [
            node("relu6", ["x"], "a"),
            node("subtract", ["a", "y"], "d"),
            node("square", ["d"], "s"),
            node("reduce_mean", ["s"], "result"),
        ],
        lambda xp, nn, x, y, w, b: xp.square(nn.relu6(x) - y).mean(),
    ),
    "normalisation from parts": (
        [
            node("reduce_mean", ["x"], "mean", dimensions=1, keep_dims=True),
            node("subtract", ["x", "mean"], "centred"),
            node("square", ["centred"], "squares"),
            node("reduce_mean", ["squares"], "variance", dimensions=1, keep_dims=True),
            node("add", ["variance", 1e-5], "padded"),
            node("rsqrt", ["padded"], "scale"),
            node("multiply", ["centred", "scale"], "normal"),
            node("multiply", ["normal", "w"], "scaled"),
            node("add", ["scaled", "b"], "shifted"),
            node("tanh", ["shifted"], "active"),
            node("reduce_sum", ["active"], "result", dimensions=0),
        ],
        lambda xp, nn, x, y, w, b: xp.tanh(
            (c := x - x.mean(1)[:, None]) / xp.sqrt(xp.square(c).mean(1)[:, None] + 1e-5) * w + b
        ).sum(0),
    ),
    "softmax, weighted": (
        [
            node("add", ["x", "b"], "logits"),
            node("softmax", ["logits"], "p"),
            node("multiply", ["p", "y"], "t"),
            node("reduce_sum", ["t"], "result", dimensions=1),
        ],
        lambda xp, nn, x, y, w, b: (nn.softmax(x + b, -1) * y).sum(1),
    ),
}


def chain_contenders(client, nodes, function, arrays, warm_seconds):
    inputs = {name: {"dtype": "float32"} for name in arrays}
    client.put_graph("chain", {"inputs": inputs, "nodes": nodes, "outputs": ["result"]})
    stored = {name: {"ref": name} for name in arrays}
    ours = settled(functools.partial(client.run_graph, "chain", stored), warm_seconds)
    tensors = [torch.from_numpy(array) for array in arrays.values()]
    on_device = [jax.device_put(array) for array in arrays.values()]
    jitted = jax.jit(functools.partial(function, jnp, jax.nn))
    contenders = {
        "ndops": lambda: ours().outputs["result"],
        "torch": functools.partial(function, torch, F, *tensors),
        "jax": lambda: jitted(*on_device).block_until_ready(),
    }
    expected = contenders["torch"]().numpy()
    for contender in contenders.values():
        np.testing.assert_allclose(contender(), expected, 1e-3, 1e-3 * np.abs(expected).max())
    return contenders


def torch_training_step(state, images, labels):
    weights = [torch.tensor(state[name]) for name in train_digits.WEIGHTS]
    for place in (0, 2):
        weights[place] = weights[place].permute(3, 2, 0, 1).contiguous()
    optimizer = torch.optim.Adam([w.requires_grad_() for w in weights], train_digits.LEARNING_RATE)
    images, labels = torch.from_numpy(images).permute(0, 3, 1, 2), torch.from_numpy(labels)

    def step():
        x = images
        for kernel, bias in (weights[0:2], weights[2:4]):
            x = F.max_pool2d(F.relu6(F.conv2d(x, kernel, bias, padding=1)), 2)
        logits = torch.addmm(weights[5], x.permute(0, 2, 3, 1).flatten(1), weights[4])
        optimizer.zero_grad()
        (loss := F.cross_entropy(logits, labels)).backward()
        for weight in weights:
            torch.nn.utils.clip_grad_norm_(weight, train_digits.CLIP)
        optimizer.step()
        return loss.item()

    return step


def jax_training_step(state, images, labels):
    def loss_of(w):
        x, window = images, (1, 2, 2, 1)
        for n in (1, 2):
            layout = ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, w[f"kernel{n}"], (1, 1), "SAME", None, None, layout)
            x = jax.nn.relu6(x + w[f"bias{n}"])
            x = jax.lax.reduce_window(x, -math.inf, jax.lax.max, window, window, "VALID")
        logits = x.reshape(len(x), -1) @ w["dense"] + w["bias3"]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    @jax.jit
    def advanced(state, rate):
        loss, grads = jax.value_and_grad(loss_of)({w: state[w] for w in train_digits.WEIGHTS})
        new = {}
        for w, grad in grads.items():
            grad *= jnp.minimum(1, train_digits.CLIP / jnp.linalg.norm(grad))
            new[f"{w}.mean"] = 0.9 * state[f"{w}.mean"] + 0.1 * grad
            new[f"{w}.square"] = 0.999 * state[f"{w}.square"] + 0.001 * grad**2
            new[w] = state[w] - rate * new[f"{w}.mean"] / (jnp.sqrt(new[f"{w}.square"]) + 1e-8)
        return loss, new

    def step():
        nonlocal state
        loss, state = advanced(state, train_digits.LEARNING_RATE)
        return float(loss)

    return step


def training_contenders(client, random, warm_seconds):
    state = train_digits.initial_state(random)
    batch = (
        random.random((train_digits.BATCH, 8, 8, 1), np.float32),
        random.integers(0, 10, train_digits.BATCH),
    )
    contenders = {
        "ndops": functools.partial(train_digits.Trainer(client, state).step, *batch),
        "torch": torch_training_step(state, *batch),
        "jax": jax_training_step(state, *batch),
    }
    first_losses = [step() for step in contenders.values()]
    np.testing.assert_allclose(first_losses, first_losses[0], 1e-4)
    settled(contenders["ndops"], warm_seconds)
    return contenders


def report(label, contenders):
    seconds = race(contenders, seconds=0.05)
    ratios = "  ".join(
        f"{seconds[peer] / seconds['ndops']:5.2f}x {peer}" for peer in ("torch", "jax")
    )
    print(f"{ratios}  {seconds['ndops'] * 1e3:7.2f} ms  {label}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, nargs="*", default=[10, 50])
    parser.add_argument("--warm-seconds", type=float, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    with running_server() as server, Client(server.url) as client:
        for megabytes in options.megabytes:
            width = int(random.integers(200, 2000))
            matrix = (math.ceil(megabytes * 1e6 / 4 / width), width)
            shapes = {"x": matrix, "y": matrix, "w": width, "b": width}
            arrays = {name: random.standard_normal(s, np.float32) for name, s in shapes.items()}
            for name, array in arrays.items():
                client.put_tensor(name, array)
            for label, chain in CHAINS.items():
                contenders = chain_contenders(client, *chain, arrays, options.warm_seconds)
                report(f"{megabytes:g} MB {matrix} {label}", contenders)
        contenders = training_contenders(client, random, options.warm_seconds)
        report("training step, stored durably", contenders)


if __name__ == "__main__":
    main()
