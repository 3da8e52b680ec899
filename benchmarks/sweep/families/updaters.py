"""PyTorch's fused optimisers change their parameters in place, so both peers run the formulas."""

from collections.abc import Iterator

from benchmarks.sweep.cases import Case, Draw

FIRST_RATE = 1e-3 * 0.001**0.5 / 0.1


def _nesterovs(xp, grad, velocity):
    velocity = 0.9 * velocity - 0.1 * grad
    return 0.1 * grad - 0.9 * velocity, velocity


def _ada_grad(xp, grad, squares):
    squares = squares + grad * grad
    return 0.1 * grad / (xp.sqrt(squares) + 1e-6), squares


def _rms_prop(xp, grad, squares):
    squares = 0.95 * squares + 0.05 * grad * grad
    return 0.1 * grad / (xp.sqrt(squares) + 1e-8), squares


def _ada_delta(xp, grad, squares, steps):
    squares = 0.95 * squares + 0.05 * grad * grad
    update = grad * xp.sqrt((steps + 1e-6) / (squares + 1e-6))
    return update, squares, 0.95 * steps + 0.05 * update * update


def _adam(xp, grad, squares, mean):
    squares, mean = 0.999 * squares + 0.001 * grad * grad, 0.9 * mean + 0.1 * grad
    return FIRST_RATE * mean / (xp.sqrt(squares) + 1e-8), squares, mean


def _ams_grad(xp, grad, squares, mean, peak):
    squares, mean = 0.999 * squares + 0.001 * grad * grad, 0.9 * mean + 0.1 * grad
    peak = xp.maximum(peak, squares)
    return FIRST_RATE * mean / (xp.sqrt(peak) + 1e-8), squares, mean, peak


def _nadam(xp, grad, squares, mean):
    squares, mean = 0.999 * squares + 0.001 * grad * grad, 0.9 * mean + 0.1 * grad
    return 0.01 * (0.9 * mean + 0.1 * grad) / (xp.sqrt(squares) + 1e-8), squares, mean


def _ada_max(xp, grad, peak, mean):
    peak, mean = xp.maximum(0.999 * peak, abs(grad)), 0.9 * mean + 0.1 * grad
    return 0.01 * mean / peak, peak, mean


def _sgd(xp, grad):
    return 1e-3 * grad


def cases(draw: Draw) -> Iterator[Case]:
    shape = draw.shape(2)
    inputs = [draw.tensor(shape), *(draw.tensor(shape, 0.1, 1) for _ in range(3))]
    steps = _sgd, _nesterovs, _ada_grad, _rms_prop, _ada_delta, _adam, _ams_grad, _nadam, _ada_max
    for step in steps:
        yield Case(
            f"{step.__name__[1:]}_updater",
            inputs[: step.__code__.co_argcount - 1],
            torch=step,
            jax=lambda jax, *given, step=step: step(jax.numpy, *given),
        )
