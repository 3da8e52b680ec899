"""Winograd's F(2x2, 3x3): 16 products for a 2x2 patch of the result, where the direct sum takes 36.

Its coefficients are 1 and 1/2, so it rounds about as the direct sum does, and each result depends
only on its own window. It turns infinities into NaN, so a patch that is not finite is summed again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.products.tiles import (
    Finish,
    Operands,
    Runs,
    bias_at,
    prefetch_result,
    store_finished,
    tile_product,
)
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    load_fields,
    mask_bits,
    opaque,
    prefetch,
    scalar_like,
    splat,
    store_fields,
    subroutine,
)
from ops_core.kernels.target import LANES

POINTS = 16
Grid = tuple[tuple[Expr, ...], ...]


class Patching(NamedTuple):
    """An item is a block of patches and a panel of output channels."""

    top: int  # padding
    left: int
    block: int
    pitch: int  # from one transformed patch to the next


class Places(NamedTuple):
    """The tables of `tile_product`."""

    patches: Array  # for each point
    depths: Array  # one 0, since the channels are one run


def _both_ways(transform: Callable[..., tuple[Expr, ...]], grid: Grid) -> tuple[Expr, ...]:
    """`transform` down the columns and along the rows, as a flat tuple."""
    columns = [transform(*column) for column in zip(*grid, strict=True)]
    return tuple(value for row in zip(*columns, strict=True) for value in transform(*row))


@lanewise
def _of_weights(*grid: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return _both_ways(lambda a, b, c: (a, (a + c + b) * 0.5, (a + c - b) * 0.5, c), grid)


@lanewise
def _of_inputs(*grid: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return _both_ways(lambda a, b, c, d: (a - c, b + c, c - b, b - d), grid)


@lanewise
def _of_products(*grid: tuple[Expr, ...]) -> tuple[Expr, ...]:
    return _both_ways(lambda a, b, c, d: (a + b + c, b - c - d), grid)


@lanewise
def _not_finite(values: tuple[Expr, ...]) -> Expr:
    total = sum(values[1:], values[0])
    return total - total != 0


@kernel
def transform_weights(start: int, stop: int, weights: Array, out: Array) -> None:
    """From [panels, 9, channels, width] to [panels, 16, channels, width]. An item is a row."""
    _, _, channels, width = weights.shape
    step = channels * width
    for item in range(start, stop):
        panel, channel = divmod(item, channels)
        for lane in range(channel * width, (channel + 1) * width, LANES):
            at = panel * 9 * step + lane
            points = _of_weights(
                load_fields(weights, at, step, 3),
                load_fields(weights, at + 3 * step, step, 3),
                load_fields(weights, at + 6 * step, step, 3),
            )
            store_fields(out, panel * POINTS * step + lane, step, points)


@device
def _cell(x: Array, image: int, row: int, column: int, channel: int) -> Vector:
    _, height, width, channels = x.shape
    if 0 <= row < height and 0 <= column < width:
        at = ((image * height + row) * width + column) * channels + channel
        return load(x, at, channels - channel)
    return splat(scalar_like(x, 0))


@device
def _cells(x: Array, image: int, row: int, column: int, channel: int) -> Any:
    return (
        _cell(x, image, row, column, channel),
        _cell(x, image, row, column + 1, channel),
        _cell(x, image, row, column + 2, channel),
        _cell(x, image, row, column + 3, channel),
    )


@device
def _corner(out: Array, patch: int) -> tuple[int, int, int]:
    """The image, row and column at which a patch of the result starts."""
    rest, across = divmod(patch, (out.shape[2] + 1) // 2)
    image, down = divmod(rest, (out.shape[1] + 1) // 2)
    return image, 2 * down, 2 * across


@device
def _transform_patch(x: Array, image: int, row: int, column: int, inputs: Array, at: int) -> None:
    _, height, width, channels = x.shape
    step, line = -(-channels // LANES) * LANES, width * channels
    is_inside = 0 <= row <= height - 4 and 0 <= column <= width - 4
    whole, corner = channels & -LANES if is_inside else 0, (image * height + row) * line
    for channel in range(0, whole, LANES):
        first = corner + column * channels + channel
        points = _of_inputs(
            load_fields(x, first, channels, 4),
            load_fields(x, first + line, channels, 4),
            load_fields(x, first + 2 * line, channels, 4),
            load_fields(x, first + 3 * line, channels, 4),
        )
        store_fields(inputs, at + channel, step, points)
    for channel in range(whole, step, LANES):
        points = _of_inputs(
            _cells(x, image, row, column, channel),
            _cells(x, image, row + 1, column, channel),
            _cells(x, image, row + 2, column, channel),
            _cells(x, image, row + 3, column, channel),
        )
        store_fields(inputs, at + channel, step, points)


@device
def _prefetch_result(out: Array, patch: int, first: int, count: int, finish: Finish) -> None:
    image, row, column = _corner(out, patch)
    _, height, width, outputs = out.shape
    for cell in range(4):
        at = ((image * height + row + cell // 2) * width + column + cell % 2) * outputs
        for channel in range(first, first + count, LANES):
            prefetch_result(out, at + channel, finish)


@device
def _prefetch_cells(x: Array, out: Array, patch: int) -> None:
    """Those that a patch is likely to be the first to read."""
    image, row, column = _corner(out, patch)
    _, height, width, channels = x.shape
    at = ((image * height + row + 1) * width + column) * channels
    for cell in range(at, at + 2 * channels, LANES):
        prefetch(x, cell)
        prefetch(x, cell + width * channels)


@subroutine
def _direct(x: Array, image: int, top: int, left: int, weights: Array, at: int) -> Vector:
    _, height, width, channels = x.shape
    total = splat(scalar_like(x, 0))
    for row in range(top, top + 3):
        for column in range(left, left + 3):
            is_inside = 0 <= row < height and 0 <= column < width
            cell_at = ((image * height + row) * width + column) * channels
            for channel in range(channels):
                value = get(x, cell_at + channel) if is_inside else scalar_like(x, 0)
                total = fma(value, load(weights, at), total)
                at += weights.shape[3]
    return total


@kernel_family
def winograd(tile_rows: int, vectors: int) -> Callable[..., None]:
    """`inputs` and `products` are scratch, for the transformed block."""
    multiply = tile_product(tile_rows, vectors)
    panel_width = vectors * LANES

    def body(
        start: int,
        stop: int,
        patching: Patching,
        places: Places,
        inputs: Array,
        products: Array,
        x: Array,
        weights: Array,
        points: Array,
        out: Array,
        finish: Finish,
    ) -> None:
        images, height, width, outputs = out.shape
        panels, _, channels, _ = points.shape
        top, left, block, pitch = patching
        patches = images * ((height + 1) // 2) * ((width + 1) // 2)
        # With constant steps, LLVM would move a pointer for every row.
        runs = Runs(channels, opaque(1), opaque(panel_width))
        product_step = (block + 1) * panel_width
        for item in range(start, stop):
            first, panel = item // panels * block, item % panels
            count, left_over = min(block, patches - first), outputs - panel * panel_width
            read_width = min(panel_width, -(-left_over // LANES) * LANES)
            pace = min(LANES, -(-panel_width * tile_rows // count))
            if item == start or panel == 0:
                for patch in range(-(-count // tile_rows) * tile_rows):
                    image, row, column = _corner(out, first + min(patch, count - 1))
                    _transform_patch(x, image, row - top, column - left, inputs, patch * pitch)
            for point in range(POINTS):
                for patch in range(first + point, first + count, POINTS):
                    _prefetch_result(out, patch, panel * panel_width, panel_width, finish)
                    if panel == panels - 1:
                        _prefetch_cells(x, out, patch + count)
                b_base = (panel * POINTS + point) * channels * panel_width
                for patch in range(0, count, tile_rows):
                    ahead = b_base + (panel_width + patch // tile_rows * pace) * channels
                    at = point * product_step + patch * panel_width
                    operands = Operands(
                        inputs, places.patches, point * block + patch, places.depths,
                        points, b_base, places.depths, channels, runs, channels,
                    )  # fmt: skip
                    multiply(products, at, operands, read_width, ahead, pace)
            for patch in range(count):
                image, row, column = _corner(out, first + patch)
                for lane in range(0, min(panel_width, left_over), LANES):
                    at, channel = patch * panel_width + lane, panel * panel_width + lane
                    sums = _of_products(
                        load_fields(products, at, product_step, 4),
                        load_fields(products, at + 4 * product_step, product_step, 4),
                        load_fields(products, at + 8 * product_step, product_step, 4),
                        load_fields(products, at + 12 * product_step, product_step, 4),
                    )
                    is_spoilt = mask_bits(_not_finite(sums)) != 0
                    bias = bias_at(finish, channel, outputs - channel)
                    for cell in range(4):
                        y, z = row + cell // 2, column + cell % 2
                        if y < height and z < width:
                            total = sums[cell]
                            if is_spoilt:
                                at = panel * 9 * channels * panel_width + lane
                                total = _direct(x, image, y - top, z - left, weights, at)
                            at = ((image * height + y) * width + z) * outputs + channel
                            store_finished(out, at, total + bias, outputs - channel, finish)

    return body
