"""Shifting and scaling slices to a mean of 0 and a variance of 1, with the gradients."""

import functools

from ops_core.dtypes import Shape
from ops_core.families.clipping import Squares
from ops_core.families.slices import derived_from, over_slices
from ops_core.kernels.lanes.basic import fma, sqrt
from ops_core.kernels.lanes.expr import Expr, cast, select
from ops_core.kernels.slices.program import Slice
from ops_core.trace import Tensor, apply, differentiable, full
from ops_core.trace.reductions import slice_length

# Moments about a point lose digits as the square of the mean's distance outgrows the variance.
_FARTHEST_MEAN_SQUARED = 4


class _Moments:
    """Mean and variance in one pass, about 0, or about the mean where that is far from 0."""

    def __init__(self, part: Slice, x: Expr, length: Expr, epsilon: Expr) -> None:
        shift = part.guess(0)
        squares = Squares(part, x - shift, matters_if_small=Squares.is_tiny(part, sqrt(epsilon)))
        self.share = cast(1 / length, part.dtype)
        self.deviation, self.scale = squares.scaled, squares.scale
        self.mean = part.sum(self.deviation) * self.share
        variance = fma(-self.mean, self.mean, squares.total * self.share)
        is_far = self.mean * self.mean > _FARTHEST_MEAN_SQUARED * variance
        better = shift + self.mean / self.scale
        part.revise(shift, is_far & (better != shift), better)
        spread = fma(cast(epsilon, part.dtype) * self.scale, self.scale, variance)
        self.factor = _inverse_root(spread)
        self.terms = shift, self.scale, self.factor, -self.mean * self.factor


def _standard(x: Expr, shift: Expr, scale: Expr, factor: Expr, offset: Expr) -> Expr:
    result: Expr = fma((x - shift) * scale, factor, offset)
    return result


def _plain(part: Slice, x: Expr, length: Expr, epsilon: Expr) -> Expr:
    return _standard(x, *map(part.hold, _Moments(part, x, length, epsilon).terms))


def _affine(part: Slice, x: Expr, gain: Expr, bias: Expr, length: Expr, epsilon: Expr) -> Expr:
    result: Expr = fma(_plain(part, x, length, epsilon), gain, bias)
    return result


def _gradient(part: Slice, x: Expr, grad: Expr, moments: _Moments, terms: list[Expr]) -> Expr:
    mean_grad = part.sum(grad) * moments.share
    covariance = part.sum(grad * moments.deviation) * moments.share - mean_grad * moments.mean
    slope = part.hold(-covariance * moments.factor)
    _, scale, factor, _ = terms
    across: Expr = fma(_standard(x, *terms), slope, grad - part.hold(mean_grad))
    return across * factor * scale


def _plain_gradient(part: Slice, x: Expr, grad: Expr, length: Expr, epsilon: Expr) -> Expr:
    moments = _Moments(part, x, length, epsilon)
    return _gradient(part, x, grad, moments, [part.hold(term) for term in moments.terms])


def _affine_gradient(
    part: Slice, x: Expr, grad: Expr, gain: Expr, length: Expr, epsilon: Expr
) -> Expr:
    moments = _Moments(part, x, length, epsilon)
    return _gradient(part, x, grad * gain, moments, [part.report(term) for term in moments.terms])


def _inverse_root(spread: Expr) -> Expr:
    return select(spread <= 0, 0, 1 / sqrt(spread))


def _gradient_in_steps(x: Tensor, grad: Tensor, axes: Shape, epsilon: float) -> Tensor:
    deviation = x - x.mean(axes, keep_dims=True)
    variance = (deviation * deviation).mean(axes, keep_dims=True)
    factor = apply(_inverse_root, variance + epsilon)
    y = deviation * factor
    return (grad - grad.mean(axes, True) - y * (grad * y).mean(axes, True)) * factor


def standardized(x: Tensor, axes: Shape, epsilon: float) -> Tensor:
    numbers = slice_length(x, axes), epsilon
    in_steps = functools.partial(_gradient_in_steps, axes=axes, epsilon=epsilon)

    def pullback(grad: Tensor) -> list[Tensor]:
        (result,) = over_slices(_plain_gradient, [x, grad], axes, *numbers)
        return [derived_from(in_steps, [x, grad], result)]

    return differentiable(over_slices(_plain, [x], axes, *numbers)[0], [x], pullback)


def layer_normalized(
    x: Tensor, gain: Tensor, bias: Tensor | None, axes: Shape, epsilon: float
) -> Tensor:
    """`standardized(x) * gain + bias`, where both have x's rank and broadcast to it."""
    numbers = slice_length(x, axes), epsilon
    offset = full(gain.shape, 0, x.dtype) if bias is None else bias

    def in_steps(x: Tensor, grad: Tensor, gain: Tensor) -> Tensor:
        return _gradient_in_steps(x, grad * gain, axes, epsilon)

    def pullback(grad: Tensor) -> list[Tensor]:
        result, *terms = over_slices(_affine_gradient, [x, grad, gain], axes, *numbers)
        y = derived_from(lambda x: standardized(x, axes, epsilon), [x], apply(_standard, x, *terms))
        return [
            derived_from(in_steps, [x, grad, gain], result),
            _summed_to(y * grad, gain.shape),
            _summed_to(grad, offset.shape),
        ]

    (result,) = over_slices(_affine, [x, gain, offset], axes, *numbers)
    return differentiable(result, [x, gain, offset], pullback)


def _summed_to(x: Tensor, shape: Shape) -> Tensor:
    return x.sum([axis for axis, extent in enumerate(shape) if extent == 1], keep_dims=True)


def _training_gradient(
    part: Slice, x: Expr, grad: Expr, mean: Expr, factor: Expr, gain: Expr, length: Expr
) -> Expr:
    share, y = cast(1 / length, part.dtype), (x - mean) * factor
    along, total = part.sum(grad * y), part.sum(grad)
    part.report(along)
    part.report(total)
    centred = y - part.hold(part.sum(y) * share)
    across: Expr = fma(centred, part.hold(-along * share), grad - part.hold(total * share))
    return across * (factor * gain)


def training_gradients(
    x: Tensor, grad: Tensor, mean: Tensor, factor: Tensor, gain: Tensor, axes: Shape
) -> list[Tensor]:
    """Of `(x - mean) * factor * gain + bias`, for x, gain and bias, with the statistics from x."""
    length = slice_length(x, axes)
    return over_slices(_training_gradient, [x, grad, mean, factor, gain], axes, length)
