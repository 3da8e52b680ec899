"""A sparse matrix applied along the middle axis of an array."""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.simd import get, load, scalar_like, splat, store
from ops_core.kernels.target import LANES

SPAN = 1024  # of the last axis, in one item


class Weights(NamedTuple):
    """Result i has the terms from `bounds[i]` to `bounds[i + 1]`."""

    bounds: Array
    sources: Array
    factors: Array


@kernel
def weighted_sums(start: int, stop: int, weights: Weights, x: Array, out: Array) -> None:
    _, results, inner = out.shape
    spans = -(-inner // SPAN)
    for item in range(start, stop):
        line, first = item // spans, item % spans * SPAN
        origin, result = line // results * x.shape[1] * inner, line % results
        terms = range(get(weights.bounds, result), get(weights.bounds, result + 1))
        for column in range(first, min(inner, first + SPAN), LANES):
            total, count = splat(scalar_like(weights.factors, 0)), inner - column
            for term in terms:
                cells = load(x, origin + get(weights.sources, term) * inner + column, count)
                total = fma(cells, splat(get(weights.factors, term)), total)
            store(out, line * inner + column, total, count)
