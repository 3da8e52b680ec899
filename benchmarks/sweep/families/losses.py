from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Draw


def _sigmoid(xp, x, y):
    return xp.clip(x, 0, None) - x * y + xp.log1p(xp.exp(-abs(x)))


def _huber(xp, x, y):
    return xp.where(abs(x - y) > 1, abs(x - y) - 0.5, 0.5 * (x - y) ** 2)


def _logarithmic(xp, x, y):
    return -y * xp.log(x + 1e-7) - (1 - y) * xp.log(1 - x + 1e-7)


# Each loss over an array module, and PyTorch's own function where it has one.
LOSSES = {
    "absolute_difference_loss": (lambda xp, x, y: abs(x - y), "l1_loss"),
    "mean_sqerr_loss": (lambda xp, x, y: (x - y) ** 2, "mse_loss"),
    "huber_loss": (_huber, "huber_loss"),
    "hinge_loss": (lambda xp, x, y: xp.clip(1 - (2 * y - 1) * x, 0, None), None),
    "log_loss": (_logarithmic, "binary_cross_entropy"),
    "log_poisson_loss": (lambda xp, x, y: xp.exp(x) - x * y, "poisson_nll_loss"),
    "sigm_cross_entropy_loss": (_sigmoid, "binary_cross_entropy_with_logits"),
    "cosine_distance_loss": (lambda xp, x, y: 1 - (x * y).sum(-1), None),
}


def _with_gradient(op, inputs, floats, in_torch, in_jax, note="") -> Iterator[Case]:
    def torch_gradient(torch, *given):
        leaves = [x.detach().requires_grad_(k in floats) for k, x in enumerate(given)]
        return torch.autograd.grad(in_torch(torch, *leaves).sum(), [leaves[k] for k in floats])

    def jax_gradient(jax, *given):
        return jax.grad(lambda *of: in_jax(jax, *of).sum(), floats)(*given)

    yield Case(op, inputs, {}, in_torch, in_jax, note=note)
    yield Case(f"{op}_grad", inputs, {}, torch_gradient, jax_gradient, note=note)


def _weighted(op, inputs, formula, own) -> Iterator[Case]:
    def in_torch(torch, x, weight, y):
        mean = getattr(torch.nn.functional, own)(x, y) if own else formula(torch, x, y).mean()
        return mean * weight

    def in_jax(jax, x, weight, y):
        return formula(jax.numpy, x, y).mean() * weight

    yield from _with_gradient(op, inputs, (0, 1, 2), in_torch, in_jax)


def _categorical(draw: Draw, classes: int) -> Iterator[Case]:
    logits = draw.tensor((max(1, draw.size // classes), classes))
    labels, soft = draw.random.integers(classes, size=len(logits)), draw.tensor(logits.shape, 0, 1)

    def in_torch(torch, logits, labels):
        return torch.nn.functional.cross_entropy(logits, labels, reduction="none")

    def in_jax(jax, logits, labels):
        return -(jax.nn.log_softmax(logits) * labels).sum(-1)

    def sparse_in_jax(jax, labels, logits):
        chosen = jax.numpy.take_along_axis(logits, labels[:, None], 1)
        return jax.nn.logsumexp(logits, -1) - chosen[:, 0]

    op = "softmax_cross_entropy_loss_with_logits"
    yield from _with_gradient(op, [logits, soft], (0, 1), in_torch, in_jax)
    yield from _with_gradient(
        f"sparse_{op}",
        [labels, logits],
        (1,),
        lambda torch, y, x: in_torch(torch, x, y),
        sparse_in_jax,
    )
    yield from _with_gradient(
        "softmax_cross_entropy_loss",
        [logits, np.array(2, draw.dtype), soft],
        (0, 1, 2),
        lambda torch, x, weight, y: in_torch(torch, x, y).mean() * weight,
        lambda jax, x, weight, y: in_jax(jax, x, y).mean() * weight,
    )


def cases(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(2), 0.05, 0.95)
    y = draw.tensor(x.shape, 0, 1)
    for op, (formula, own) in LOSSES.items():
        yield from _weighted(op, [x, np.array(2, draw.dtype), y], formula, own)
    for classes in (draw.choice(3, 10), draw.choice(100, 1000)):
        yield from _categorical(draw, classes)
    yield Case(
        "l2_loss",
        [x],
        torch=lambda torch, x: x.ravel() @ x.ravel() / 2,
        jax=lambda jax, x: (x * x).sum() / 2,
    )
    yield Case(
        "weighted_cross_entropy_with_logits",
        [y, x, draw.tensor(x.shape[1:], 0, 2)],
        torch=lambda torch, y, x, weight: torch.nn.functional.binary_cross_entropy_with_logits(
            x, y, reduction="none", pos_weight=weight
        ),
        jax=lambda jax, y, x, weight: (1 - y) * x + (1 + (weight - 1) * y) * jax.nn.softplus(-x),
    )
