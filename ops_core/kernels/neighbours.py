"""Local response normalisation and its gradient, a tile of all channels at a time, in float64."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import as_float64
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.simd import Vector, device, load, prefetch, splat, store
from ops_core.kernels.target import LANES


class Tiles(NamedTuple):
    """Of x as [outer, channels, inner]. A tile is `runs` runs of `width` elements.

    Either a run holds all channels and `across` is 1, or it is a piece of one channel. In a stage,
    zeros lie around the channels as far as a window reaches.
    """

    total: int  # runs, down the whole tensor
    runs: int
    across: int
    width: int
    pitch: int  # from run to run
    stage_pitch: int
    step: int  # from channel to channel, in a stage
    before: int
    after: int
    stage_size: int


@device
def _window_sum(stages: Array, at: int, step: int, before: int, after: int) -> Vector:
    total = load(stages, at - before * step)
    for k in range(1 - before, after + 1):
        total += load(stages, at + k * step)
    return total


@kernel_family
def local_responses(inverse_power: Formula, is_gradient: bool) -> Callable[..., None]:
    """`stages` holds the squares; for the gradient also each channel's pull and its direct part."""

    def body(
        start: int,
        stop: int,
        tiles: Tiles,
        numbers: tuple[float, float, float],
        stages: Array,
        x: Array,
        grad: Array,
        out: Array,
    ) -> None:
        total, most_runs, across, most_width, pitch, stage_pitch, step, before, after, size = tiles
        bias, alpha, beta = numbers
        margin = max(before, after) * step
        ahead = most_width if across > 1 else most_runs * pitch
        for at in range(0, size * (1 + is_gradient), LANES):
            store(stages, at, splat(0.0))
        for item in range(start, stop):
            top, left = item // across * most_runs, item % across * most_width
            runs, width = min(most_runs, total - top), min(most_width, pitch - left)
            for turn in range(2 + is_gradient):
                for run in range(runs):
                    for column in range(0, width, LANES):
                        at, count = (top + run) * pitch + left + column, width - column
                        spot, values = (
                            margin + run * stage_pitch + column,
                            as_float64(load(x, at, count)),
                        )
                        if turn == 0:
                            store(stages, spot, values * values)
                        elif turn == 1:
                            prefetch(x, at + ahead)
                            prefetch(out, at + ahead)
                            base = bias + alpha * _window_sum(stages, spot, step, before, after)
                            damping = inverse_power(base, splat(beta))[0]
                            if is_gradient:
                                prefetch(grad, at + ahead)
                                upstream = as_float64(load(grad, at, count))
                                pull = upstream * values * -beta * (damping / base)
                                store(stages, size + spot, pull, count)
                                store(stages, 2 * size + spot, upstream * damping, count)
                            else:
                                store(out, at, values * damping, count)
                        else:
                            pulls = _window_sum(stages, size + spot, step, after, before)
                            direct = load(stages, 2 * size + spot)
                            store(out, at, direct + 2 * alpha * values * pulls, count)

    return body
