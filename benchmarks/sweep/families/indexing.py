from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import Array, Shape, is_float


def _adding(draw: Draw, op_type: str, **attributes: int) -> Onnx | None:
    """ONNX Runtime cannot add float16 in a scatter, and may crash while it says so."""
    return None if draw.dtype.name == "float16" else Onnx(op_type, reduction="add", **attributes)


def _at(name: str) -> Callable[..., Any]:
    return lambda jax, x, i, u: getattr(x.at[i], name)(u)


def _reducing(name: str) -> Callable[..., Any]:
    return lambda torch, x, i, u: x.scatter_reduce(0, i[:, None].expand_as(u), u, name)


# For each scatter of rows, PyTorch's function and JAX's name.
_ROW_PEERS: dict[str, tuple[Callable[..., Any] | None, str]] = {
    "add": (lambda torch, x, i, u: x.index_add(0, i, u), "add"),
    "sub": (lambda torch, x, i, u: x.index_add(0, i, u, alpha=-1), "subtract"),
    "mul": (_reducing("prod"), "multiply"),
    "div": (None, "divide"),
    "max": (_reducing("amax"), "max"),
    "min": (_reducing("amin"), "min"),
    "upd": (lambda torch, x, i, u: x.index_copy(0, i, u), "set"),
}


def cases(draw: Draw) -> Iterator[Case]:
    for width in (1, 4, draw.choice(3, 10, 16), draw.choice(48, 100, 300)):
        yield from by_rows(draw, width)
    for axis in (0, 1):
        yield from by_elements(draw, draw.shape(2), axis)
    short = draw.choice(3, 10, 37)
    yield from by_elements(draw, (max(1, draw.size // short), short), 1)
    yield from by_coordinates(draw)
    yield from partitions(draw)


def by_rows(draw: Draw, width: int) -> Iterator[Case]:
    x = draw.tensor((max(1, draw.size // width), width))
    indices, updates = draw.random.integers(0, len(x), len(x)), draw.tensor(x.shape, 0.5, 2)
    for op in ("gather", "embedding_lookup"):
        yield Case(
            op,
            [x, indices if op == "gather" else indices.astype(np.int32)],
            torch=lambda torch, x, i: x.index_select(0, i),
            jax=lambda jax, x, i: x[i],
            numpy=lambda np, x, i: x.take(i, 0),
            onnx=Onnx("Gather"),
        )
    for how, (by_torch, jax_name) in _ROW_PEERS.items():
        if how != "div" or is_float(draw.dtype):
            listed = draw.random.permutation(len(x)) if how == "upd" else indices
            yield Case(f"scatter_{how}", [x, listed, updates], torch=by_torch, jax=_at(jax_name))


def by_elements(draw: Draw, shape: Shape, axis: int) -> Iterator[Case]:
    x = draw.tensor(shape)
    indices = draw.random.integers(0, x.shape[axis], x.shape)
    yield Case(
        "gather_elements",
        [x, indices],
        {"axis": axis},
        torch=lambda torch, x, i: x.gather(axis, i),
        jax=lambda jax, x, i: jax.numpy.take_along_axis(x, i, axis),
        onnx=Onnx("GatherElements", axis=axis),
        note=f"axis {axis}",
    )
    yield Case(
        "scatter_elements",
        [x, indices, draw.tensor(x.shape)],
        {"axis": axis, "reduction": "add"},
        torch=lambda torch, x, i, u: x.scatter_add(axis, i, u),
        onnx=_adding(draw, "ScatterElements", axis=axis),
        note=f"axis {axis}",
    )
    if axis:
        yield Case(
            "gather",
            [x, indices[0]],
            {"axis": 1},
            torch=lambda torch, x, i: x.index_select(1, i),
            jax=lambda jax, x, i: x[:, i],
            numpy=lambda np, x, i: x.take(i, 1),
            note="axis 1",
        )


def by_coordinates(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(3))
    indices = draw.random.integers(0, x.shape[:2], (x.shape[0] * x.shape[1], 2))
    yield Case(
        "gather_nd",
        [x, indices],
        torch=lambda torch, x, i: x[i[:, 0], i[:, 1]],
        jax=lambda jax, x, i: x[i[:, 0], i[:, 1]],
        onnx=Onnx("GatherND"),
    )
    updates = draw.tensor((len(indices), x.shape[2]))

    def added(torch: Any, x: Any, i: Any, u: Any) -> Any:
        return x.index_put((i[:, 0], i[:, 1]), u, accumulate=True)

    def paired(name: str) -> Callable[..., Any]:
        return lambda jax, x, i, u: _at(name)(jax, x, (i[:, 0], i[:, 1]), u)

    inputs = [x, indices, updates]
    yield Case(
        "scatter_nd_add", inputs, torch=added, jax=paired("add"), onnx=_adding(draw, "ScatterND")
    )
    yield Case("scatter_nd_sub", inputs, jax=paired("subtract"))
    yield Case(
        "scatter_nd",
        [indices, updates, np.array(x.shape)],
        torch=lambda torch, i, u, _: added(torch, u.new_zeros(x.shape), i, u),
        jax=lambda jax, i, u, _: paired("add")(jax, jax.numpy.zeros(x.shape, u.dtype), i, u),
    )
    distinct = draw.random.permutation(np.argwhere(np.ones(x.shape[:2])))
    yield Case(
        "scatter_nd_update",
        [x, distinct, updates],
        torch=lambda torch, x, i, u: x.index_put((i[:, 0], i[:, 1]), u),
        jax=paired("set"),
        onnx=Onnx("ScatterND"),
    )


def partitions(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(2))
    owners = draw.random.integers(0, 3, len(x))
    places = [np.flatnonzero(owners == part) for part in range(3)]
    yield Case(
        "dynamic_partition",
        [x, owners],
        {"count": 3},
        torch=lambda torch, x, i: [x[i == part] for part in range(3)],
        numpy=lambda np, x, i: [x[i == part] for part in range(3)],
    )

    def stitched(_: object, *given: Array) -> Array:
        out = np.empty_like(x)
        for listed, data in zip(given[:3], given[3:], strict=True):
            out[listed] = data
        return out

    def rejoined(_: object, x: Array, owners: Array, *grads: Array) -> Array:
        return stitched(np, *(owners == part for part in range(3)), *grads)

    parts = [x[listed] for listed in places]
    yield Case("dynamic_stitch", [*places, *parts], numpy=stitched)
    yield Case("dynamic_partition_bp", [x, owners, *parts], {"count": 3}, numpy=rejoined)
    yield Case(
        "invert_permutation",
        [draw.random.permutation(draw.size // 2)],
        torch=lambda torch, x: torch.empty_like(x).scatter_(0, x, torch.arange(len(x))),
    )
