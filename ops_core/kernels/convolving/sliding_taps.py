"""Depthwise convolutions with a small window that slides along a row, a vector of channels at once.

The window's weights, or their gradients, stay in registers, so a cell is read once for each row of
the window. Images are [batch, rows, columns, channels], and padding is skipped.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.alignment import align_spills
from ops_core.kernels.convolving.taps import Line
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.products.tiles import Finish, bias_at, clamped, store_finished
from ops_core.kernels.simd import device, get, load, prefetch, put, scalar_like, splat, stack, store
from ops_core.kernels.target import LANES


class Slide(NamedTuple):
    """The width has no dilation. If the window is transposed, neither has the height."""

    height: Line
    width: Line
    channels: int
    strip: int  # columns of the result, whose cells stay in a cache for all the channels
    pace: int  # the passes over a strip fetch the next row between them, this much for a column


@device
def _source_row(height: Line, transposed: bool, y: int, turn: int) -> tuple[int, int, bool]:
    """A row of the window, the row of the source nearest to where it lies, and if it lies there."""
    if transposed:
        source, tap = divmod(y + height.before, height.stride)
        source, tap = source - turn, tap + turn * height.stride
    else:
        source, tap = y * height.stride + turn * height.dilation - height.before, turn
    is_real = tap < height.kernel and 0 <= source < height.sources
    return min(tap, height.kernel - 1), min(max(source, 0), height.sources - 1), is_real


@device
def _fetched(slide: Slide, channel: int, left: int, right: int) -> int:
    """What the passes before this one have fetched."""
    return left * slide.channels + channel // LANES * (right - left) * slide.pace


@kernel_family
def slide_taps(tall: int, run: int, stride: int, transposed: bool) -> Callable[..., None]:
    """An item is a row of the result. The window has `tall` rows of `run` taps.

    A step reads some columns, adds them to the sums that are under way, and writes the oldest.
    """
    reads, writes = (1, stride) if transposed else (stride, 1)
    rows, under_way = -(-tall // writes), run if transposed else -(-run // stride)
    window_size, sums_size = rows * run * LANES, under_way * LANES

    @device
    def advance(
        slide: Slide, x: Array, out: Array, finish: Finish, own: Any, step: int, at_edge: bool
    ) -> None:
        (origins, limits, window, sums), channel, bias, (origin, left, right), ahead = own
        width, channels = slide.width, slide.channels
        column = step if transposed else step * stride - width.before
        result = step * stride - width.before if transposed else step - under_way + 1
        fetched = step * slide.pace
        for line in range(reads * reads):
            prefetch(x, ahead[0] + fetched * reads * reads + line * LANES)
        for phase in range(reads):
            if not at_edge or 0 <= column + phase < width.sources:
                for i in range(rows):
                    at = get(origins, i) + (column + phase) * channels + channel
                    cells = load(x, at, get(limits, i) - channel)
                    for slot in range(under_way):
                        j = slot if transposed else (under_way - 1 - slot) * stride + phase
                        if j < run:
                            at, factors = slot * LANES, load(window, (i * run + j) * LANES)
                            store(sums, at, fma(cells, factors, load(sums, at)))
        for slot in range(under_way):
            if slot < writes and (not at_edge or left <= result + slot < right):
                prefetch(out, ahead[1] + fetched * writes + slot * LANES)
                at, count = (origin + result + slot) * channels + channel, channels - channel
                total = load(sums, slot * LANES) + bias
                if at_edge:
                    store_finished(out, at, total, count, finish)
                else:
                    store(out, at, clamped(total, finish.low, finish.high), count)
            is_kept = slot + writes < under_way
            total = load(sums, (slot + writes) * LANES) if is_kept else splat(scalar_like(out, 0))
            store(sums, slot * LANES, total)

    def body(
        start: int, stop: int, slide: Slide, x: Array, weights: Array, out: Array, finish: Finish
    ) -> None:
        align_spills(out)
        height, width, channels, strip, _ = slide
        window, sums = stack(window_size, out), stack(sums_size, out)
        origins, taps, limits = stack(rows, 0), stack(rows, 0), stack(rows, 0)
        pitch, held = width.sources * channels, (origins, limits, window, sums)
        skipped, delay = (0, width.before) if transposed else (width.before, under_way - 1)
        image, y = divmod(start, height.results)
        for row in range(start, stop):
            for i in range(rows):
                tap, source, is_real = _source_row(height, transposed, y, i)
                put(origins, i, (image * height.sources + source) * pitch)
                put(taps, i, tap * run * channels)
                put(limits, i, channels if is_real else 0)
            next_x = get(origins, 0 if transposed else rows - 1) + pitch
            origin, next_out, left = row * width.results, (row + 1) * width.results * channels, 0
            while left < width.results:
                right = min(left + strip, width.results)
                first, end = (left + delay - under_way + 1) // writes, -(-(right + delay) // writes)
                # The inner steps read no padding, and write only within the strip.
                inner = max(-(-skipped // reads), -(-(left + delay) // writes))
                inner_end = min((width.sources + skipped) // reads, (right + delay) // writes)
                if finish.residual.size:  # rare, and a branch for it would slow the inner steps
                    inner_end = inner
                for channel in range(0, channels, LANES):
                    for i in range(rows):
                        for j in range(run):
                            at = get(taps, i) + j * channels + channel
                            factors = load(weights, at, get(limits, i) - channel)
                            store(window, (i * run + j) * LANES, factors)
                    for at in range(0, sums_size, LANES):
                        store(sums, at, splat(scalar_like(out, 0)))
                    done = _fetched(slide, channel, left, right) // writes - first * slide.pace
                    ahead = next_x + done * reads * reads, next_out + done * writes
                    bias, step = bias_at(finish, channel, channels - channel), first
                    own = held, channel, bias, (origin, left, right), ahead
                    while step < end:
                        if not inner <= step < inner_end:
                            advance(slide, x, out, finish, own, step, True)
                            step += 1
                            continue
                        while step < inner_end:
                            advance(slide, x, out, finish, own, step, False)
                            step += 1
                left = right
            image, y = (image, y + 1) if y + 1 < height.results else (image + 1, 0)

    return body


@kernel_family
def correlate_sliding(rows: int, run: int, stride: int) -> Callable[..., None]:
    """The gradient for the weights. Item i sums its share of rows into `out[i]`.

    That is [taps, channels], with the channels rounded up to whole vectors.
    """
    under_way = -(-run // stride)
    window_size, grads_size = rows * run * LANES, under_way * LANES

    @device
    def advance(slide: Slide, x: Array, grad: Array, own: Any, step: int, at_edge: bool) -> None:
        (origins, window, grads), channel, (origin, left, right), ahead = own
        width, channels = slide.width, slide.channels
        column, count = step * stride - width.before, channels - channel
        fetched = step * slide.pace
        for line in range(stride * stride):
            prefetch(x, ahead[0] + fetched * stride * stride + line * LANES)
        prefetch(grad, ahead[1] + fetched)
        result = min(step, right - 1) if at_edge else step
        newest = load(grad, (origin + result) * channels + channel, count)
        for slot in range(under_way):
            is_kept = slot + 1 < under_way
            store(grads, slot * LANES, load(grads, (slot + 1) * LANES) if is_kept else newest)
        for phase in range(stride):
            if not at_edge or 0 <= column + phase < width.sources:
                for i in range(rows):
                    cells = load(x, get(origins, i) + (column + phase) * channels + channel, count)
                    for slot in range(under_way):
                        age = under_way - 1 - slot
                        j = age * stride + phase
                        if j < run and (not at_edge or left <= step - age < right):
                            at, factors = (i * run + j) * LANES, load(grads, slot * LANES)
                            store(window, at, fma(cells, factors, load(window, at)))

    def body(start: int, stop: int, slide: Slide, x: Array, grad: Array, out: Array) -> None:
        align_spills(out)
        height, width, channels, strip, _ = slide
        window, grads = stack(window_size, out), stack(grads_size, out)
        origins, are_real = stack(rows, 0), stack(rows, 0)
        zeros, pitch = splat(scalar_like(out, 0)), width.sources * channels
        (parts, taps, room), total_rows = out.shape, grad.size // (width.results * channels)
        for part in range(start, stop):
            for at in range(part * taps * room, (part + 1) * taps * room, LANES):
                store(out, at, zeros)
            for row in range(part * total_rows // parts, (part + 1) * total_rows // parts):
                image, y = divmod(row, height.results)
                for i in range(rows):
                    _, source, is_real = _source_row(height, False, y, i)
                    put(origins, i, (image * height.sources + source) * pitch)
                    put(are_real, i, is_real)
                next_x, origin = get(origins, rows - 1) + pitch, row * width.results
                next_grad, left = (origin + width.results) * channels, 0
                while left < width.results:
                    right = min(left + strip, width.results)
                    inner = max(-(-width.before // stride), left + under_way - 1)
                    inner_end = min((width.sources + width.before) // stride, right)
                    for channel in range(0, channels, LANES):
                        for at in range(0, window_size, LANES):
                            store(window, at, zeros)
                        done = _fetched(slide, channel, left, right) - left * slide.pace
                        ahead, step = (next_x + done * stride * stride, next_grad + done), left
                        own = (origins, window, grads), channel, (origin, left, right), ahead
                        while step < right + under_way - 1:
                            if not inner <= step < inner_end:
                                advance(slide, x, grad, own, step, True)
                                step += 1
                                continue
                            while step < inner_end:
                                advance(slide, x, grad, own, step, False)
                                step += 1
                        for i in range(rows):
                            for j in range(run):
                                if get(are_real, i):
                                    at = (part * taps + i * run + j) * room + channel
                                    total = load(window, (i * run + j) * LANES)
                                    store(out, at, load(out, at) + total)
                    left = right

    return body
