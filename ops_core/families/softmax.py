"""Softmax and its logarithm, over any axes, with their gradients."""

from collections.abc import Sequence

from ops_core.families.slices import derived_from, over_slices
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.exponential import exp, exp_up_to_50, log1p
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.slices.program import Slice
from ops_core.trace import Tensor, differentiable

# While the greatest element lies this near to the shift, no power that counts leaves float32.
_FARTHEST_BELOW, _FARTHEST_ABOVE = -12.0, 44.0
_NEARLY_ALL = 1.03125


class Powers:
    """exp(x - shift) and its sum. The shift is the greatest element only where it has to be."""

    def __init__(self, part: Slice, x: Expr) -> None:
        self.shift = part.guess(0)
        self.each = exp_up_to_50(x - self.shift)
        self.total = self._add_up(part, x)
        self.top = part.max(x)
        gap = self.top - self.shift
        part.revise(self.shift, (gap < _FARTHEST_BELOW) | (gap > _FARTHEST_ABOVE), self.top)

    def _add_up(self, part: Slice, x: Expr) -> Expr:
        return part.sum(self.each)

    def probability(self, part: Slice) -> Expr:
        each = part.keep(self.each)
        # The product with a rounded reciprocal may fall short of an exact 1.
        return select(each == part.hold(self.total), 1, each * part.hold(1 / self.total))


class LogPowers(Powers):
    """Where one element has nearly all the probability, a sum with it would lose the others."""

    def __init__(self, part: Slice, x: Expr) -> None:
        if part.is_short:
            self.top = self.shift = part.peak(x)
            self.each = exp_up_to_50(x - self.shift)
            self.total = self._odds = self._add_up(part, x)
            return
        super().__init__(part, x)
        self._odds = self.total / exp(self.top - self.shift)
        part.revise(self.shift, (self._odds < _NEARLY_ALL) & (self.top != self.shift), self.top)

    def _add_up(self, part: Slice, x: Expr) -> Expr:
        is_shift = x == self.shift
        ones, others = (
            part.sum(select(is_shift, self.each, 0)),
            part.sum(select(is_shift, 0, self.each)),
        )
        self._rest = others + (ones - 1)
        return others + ones

    def log_share_of_top(self) -> Expr:
        """The logarithm of the greatest probability; 0 exactly if that is 1."""
        is_exact = (self.top == self.shift) & (self.total >= 1)
        logarithm: Expr = log1p(select(is_exact, self._rest, self._odds - 1))
        return -logarithm


def _softmax(part: Slice, x: Expr) -> Expr:
    return Powers(part, x).probability(part)


def _softmax_gradient(part: Slice, x: Expr, grad: Expr) -> Expr:
    powers = Powers(part, x)
    mean = part.sum(powers.each * grad) / powers.total
    part.revise(powers.shift, ~(abs(mean) < float("inf")) & (powers.top > powers.shift), powers.top)
    return powers.probability(part) * (grad - part.hold(mean))


def _log_softmax(part: Slice, x: Expr) -> Expr:
    powers = LogPowers(part, x)
    return (x - part.hold(powers.top)) + part.hold(powers.log_share_of_top())


def _log_softmax_gradient(part: Slice, x: Expr, grad: Expr) -> Expr:
    result: Expr = fma(Powers(part, x).probability(part), part.hold(-part.sum(grad)), grad)
    return result


def softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """Of a float tensor. The axes must be in range."""
    axes = _axes(x, axis)

    def in_steps(x: Tensor, grad: Tensor) -> Tensor:
        y = softmax(x, axes)
        return y * (grad - (y * grad).sum(axes, keep_dims=True))

    def pullback(grad: Tensor) -> list[Tensor]:
        (result,) = over_slices(_softmax_gradient, [x, grad], axes)
        return [derived_from(in_steps, [x, grad], result)]

    return differentiable(over_slices(_softmax, [x], axes)[0], [x], pullback)


def log_softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """Of a float tensor. The axes must be in range."""
    axes = _axes(x, axis)

    def in_steps(x: Tensor, grad: Tensor) -> Tensor:
        return grad - softmax(x, axes) * grad.sum(axes, keep_dims=True)

    def pullback(grad: Tensor) -> list[Tensor]:
        (result,) = over_slices(_log_softmax_gradient, [x, grad], axes)
        return [derived_from(in_steps, [x, grad], result)]

    return differentiable(over_slices(_log_softmax, [x], axes)[0], [x], pullback)


def _axes(x: Tensor, axis: int | Sequence[int]) -> list[int]:
    listed = [axis] if isinstance(axis, int) else axis
    return [each % x.ndim for each in listed] if x.ndim else []
