from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import Array, is_float

# A peer's formula, written once for PyTorch and for JAX's NumPy.
Formula = Callable[..., Any]


def cases(draw: Draw) -> Iterator[Case]:
    yield from _matrix_products(draw)
    if is_float(draw.dtype):
        yield from _layers(draw)
        yield from _attention(draw)


def _values(draw: Draw, *shapes: tuple[int, ...]) -> list[Array]:
    return [draw.tensor(shape, -1, 1) for shape in shapes]


def _matrix_products(draw: Draw) -> Iterator[Case]:
    rows, depth = draw.shape(2)
    side, few = min(rows, depth), int(draw.random.integers(4, 20))
    small, medium = int(draw.random.integers(2, 9)), int(draw.random.integers(20, 100))
    for note, shapes in {
        "matrices": [(rows, depth), (depth, side)],
        "matrix, vector": [(rows, depth), (depth,)],
        "vector, matrix": [(rows,), (rows, depth)],
        "few rows": [(few, rows), (rows, depth)],
        "few columns": [(rows, depth), (depth, few // 2)],
        "short rows": [(1 + draw.size // few, few), (few, small)],
        "little depth": [(rows, few), (few, depth)],
        "small batches": [(1 + draw.size // small**2, small, small)] * 2,
        "medium batches": [(1 + draw.size // medium**2, medium, medium)] * 2,
    }.items():
        yield Case(
            "matmul",
            _values(draw, *shapes),
            torch=lambda torch, x, y: x @ y,
            jax=lambda jax, x, y: x @ y,
            numpy=(lambda np, x, y: x @ y) if draw.dtype.name in ("float32", "float64") else None,
            onnx=Onnx("MatMul"),
            note=note,
        )


def _with_gradient(
    op: str, inputs: list[Array], grad: Array | None, formula: Formula, **args: Any
) -> Iterator[Case]:
    """`formula` takes the library's array module and its softmax, then the inputs."""

    def in_torch(torch: Any, *given: Any) -> Any:
        return formula(torch, torch.softmax, *given)

    def in_jax(jax: Any, *given: Any) -> Any:
        return formula(jax.numpy, jax.nn.softmax, *given)

    def torch_gradient(torch: Any, *given: Any) -> Any:
        with torch.enable_grad():
            leaves = [x.detach().requires_grad_() for x in given[:-1]]
            return torch.autograd.grad(in_torch(torch, *leaves), leaves, given[-1])

    def jax_gradient(jax: Any, *given: Any) -> Any:
        return jax.vjp(lambda *leaves: in_jax(jax, *leaves), *given[:-1])[1](given[-1])

    yield Case(op, inputs, args, torch=in_torch, jax=in_jax)
    if grad is not None:
        yield Case(f"{op}_bp", [*inputs, grad], args, torch=torch_gradient, jax=jax_gradient)


def _layers(draw: Draw) -> Iterator[Case]:
    rows, depth = draw.shape(2)
    side = min(rows, depth)
    x, weights, bias, grad = _values(draw, (rows, depth), (depth, side), (side,), (rows, side))
    yield Case(
        "xw_plus_b",
        [x, weights, bias],
        torch=lambda torch, x, weights, bias: torch.addmm(bias, x, weights),
        jax=lambda jax, x, weights, bias: x @ weights + bias,
        onnx=Onnx("Gemm"),
    )
    for op, inputs in (("matmul_bp", [x, weights]), ("xw_plus_b_bp", [x, weights, bias])):

        def gradients(_: Any, x: Any, weights: Any, *rest: Any) -> list[Any]:
            return [rest[-1] @ weights.T, x.T @ rest[-1], *(rest[-1].sum(0) for _ in rest[1:])]

        yield Case(op, [*inputs, grad], torch=gradients, jax=gradients)
    i, j, k = draw.shape(3)
    x, y, grad = _values(draw, (i, j, k), (k, j, i), (j, j))
    yield from _with_gradient(
        "tensormmul",
        [x, y],
        grad,
        lambda xp, _, x, y: xp.tensordot(x, y, ([0, 2], [2, 0])),
        dimensions_x=[0, 2],
        dimensions_y=[2, 0],
    )
    equation = "ibk,kbj->bij"
    yield from _with_gradient(
        "einsum", [x, y], None, lambda xp, _, x, y: xp.einsum(equation, x, y), equation=equation
    )


def _attend(xp: Any, softmax: Any, queries: Any, keys: Any, values: Any) -> Any:
    rows = [xp.swapaxes(x, -1, -2) for x in (queries, keys, values)]
    if xp.__name__ == "torch":
        fused = xp.nn.functional.scaled_dot_product_attention(*(x.contiguous() for x in rows))
        return fused.mT.contiguous()
    return values @ softmax(rows[1] @ queries * queries.shape[-2] ** -0.5, -2)


def _attend_with_heads(xp: Any, softmax: Any, *given: Any) -> Any:
    heads = [xp.einsum("hpf,bft->bhpt", given[3 + k], given[k]) for k in range(3)]
    joined = _attend(xp, softmax, *heads)
    return given[6].T @ joined.reshape(len(joined), -1, joined.shape[-1])


def _attention(draw: Draw) -> Iterator[Case]:
    heads, size = draw.choice(2, 4, 6), draw.choice(16, 32, 64)
    steps = min(int(draw.random.integers(50, 200)), 1 + draw.size // (heads * size))
    batch, features = max(1, draw.size // (heads * steps * max(size, steps))), heads * size
    *inputs, grad = _values(draw, *[(batch, heads, size, steps)] * 4)
    yield from _with_gradient("dot_product_attention", inputs, grad, _attend)
    *inputs, grad = _values(draw, *[(batch, features, steps)] * 4)
    shapes = [*[(heads, size, features)] * 3, (features, features)]
    inputs += [draw.tensor(shape, -0.1, 0.1) for shape in shapes]
    yield from _with_gradient("multi_head_dot_product_attention", inputs, grad, _attend_with_heads)
