from collections.abc import Iterator

import numpy as np

from benchmarks.sweep.cases import Case, Draw, Onnx, takeable


def cases(draw: Draw) -> Iterator[Case]:
    groups = transposes, parts, joins, uneven_joins, repeats, pads, blocks, creations, short_rows
    for group in groups:
        yield from takeable(draw, group(draw))


def transposes(draw: Draw) -> Iterator[Case]:
    def row(shape: tuple[int, ...], *axes: int, op: str = "transpose") -> Case:
        return Case(
            op,
            [draw.tensor(shape)],
            {"axes": axes},
            torch=lambda torch, x: x.permute(axes).contiguous(),
            jax=lambda jax, x: x.transpose(axes),
            onnx=Onnx("Transpose", perm=axes),
            note=str(axes),
        )

    side = 1 << draw.size.bit_length() // 2
    yield row(draw.shape(2), 1, 0)
    yield row((side, max(1, draw.size // side // 64 * 64)), 1, 0)
    for channels in (3, draw.choice(7, 11, 19), 64):
        image = draw.shape(2, max(1, draw.size // channels // 2))
        yield row((2, channels, *image), 0, 2, 3, 1)
        yield row((2, *image, channels), 0, 3, 1, 2)
    yield row(draw.shape(4), 0, 2, 1, 3)
    yield row(draw.shape(4), 3, 1, 0, 2)
    yield row(draw.shape(6), 3, 0, 5, 4, 2, 1, op="permute")
    yield row((*draw.shape(2, max(1, draw.size // 3)), 3), 2, 1, 0, op="permute")


def parts(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(3))
    size = [max(1, extent - 2) for extent in x.shape]
    key = tuple(slice(extent) for extent in size)
    args = {"begin": [0, 0, 0], "size": size}
    margins = [(0, extent - kept) for extent, kept in zip(x.shape, size, strict=True)]
    yield Case(
        "slice",
        [x],
        args,
        torch=lambda torch, x: x[key].contiguous(),
        jax=lambda jax, x: x[key],
        onnx=Onnx("Slice", [0, 0, 0], size),
    )
    yield Case(
        "slice_bp",
        [x, draw.tensor(size)],
        args,
        torch=lambda torch, x, g: torch.nn.functional.pad(g, sum(margins[::-1], ())),
        jax=lambda jax, x, g: jax.numpy.pad(g, margins),
    )
    alternate = {"begin": [0, 0, 0], "end": x.shape, "strides": [1, 1, 2]}
    yield Case(
        "strided_slice",
        [x],
        alternate,
        torch=lambda torch, x: x[:, :, ::2].contiguous(),
        jax=lambda jax, x: x[:, :, ::2],
    )
    yield Case(
        "strided_slice_bp",
        [x, x[:, :, ::2].copy()],
        alternate,
        torch=lambda torch, x, g: torch.ops.aten.slice_backward(g, x.shape, 2, 0, x.shape[2], 2),
        jax=lambda jax, x, g: jax.vjp(lambda x: x[:, :, ::2], x)[1](g),
    )
    yield Case(
        "reverse_bp",
        [x, draw.tensor(x.shape)],
        {"axes": 1},
        torch=lambda torch, x, g: g.flip(1),
        jax=lambda jax, x, g: jax.numpy.flip(g, 1),
    )
    for axis in (0, 2):
        yield Case(
            "reverse",
            [x],
            {"axes": axis},
            torch=lambda torch, x, axis=axis: x.flip(axis),
            jax=lambda jax, x, axis=axis: jax.numpy.flip(x, axis),
            note=f"axis {axis}",
        )
        yield Case(
            "roll",
            [x],
            {"shifts": 5, "axes": axis},
            torch=lambda torch, x, axis=axis: x.roll(5, axis),
            jax=lambda jax, x, axis=axis: jax.numpy.roll(x, 5, axis),
            note=f"axis {axis}",
        )
    lengths = draw.random.integers(1, x.shape[1] + 1, x.shape[0])
    yield Case(
        "reverse_sequence", [x, lengths], onnx=Onnx("ReverseSequence", batch_axis=0, time_axis=1)
    )


def joins(draw: Draw) -> Iterator[Case]:
    pieces = [draw.tensor(shape) for shape in [draw.shape(3, max(1, draw.size // 3))] * 3]
    for axis in (0, 2):
        whole = np.concatenate(pieces, axis)
        yield Case(
            "concat",
            pieces,
            {"axis": axis},
            torch=lambda torch, *x, axis=axis: torch.cat(x, axis),
            jax=lambda jax, *x, axis=axis: jax.numpy.concatenate(x, axis),
            onnx=Onnx("Concat", axis=axis),
            note=f"axis {axis}",
        )
        yield Case(
            "split",
            [whole],
            {"count": 3, "axis": axis},
            torch=lambda torch, x, axis=axis: torch.split_copy(x, x.shape[axis] // 3, axis),
            jax=lambda jax, x, axis=axis: jax.numpy.split(x, 3, axis),
            onnx=Onnx("Split", outputs=3, axis=axis, num_outputs=3),
            note=f"axis {axis}",
        )
    yield Case(
        "stack",
        pieces,
        {"axis": -1},
        torch=lambda torch, *x: torch.stack(x, -1),
        jax=lambda jax, *x: jax.numpy.stack(x, -1),
    )
    yield Case(
        "unstack",
        [np.stack(pieces, -1)],
        {"axis": -1},
        torch=lambda torch, x: torch.unbind_copy(x, -1),
        jax=lambda jax, x: jax.numpy.unstack(x, axis=-1),
    )


def uneven_joins(draw: Draw) -> Iterator[Case]:
    """Of a narrow matrix and a wider one."""
    widths = [draw.choice(1, 2, 3, 5), draw.choice(3, 8, 21, 70)]
    rows = max(1, draw.size // sum(widths))
    pieces, whole = [draw.tensor((rows, n)) for n in widths], draw.tensor((rows, sum(widths)))
    yield Case(
        "concat",
        pieces,
        {"axis": 1},
        torch=lambda torch, *x: torch.cat(x, 1),
        jax=lambda jax, *x: jax.numpy.concatenate(x, 1),
        onnx=Onnx("Concat", axis=1),
    )
    yield Case(
        "concat_bp",
        [*pieces, whole],
        {"axis": 1},
        torch=lambda torch, *x: torch.split_with_sizes_copy(x[-1], widths, 1),
        jax=lambda jax, *x: jax.numpy.split(x[-1], widths[:1], 1),
    )
    yield Case(
        "split_v",
        [whole, np.array(widths)],
        {"axis": 1},
        torch=lambda torch, x, _: torch.split_with_sizes_copy(x, widths, 1),
        jax=lambda jax, x, _: jax.numpy.split(x, widths[:1], 1),
        onnx=Onnx("Split", outputs=2, axis=1),
    )


def repeats(draw: Draw) -> Iterator[Case]:
    x = draw.tensor(draw.shape(2, max(1, draw.size // 6)))
    rows, columns = x.shape
    yield Case(
        "tile",
        [x],
        {"repeats": [2, 3]},
        torch=lambda torch, x: x.repeat(2, 3),
        jax=lambda jax, x: jax.numpy.tile(x, (2, 3)),
        onnx=Onnx("Tile", [2, 3]),
    )
    yield Case(
        "tile_bp",
        [x, draw.tensor((2 * rows, 3 * columns))],
        {"repeats": [2, 3]},
        torch=lambda torch, x, g: g.view(2, rows, 3, columns).sum((0, 2)),
        jax=lambda jax, x, g: g.reshape(2, rows, 3, columns).sum((0, 2)),
    )
    yield Case(
        "repeat",
        [x],
        {"repeats": 6, "axis": 1},
        torch=lambda torch, x: x.repeat_interleave(6, 1),
        jax=lambda jax, x: jax.numpy.repeat(x, 6, 1),
    )
    shape = (6, rows, columns)
    yield Case(
        "broadcast_to",
        [x, np.array(shape)],
        torch=lambda torch, x, _: x.expand(shape).contiguous(),
        jax=lambda jax, x, _: jax.numpy.broadcast_to(x, shape),
        onnx=Onnx("Expand"),
    )
    yield Case(
        "meshgrid",
        [draw.tensor([3 * rows]), draw.tensor([columns])],
        torch=lambda torch, *x: [y.contiguous() for y in torch.meshgrid(*x, indexing="xy")],
        jax=lambda jax, *x: jax.numpy.meshgrid(*x),
    )


def pads(draw: Draw) -> Iterator[Case]:
    x = draw.tensor([max(3, extent) for extent in draw.shape(3)])
    margins = [[0, 0], [1, 1], [2, 2]]
    for mode in ("constant", "reflect"):
        yield Case(
            "pad",
            [x, np.array(margins)],
            {"mode": mode},
            torch=lambda torch, x, _, mode=mode: torch.nn.functional.pad(x, (2, 2, 1, 1), mode),
            jax=lambda jax, x, _, mode=mode: jax.numpy.pad(x, margins, mode),
            note=mode,
        )
    image = draw.tensor([*(max(3, n) for n in draw.shape(2, max(1, draw.size // 3))), 3])
    border = [[2, 1], [1, 2], [0, 0]]
    yield Case(
        "mirror_pad",
        [image, np.array(border)],
        {"mode": "symmetric"},
        jax=lambda jax, x, _: jax.numpy.pad(x, border, "symmetric"),
        numpy=lambda np, x, _: np.pad(x, border, "symmetric"),
    )


def blocks(draw: Draw) -> Iterator[Case]:
    height, width = draw.shape(2, max(1, draw.size // 24))
    yield Case(
        "space_to_depth",
        [draw.tensor((2, 3, 2 * height, 2 * width))],
        {"block_size": 2, "mode": "CRD"},
        torch=lambda torch, x: torch.pixel_unshuffle(x, 2),
        jax=lambda jax, x: x.reshape(6, height, 2, width, 2).transpose(0, 2, 4, 1, 3),
    )
    yield Case(
        "depth_to_space",
        [draw.tensor((2, 12, height, width))],
        {"block_size": 2, "mode": "CRD"},
        torch=lambda torch, x: torch.pixel_shuffle(x, 2),
        jax=lambda jax, x: x.reshape(6, 2, 2, height, width).transpose(0, 3, 1, 4, 2),
        onnx=Onnx("DepthToSpace", blocksize=2, mode="CRD"),
    )
    factors, order, none = (2, height, 2, width, 2, 3), (2, 4, 0, 1, 3, 5), np.zeros((2, 2), int)
    yield Case(
        "space_to_batch",
        [draw.tensor((2, 2 * height, 2 * width, 3)), none],
        {"block_size": 2},
        torch=lambda torch, x, _: x.view(factors).permute(order).contiguous(),
        jax=lambda jax, x, _: x.reshape(factors).transpose(order),
    )
    grid, inverse = (2, 2, 2, height, width, 3), (2, 3, 0, 4, 1, 5)
    yield Case(
        "batch_to_space",
        [draw.tensor((8, height, width, 3)), none],
        {"block_size": 2},
        torch=lambda torch, x, _: x.view(grid).permute(inverse).contiguous(),
        jax=lambda jax, x, _: x.reshape(grid).transpose(inverse),
    )
    channels = draw.choice(1, 5, 24)
    steps = max(1, draw.size // (12 * channels))
    yield Case(
        "space_to_batch_nd",
        [draw.tensor((4, 3 * steps - 1, channels)), np.array([3]), np.array([[0, 1]])],
        torch=lambda torch, x, *_: (
            torch.nn.functional.pad(x, (0, 0, 0, 1))
            .view(4, steps, 3, -1)
            .movedim(2, 0)
            .contiguous()
        ),
        jax=lambda jax, x, *_: (
            jax.numpy.pad(x, [(0, 0), (0, 1), (0, 0)])
            .reshape(4, steps, 3, -1)
            .transpose(2, 0, 1, 3)
        ),
    )
    yield Case(
        "batch_to_space_nd",
        [draw.tensor((12, steps, channels)), np.array([3]), np.array([[0, 1]])],
        torch=lambda torch, x, *_: (
            x.view(3, 4, steps, -1).movedim(0, 2).flatten(1, 2)[:, :-1].clone()
        ),
        jax=lambda jax, x, *_: (
            x.reshape(3, 4, steps, -1).transpose(1, 2, 0, 3).reshape(4, 3 * steps, -1)[:, :-1]
        ),
    )


def creations(draw: Draw) -> Iterator[Case]:
    size, name = draw.size, draw.dtype.name
    yield Case(
        "ones_as",
        [draw.tensor([size])],
        torch=lambda torch, x: torch.ones_like(x),
        numpy=lambda np, x: np.ones_like(x),
    )
    shape = draw.shape(2)
    yield Case(
        "fill",
        [np.array(shape)],
        {"value": 3, "dtype": name},
        torch=lambda torch, _: torch.full(shape, 3, dtype=getattr(torch, name)),
        jax=lambda jax, _: jax.numpy.full(shape, 3, name),
        numpy=lambda np, _: np.full(shape, 3, name),
    )
    yield Case(
        "range",
        [],
        {"limit": size, "dtype": name},
        torch=lambda torch: torch.arange(size, dtype=getattr(torch, name)),
        jax=lambda jax: jax.numpy.arange(size, dtype=name),
    )
    yield Case(
        "lin_space",
        [],
        {"start": 1, "stop": 9, "count": size, "dtype": name},
        torch=lambda torch: torch.linspace(1, 9, size, dtype=getattr(torch, name)),
    )
    depth = draw.choice(10, 37, 100)
    labels = draw.random.integers(0, depth, max(1, size // depth))
    yield Case(
        "onehot",
        [labels],
        {"depth": depth, "dtype": name},
        jax=lambda jax, x: jax.nn.one_hot(x, depth, dtype=name),
        onnx=Onnx("OneHot", depth, np.array([0, 1], name)),
        note=f"depth {depth}",
    )
    yield Case(
        "sequence_mask",
        [labels],
        {"max_length": 4 * depth},
        torch=lambda torch, x: torch.arange(4 * depth) < x[:, None],
        jax=lambda jax, x: jax.numpy.arange(4 * depth) < x[:, None],
    )
    yield Case(
        "Where",
        [draw.random.random(draw.shape(2, max(1, size // 2))) < 0.3],
        torch=lambda torch, x: torch.nonzero(x).contiguous(),
        numpy=lambda np, x: np.ascontiguousarray(np.argwhere(x)),
    )


def short_rows(draw: Draw) -> Iterator[Case]:
    width = draw.choice(3, 5, 10)
    x, margins = (
        draw.tensor((*draw.shape(2, max(1, draw.size // width)), width)),
        [[0, 0], [0, 0], [1, 1]],
    )
    yield Case(
        "transpose",
        [x],
        {"axes": (1, 0, 2)},
        torch=lambda torch, x: x.transpose(0, 1).contiguous(),
        jax=lambda jax, x: x.transpose(1, 0, 2),
        note="(1, 0, 2)",
    )
    yield Case(
        "pad",
        [x, np.array(margins)],
        torch=lambda torch, x, _: torch.nn.functional.pad(x, (1, 1)),
        jax=lambda jax, x, _: jax.numpy.pad(x, margins),
        note="last axis",
    )
