"""Dividing each channel by a power of the sum of its neighbours' squares, with the gradient."""

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import FLOAT64, DType, Spec
from ops_core.families.jobs import Job, step
from ops_core.families.slices import derived_from
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.exponential import exp, log, power
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.lanes.formula import Formula, parameter
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.neighbours import Tiles, local_responses
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, apply, assemble, differentiable, gradients
from ops_core.trace.autodiff import alias
from ops_core.trace.tensor import Key

# Up to this many neighbours are added in one loop; longer windows are built by doubling.
_MOST_TERMS = 12
_LONGEST_TILED_WINDOW = 256
_TILE, _LARGEST_TILE = 2048, 2**16  # elements

Way = Callable[[Expr, Expr], Expr]


class Response(NamedTuple):
    before: int  # neighbours
    after: int
    bias: float
    alpha: float
    beta: float


def normalized_locally(x: Tensor, axis: int, response: Response) -> Tensor:
    """The result is laid out as x is."""
    order = sorted(range(x.ndim), key=lambda each: -x.view.strides[each])
    y = _in_order(x.transpose(order), order.index(axis), response)
    return y.transpose([order.index(each) for each in range(x.ndim)])


def _in_order(x: Tensor, axis: int, response: Response) -> Tensor:
    tiles = _tiles(x, axis, response.before, response.after)
    if tiles is None:
        return _in_steps(x, axis, response)

    def gradient_in_steps(x: Tensor, grad: Tensor) -> Tensor:
        source = alias(x)
        return gradients([_in_steps(source, axis, response)], [grad], [source])[0]

    def pullback(grad: Tensor) -> list[Tensor]:
        return [derived_from(gradient_in_steps, [x, grad], _by_tiles(tiles, response, x, grad))]

    return differentiable(_by_tiles(tiles, response, x), [x], pullback)


def _tiles(x: Tensor, axis: int, before: int, after: int) -> Tiles | None:
    channels, inner, reach = x.shape[axis], math.prod(x.shape[axis + 1 :]), max(before, after)
    if not x.size or before + after >= _LONGEST_TILED_WINDOW:
        return None
    if channels * min(inner, LANES) > _LARGEST_TILE:
        return None
    width = max(LANES, _TILE // channels // LANES * LANES)
    if inner > width:
        runs, pitch, stage_pitch, spacing = channels, inner, width, width
    else:
        width = pitch = channels * inner
        stage_pitch, spacing = rounded_up(width + reach * inner, LANES), inner
        runs = min(max(1, _TILE // stage_pitch), x.size // pitch)
    size = rounded_up(runs * stage_pitch + 2 * reach * spacing, LANES)
    across = -(-pitch // width)
    return Tiles(
        x.size // pitch, runs, across, width, pitch, stage_pitch, spacing, before, after, size
    )


def _by_tiles(tiles: Tiles, response: Response, x: Tensor, grad: Tensor | None = None) -> Tensor:
    before, after, *numbers = response
    is_gradient, cost = grad is not None, 16 + before + after
    job = Job(
        local_responses(_formula(_cheapest_way(response, x.dtype)), is_gradient),
        items=-(-tiles.total // tiles.runs) * tiles.across,
        cost=tiles.runs * tiles.width * cost,
        work=x.size * cost,
        settings=(tiles, tuple(map(float, numbers))),
        room=[Spec(FLOAT64, (1 + 2 * is_gradient, tiles.stage_size))],
        forwards=True,
    )
    flat = x.reshape([x.size])
    upstream = flat if grad is None else grad.reshape([x.size])
    return step(job, [flat, upstream], flat.spec).reshape(x.shape)


def _in_steps(x: Tensor, axis: int, response: Response) -> Tensor:
    before, after, *numbers = response
    wide = x.astype(FLOAT64)  # squares leave float32 long before the result does
    sums = _window_sums(wide * wide, axis, before, after)
    return apply(_damping(_cheapest_way(response, x.dtype)), wide, sums, *numbers).astype(x.dtype)


def _along(axis: int, start: int, length: int) -> Key:
    return (*[slice(None)] * axis, slice(start, start + length))


def _running_sums(x: Tensor, axis: int, window: int) -> Tensor:
    """Of each whole window. Nothing is subtracted, so a large value spoils no other window."""
    count = x.shape[axis] - window + 1
    if window <= _MOST_TERMS:
        return functools.reduce(operator.add, (x[_along(axis, k, count)] for k in range(window)))
    half = window // 2
    halves = _running_sums(x, axis, half)
    sums = halves[_along(axis, 0, count)] + halves[_along(axis, half, count)]
    return sums + x[_along(axis, window - 1, count)] if window % 2 else sums


def _padded(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    shape = (*x.shape[:axis], before + x.shape[axis] + after, *x.shape[axis + 1 :])
    return assemble(Spec(x.dtype, shape), [(_along(axis, before, x.shape[axis]), x)], fill=0)


def _window_sums(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    sums = _running_sums(_padded(x, axis, before, after), axis, before + after + 1)
    return differentiable(sums, [x], lambda grad: [_window_sums(grad, axis, after, before)])


def _by_root(base: Expr, _: Expr) -> Expr:
    root: Expr = sqrt(base)
    return 1 / root


def _by_two_roots(base: Expr, _: Expr) -> Expr:
    root: Expr = sqrt(base) * sqrt(sqrt(base))
    return 1 / root


def _by_logarithm(base: Expr, beta: Expr) -> Expr:
    result: Expr = exp(-beta * log(base))
    return result


def _by_power(base: Expr, beta: Expr) -> Expr:
    result: Expr = power(base, -beta)
    return result


def _cheapest_way(response: Response, dtype: DType) -> Way:
    """To base^-beta in float64. A logarithm loses a few digits, and takes no negative base."""
    if response.beta in (0.5, 0.75):
        return _by_root if response.beta == 0.5 else _by_two_roots
    is_ordinary = min(response.bias, response.alpha) >= 0 and 0 < abs(response.beta) < math.inf
    return _by_logarithm if is_ordinary and dtype != FLOAT64 else _by_power


@functools.cache
def _damping(way: Way) -> Callable[..., Expr]:
    inverse_power = lanewise(way)
    inverse_power.derivative(lambda g, y, base, beta: (g * -beta * (y / base), None))
    return lambda x, sums, bias, alpha, beta: x * inverse_power(bias + alpha * sums, beta)


@functools.cache
def _formula(way: Way) -> Formula:
    base, beta = parameter(FLOAT64), parameter(FLOAT64)
    return Formula.of([base, beta], [way(base, beta)])
