import math
from collections.abc import Iterator

from benchmarks.sweep.cases import Case, Draw, takeable


def slicings(draw: Draw) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """Shapes with the axes of their slices: all, inner, outer, middle, apart, short and long."""
    few = int(draw.random.integers(2, 9))
    many = max(1, draw.size // few)
    yield draw.shape(2), (0, 1)
    yield draw.shape(2), (1,)
    yield draw.shape(2), (0,)
    yield draw.shape(3), (1,)
    yield draw.shape(3), (0, 2)
    yield draw.shape(4), (0, 2)
    for shape in ((many, few), (few, many)):
        yield shape, (0,)
        yield shape, (1,)


def _rows(draw: Draw, shape: tuple[int, ...], axes: tuple[int, ...]) -> Iterator[Case]:
    x, grad = draw.tensor(shape), draw.tensor(shape)
    length = math.prod(shape[axis] for axis in axes)
    limit, note = 0.3 * length**0.5, f"axes {list(axes)}"

    def torch_clip(torch, x):
        norm = torch.linalg.vector_norm(x, dim=axes, keepdim=True)
        return x * (limit / norm).clamp_(max=1)

    def torch_gradient(torch, x, grad):
        norm = torch.linalg.vector_norm(x, dim=axes, keepdim=True)
        along = (x * grad).sum(axes, keepdim=True) / norm / norm * (norm > limit)
        return torch.addcmul(grad, x, along, value=-1).mul_((limit / norm).clamp_(max=1))

    def total(jax, x):
        return x.sum(axes, jax.numpy.promote_types(x.dtype, "float32"), keepdims=True)

    def jax_clip(jax, x):
        factor = jax.numpy.minimum(limit * jax.lax.rsqrt(total(jax, x * x)), 1)
        return x * factor.astype(x.dtype)

    def jax_gradient(jax, x, grad):
        squares = total(jax, x * x)
        factor = jax.numpy.minimum(limit * jax.lax.rsqrt(squares), 1)
        along = jax.numpy.where(factor < 1, total(jax, x * grad) / squares, 0)
        return ((grad - x * along) * factor).astype(x.dtype)

    for op, value in (("clipbynorm", limit), ("clipbyavgnorm", limit / length)):
        args = {"clip_value": value, "dimensions": axes}
        yield Case(op, [x], args, torch_clip, jax_clip, note=note)
        yield Case(f"{op}_bp", [x, grad], args, torch_gradient, jax_gradient, note=note)


def _torch_global(torch, *tensors):
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(tensors)))
    return [*torch._foreach_mul(tensors, (1 / norm).clamp(max=1)), norm]


def _jax_global(jax, *tensors):
    norm = jax.numpy.sqrt(sum((x * x).sum() for x in tensors))
    return [*(x * jax.numpy.minimum(1 / norm, 1) for x in tensors), norm]


def cases(draw: Draw) -> Iterator[Case]:
    for number, (shape, axes) in enumerate(slicings(draw)):
        rows = takeable(draw, _rows(draw, shape, axes))
        yield from (row for row in rows if number == 1 or "avg" not in row.op)
    tensors = [draw.tensor(draw.shape(2, max(1, draw.size // part))) for part in (1, 3, 50)]
    yield Case("clip_by_global_norm", tensors, {"clip_value": 1}, _torch_global, _jax_global)
