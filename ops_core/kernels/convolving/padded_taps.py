"""What padding adds to depthwise sums that skipped it: NaN, from a factor that is not finite."""

from ops_core.dtypes import Array
from ops_core.kernels.convolving.taps import Line, Sweep
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import where
from ops_core.kernels.simd import Vector, device, load, mask_bits, scalar_like, splat, store
from ops_core.kernels.target import LANES


@device
def _is_padding(line: Line, cell: int, tap: int) -> bool:
    return not 0 <= cell * line.stride + tap * line.dilation - line.before < line.sources


@device
def _meets_padding(sweep: Sweep, pixel: int, tap: int) -> bool:
    depth, height, width, _, _, _ = sweep
    upper_tap, k = divmod(tap, width.kernel)
    i, j = divmod(upper_tap, height.kernel)
    row, column = divmod(pixel, width.results)
    plane, y = divmod(row, height.results)
    is_outside = _is_padding(depth, plane % depth.results, i) or _is_padding(height, y, j)
    return is_outside or _is_padding(width, column, k)


@device
def _times_zero(array: Array, at: int, count: int) -> Vector:
    return load(array, at, count) * splat(scalar_like(array, 0))


@device
def _spoil(out: Array, at: int, terms: Vector, count: int) -> None:
    store(out, at, where(terms != terms, terms, load(out, at, count)), count)


@kernel
def add_padded_taps(
    start: int, stop: int, sweep: Sweep, x: Array, weights: Array, out: Array
) -> None:
    """An item is a vector of channels. `out` may be finished, since a `Finish` keeps NaN."""
    channels = sweep.channels
    for tap in range(len(weights) // channels):
        for channel in range(start * LANES, stop * LANES, LANES):
            count = channels - channel
            terms = _times_zero(weights, tap * channels + channel, count)
            for pixel in range(len(out) // channels if mask_bits(terms != terms) else 0):
                if _meets_padding(sweep, pixel, tap):
                    _spoil(out, pixel * channels + channel, terms, count)


@kernel
def add_padded_gradients(
    start: int, stop: int, sweep: Sweep, may_hide: bool, x: Array, grad: Array, out: Array
) -> None:
    """As `add_padded_taps`, for the parts of the weights' gradient.

    What is not finite in `grad` shows in those, unless it `may_hide` in a window of padding alone.
    """
    channels, (parts, taps, room) = sweep.channels, out.shape
    for channel in range(start * LANES, stop * LANES, LANES):
        count, signs = channels - channel, splat(scalar_like(out, 0))
        for row in range(parts * taps):
            signs += _times_zero(out, row * room + channel, count)
        for pixel in range(len(grad) // channels if may_hide or mask_bits(signs != signs) else 0):
            terms = _times_zero(grad, pixel * channels + channel, count)
            for tap in range(taps if mask_bits(terms != terms) else 0):
                if _meets_padding(sweep, pixel, tap):
                    _spoil(out, tap * room + channel, terms, count)
