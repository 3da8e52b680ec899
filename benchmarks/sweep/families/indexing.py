from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx
from ops_core.dtypes import Array


def _adding(draw: Draw, op_type: str, **attributes: int) -> Onnx | None:
    """ONNX Runtime cannot add float16 in a scatter, and may crash while it says so."""
    return None if draw.dtype.name == "float16" else Onnx(op_type, reduction="add", **attributes)


def cases(draw: Draw) -> Iterator[Case]:
    for width in (1, 4, draw.choice(48, 100, 300)):
        yield from by_rows(draw, width)
    for axis in (0, 1):
        yield from by_elements(draw, axis)
    yield from by_coordinates(draw)
    yield from partitions(draw)


def by_rows(draw: Draw, width: int) -> Iterator[Case]:
    x = draw.tensor((max(1, draw.size // width), width))
    indices, updates = draw.random.integers(0, len(x), len(x)), draw.tensor(x.shape)
    yield Case(
        "gather",
        [x, indices],
        torch=lambda torch, x, i: x.index_select(0, i),
        jax=lambda jax, x, i: x[i],
        numpy=lambda np, x, i: x.take(i, 0),
        onnx=Onnx("Gather"),
    )
    yield Case(
        "scatter_add",
        [x, indices, updates],
        torch=lambda torch, x, i, u: x.index_add(0, i, u),
        jax=lambda jax, x, i, u: x.at[i].add(u),
    )
    yield Case(
        "scatter_max",
        [x, indices, updates],
        torch=lambda torch, x, i, u: x.scatter_reduce(0, i[:, None].expand_as(u), u, "amax"),
        jax=lambda jax, x, i, u: x.at[i].max(u),
    )
    yield Case(
        "scatter_upd",
        [x, draw.random.permutation(len(x)), updates],
        torch=lambda torch, x, i, u: x.index_copy(0, i, u),
        jax=lambda jax, x, i, u: x.at[i].set(u),
    )


def by_elements(draw: Draw, axis: int) -> Iterator[Case]:
    x = draw.tensor(draw.shape(2))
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
    yield Case(
        "scatter_nd_add",
        [x, indices, draw.tensor((len(indices), x.shape[2]))],
        torch=lambda torch, x, i, u: x.index_put((i[:, 0], i[:, 1]), u, accumulate=True),
        jax=lambda jax, x, i, u: x.at[i[:, 0], i[:, 1]].add(u),
        onnx=_adding(draw, "ScatterND"),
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

    yield Case("dynamic_stitch", [*places, *(x[listed] for listed in places)], numpy=stitched)
    yield Case(
        "invert_permutation",
        [draw.random.permutation(draw.size // 2)],
        torch=lambda torch, x: torch.empty_like(x).scatter_(0, x, torch.arange(len(x))),
    )
