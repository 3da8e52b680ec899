"""What padding adds to depthwise sums that skipped it: NaN, under a weight that is not finite."""

from ops_core.dtypes import Array
from ops_core.kernels.convolving.taps import Line, Sweep
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import where
from ops_core.kernels.simd import device, load, mask_bits, scalar_like, splat, store
from ops_core.kernels.target import LANES


@device
def _is_padding(line: Line, cell: int, tap: int) -> bool:
    return not 0 <= cell * line.stride + tap * line.dilation - line.before < line.sources


@kernel
def add_padded_taps(
    start: int, stop: int, sweep: Sweep, x: Array, weights: Array, out: Array
) -> None:
    """An item is a vector of channels. `out` may be finished, since a `Finish` keeps NaN."""
    depth, height, width, channels, _, _ = sweep
    zeros = splat(scalar_like(out, 0))
    for tap in range(len(weights) // channels):
        for channel in range(start * LANES, stop * LANES, LANES):
            count = channels - channel
            terms = load(weights, tap * channels + channel, count) * zeros
            if not mask_bits(terms != terms):
                continue
            upper_tap, k = divmod(tap, width.kernel)
            i, j = divmod(upper_tap, height.kernel)
            for row in range(len(out) // (width.results * channels)):
                plane, y = divmod(row, height.results)
                is_outside = _is_padding(depth, plane % depth.results, i) or _is_padding(
                    height, y, j
                )
                for column in range(width.results):
                    if is_outside or _is_padding(width, column, k):
                        at = (row * width.results + column) * channels + channel
                        store(out, at, where(terms != terms, terms, load(out, at, count)), count)
