from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx, takeable

EPSILON = 1e-5


def jax_backward(forward):
    """The peer of a `_bp` op: the forward op's inputs, then the upstream gradient."""
    return lambda jax, *given: jax.vjp(lambda *of: forward(jax, *of), *given[:-1])[1](given[-1])


def torch_backward(forward):
    def backward(torch, *given):
        inputs = [x.detach().requires_grad_() for x in given[:-1]]
        return torch.autograd.grad(forward(torch, *inputs), inputs, given[-1])

    return backward


def _softmax(draw: Draw, shape: tuple[int, ...], axis: int) -> Iterator[Case]:
    x, grad = draw.tensor(shape), draw.tensor(shape)
    args, note = {"dimension": axis}, f"axis {axis}"
    for op, node in (("softmax", "Softmax"), ("log_softmax", "LogSoftmax")):

        def in_torch(torch, x, op=op):
            return getattr(torch, op)(x, axis)

        def in_jax(jax, x, op=op):
            return getattr(jax.nn, op)(x, axis)

        def torch_gradient(torch, x, grad, op=op):
            backward = getattr(torch, f"_{op}_backward_data")
            return backward(grad, getattr(torch, op)(x, axis), axis, x.dtype)

        yield Case(op, [x], args, in_torch, in_jax, onnx=Onnx(node, axis=axis), note=note)
        yield Case(f"{op}_bp", [x, grad], args, torch_gradient, jax_backward(in_jax), note=note)


def _standardize(draw: Draw, shape: tuple[int, ...], axis: int) -> Iterator[Case]:
    x, grad = draw.tensor(shape), draw.tensor(shape)
    args, note = {"dimensions": [axis], "epsilon": EPSILON}, f"axis {axis}"

    def in_torch(torch, x):
        if axis:
            return torch.nn.functional.layer_norm(x, shape[1:])
        return torch.nn.functional.batch_norm(x, None, None, training=True)

    def in_jax(jax, x):
        return jax.nn.standardize(x, axis, epsilon=EPSILON)

    yield Case("standardize", [x], args, in_torch, in_jax, note=note)
    backward = torch_backward(in_torch), jax_backward(in_jax)
    yield Case("standardize_bp", [x, grad], args, *backward, note=note)


def _layer_norm(draw: Draw, shape: tuple[int, ...]) -> Iterator[Case]:
    inputs = [draw.tensor(shape), draw.tensor(shape[1:]), draw.tensor(shape[1:])]
    args = {"epsilon": EPSILON}

    def in_torch(torch, x, gain, bias):
        return torch.nn.functional.layer_norm(x, shape[1:], gain, bias)

    def in_jax(jax, x, gain, bias):
        return jax.nn.standardize(x, epsilon=EPSILON) * gain + bias

    yield Case("layer_norm", inputs, args, in_torch, in_jax, onnx=Onnx("LayerNormalization"))
    backward = torch_backward(in_torch), jax_backward(in_jax)
    yield Case("layer_norm_bp", [*inputs, draw.tensor(shape)], args, *backward)


def _batchnorm(draw: Draw, axis: int) -> Iterator[Case]:
    x = draw.tensor(draw.shape(4))
    batch = tuple(other for other in range(4) if other != axis)
    moments = [f(x, batch, np.float64).astype(x.dtype) for f in (np.mean, np.var)]
    inputs = [x, *moments, draw.tensor([x.shape[axis]]), draw.tensor([x.shape[axis]])]
    args, note = {"dimensions": [axis]}, f"axis {axis}"

    def in_torch(torch, x, *each):
        return torch.nn.functional.batch_norm(x.movedim(axis, 1), *each).movedim(1, axis)

    def in_jax(jax, x, *each):
        mean, variance, gamma, beta = (jax.numpy.expand_dims(values, batch) for values in each)
        return (x - mean) * (gamma * jax.lax.rsqrt(variance + EPSILON)) + beta

    def torch_gradient(torch, x, mean, variance, gamma, beta, grad):
        factor = torch.rsqrt(variance + EPSILON)
        given = grad.movedim(axis, 1), x.movedim(axis, 1), gamma, None, None, mean, factor
        grads = torch.ops.aten.native_batch_norm_backward(*given, True, EPSILON, [True] * 3)
        return grads[0].movedim(1, axis)

    yield Case("batchnorm", inputs, args, in_torch, in_jax, note=note)
    yield Case("batchnorm_bp", [*inputs, draw.tensor(x.shape)], args, torch_gradient, note=note)


def _lrn(draw: Draw, axis: int, beta: float) -> Iterator[Case]:
    x = draw.tensor(draw.shape(4))
    args = {"depth": 2, "alpha": 0.02, "beta": beta, "dimension": axis}
    note, window = f"axis {axis} beta {beta}", [5 if other == axis else 1 for other in range(4)]

    def in_torch(torch, x):
        y = torch.nn.functional.local_response_norm(x.movedim(axis, 1), 5, 0.1, beta)
        return y.movedim(1, axis).contiguous()

    def in_jax(jax, x):
        sums = jax.lax.reduce_window(x * x, 0.0, jax.lax.add, window, [1] * 4, "SAME")
        return x * (1 + 0.02 * sums) ** -beta

    node = Onnx("LRN", size=5, alpha=0.1, beta=beta) if axis == 1 else None
    yield Case("lrn", [x], args, in_torch, in_jax, onnx=node, note=note)
    backward = torch_backward(in_torch), jax_backward(in_jax)
    yield Case("lrn_bp", [x, draw.tensor(x.shape)], args, *backward, note=note)


def _both_ways(draw: Draw) -> Iterator[Case]:
    lengths = [draw.choice(3, 5, 10), draw.choice(32, 50, 64), draw.choice(128, 384, 1000, 1536)]
    tables = [(max(2, draw.size // length), length) for length in lengths]
    for shape in tables:
        yield from _softmax(draw, shape, 1)
    yield from _softmax(draw, draw.shape(2), 0)
    yield from _softmax(draw, draw.shape(3), 1)
    yield from _softmax(draw, tables[0][::-1], 0)
    for axis in (0, 1):
        yield from _standardize(draw, draw.shape(2), axis)
    for shape in tables[1:]:
        yield from _layer_norm(draw, shape)
    for axis in (1, 3):
        yield from _batchnorm(draw, axis)
        yield from _lrn(draw, axis, draw.choice(0.5, 0.6, 0.75))


def cases(draw: Draw) -> Iterator[Case]:
    return takeable(draw, _both_ways(draw))
