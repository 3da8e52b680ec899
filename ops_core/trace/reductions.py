"""Reductions over axes, and their gradients."""

import math

import numpy as np

from ops_core.dtypes import BOOL, FLOAT64, Array, Spec, is_float
from ops_core.trace import elementwise
from ops_core.trace.autodiff import differentiable
from ops_core.trace.routines import compute
from ops_core.trace.shapes import axes_of, without
from ops_core.trace.tensor import Axes, Tensor


def reduce(kind: str, x: Tensor, axes: Axes, keep_dims: bool) -> Tensor:
    listed = range(x.ndim) if axes is None else [axes] if isinstance(axes, int) else axes
    over = tuple(sorted(axes_of(listed, x.ndim)))
    dtype = BOOL if kind in ("any", "all") else x.dtype
    if not over:
        return x.astype(dtype)

    def run(array: Array, result: Array) -> None:
        with np.errstate(all="ignore"):
            wide = array.astype(FLOAT64) if is_float(array.dtype) else array
            result[...] = getattr(np, kind)(wide, over, keepdims=True)

    kept = compute(run, [x], Spec(dtype, without(x.shape, over, True)), work=x.size)

    def pullback(grad: Tensor) -> list[Tensor]:
        if kind == "sum":
            return [grad.broadcast_to(x.shape)]
        if kind == "mean":
            return [(grad / math.prod(x.shape[axis] for axis in over)).broadcast_to(x.shape)]
        if kind == "prod":
            return [grad * kept / x]
        wins = x == kept
        return [elementwise.where(wins, grad / wins.astype(x.dtype).sum(over, True), 0)]

    return differentiable(kept, [x], pullback).reshape(without(x.shape, over, keep_dims))
