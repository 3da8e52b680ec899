"""Scaling slices down to a greatest L2 norm, without overflow or underflow on the way."""

from collections.abc import Sequence

import numpy as np

from ops_core.dtypes import FLOAT64
from ops_core.families.slices import derived_from, over_slices
from ops_core.kernels.lanes.basic import fma, sqrt
from ops_core.kernels.lanes.expr import Expr, cast, select
from ops_core.kernels.slices.program import Slice
from ops_core.trace import Tensor, apply, differentiable, where

_INFINITY = float("inf")


def _power_of_two(part: Slice, share: float) -> float:
    """2 to that share of the greatest exponent."""
    return float(2.0 ** int(share * np.finfo(part.dtype).maxexp))


class Squares:
    """The sum of the squares of `scale * x`. The scale is 1 unless they would leave the dtype."""

    def __init__(self, part: Slice, x: Expr, matters_if_small: Expr | None = None) -> None:
        self.scale = part.guess(1)
        self.scaled = x * self.scale
        self.total = part.sum(self.scaled * self.scaled)
        small, is_first = _power_of_two(part, -5 / 8), self.scale == 1
        underflows = is_first & (self.total < small)
        if matters_if_small is not None:
            underflows &= matters_if_small
        part.revise(self.scale, is_first & (self.total == _INFINITY), cast(small, part.dtype))
        part.revise(self.scale, underflows, cast(_power_of_two(part, 0.7), part.dtype))

    @staticmethod
    def is_tiny(part: Slice, size: Expr) -> Expr:
        """Whether a norm whose squares underflow could count beside `size`."""
        return size < _power_of_two(part, -0.2)


class _Clip:
    """The factor of a slice, in two halves, since one number may be too small for the dtype."""

    def __init__(self, part: Slice, x: Expr, limit: Expr) -> None:
        is_tiny = Squares.is_tiny(part, limit)
        self.squares = squares = Squares(part, x, matters_if_small=is_tiny)
        norm = sqrt(squares.total)
        # A NaN norm counts as too large, so that it spreads over the slice.
        self.applies = ~(norm <= cast(limit, part.dtype) * squares.scale) & (limit < _INFINITY)
        boost = select(is_tiny, cast(_power_of_two(part, 0.3), FLOAT64), 1)
        ratio = cast(limit * boost, part.dtype) / norm
        rest = squares.scale * cast(1 / boost, part.dtype)
        is_normal = ratio * rest >= float(np.finfo(part.dtype).tiny)
        self.first = part.hold(select(self.applies, select(is_normal, ratio * rest, ratio), 1))
        self.second = part.hold(select(self.applies & ~is_normal, rest, 1))


def _clipped(part: Slice, x: Expr, limit: Expr) -> Expr:
    clip = _Clip(part, x, limit)
    return x * clip.first * clip.second


def _clipped_gradient(part: Slice, x: Expr, grad: Expr, limit: Expr) -> Expr:
    clip = _Clip(part, x, limit)
    of_x, of_grad = clip.squares, Squares(part, grad, matters_if_small=clip.applies)
    along = part.sum(of_x.scaled * of_grad.scaled) / of_x.total
    share = part.hold(select(clip.applies, -along, 0))
    across = fma(x * part.hold(of_x.scale) * share, part.hold(1 / of_grad.scale), grad)
    return select(share == 0, grad, across) * clip.first * clip.second


def clip_by_norm(x: Tensor, axes: Sequence[int], limit: float) -> Tensor:
    def in_steps(x: Tensor, grad: Tensor) -> Tensor:
        squares = (x * x).sum(axes, keep_dims=True)
        applies = squares > limit * limit
        squares = where(applies, squares, 1)
        across = grad - x * ((x * grad).sum(axes, keep_dims=True) / squares)
        return where(applies, across * (min(limit, 1e38) / apply(sqrt, squares)), grad)

    def pullback(grad: Tensor) -> list[Tensor]:
        (result,) = over_slices(_clipped_gradient, [x, grad], axes, limit)
        return [derived_from(in_steps, [x, grad], result)]

    return differentiable(over_slices(_clipped, [x], axes, limit)[0], [x], pullback)
