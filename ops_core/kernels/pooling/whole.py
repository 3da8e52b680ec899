"""The gradient of a global maximum with the channels last, in one pass over the images."""

import math

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import as_int32, where
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.ordering import beats
from ops_core.kernels.simd import get, load, prefetch, put, splat, stack, store
from ops_core.kernels.target import LANES

WIDEST = 1024  # elements that keep a maximum each
_AHEAD = 1024

_beats = lanewise(beats)


@kernel
def award_whole(start: int, stop: int, together: int, x: Array, grad: Array, out: Array) -> None:
    """An item is an image of [pixels, channels], read as rows of pixels that lie `together`."""
    _, pixels, channels = x.shape
    maxima, rows = stack(WIDEST, x), stack(WIDEST, as_int32(0))
    width, size = together * channels, pixels * channels
    for image in range(start, stop):
        for k in range(0, width, LANES):
            store(maxima, k, splat(-math.inf))
            store(rows, k, splat(0))
        for row in range(-(-pixels // together)):
            first, length = image * size + row * width, min(width, size - row * width)
            for k in range(0, length, LANES):
                prefetch(x, first + k + _AHEAD)
                prefetch(out, first + k + _AHEAD)
                cells, leaders = load(x, first + k, length - k, -math.inf), load(maxima, k)
                wins = _beats(cells, leaders)
                store(maxima, k, where(wins, cells, leaders))
                store(rows, k, where(wins, as_int32(row), load(rows, k)))
                store(out, first + k, splat(0), length - k)
        for channel in range(channels):
            best, place = get(maxima, channel), get(rows, channel) * width + channel
            for k in range(channel + channels, width, channels):
                other, other_place = get(maxima, k), get(rows, k) * width + k
                if _beats(other, best) or (other_place < place and not _beats(best, other)):
                    best, place = other, other_place
            put(out, image * size + place, get(grad, image * channels + channel))
