"""The totals of `LANES` vectors at once, which takes far fewer shuffles than one at a time."""

import functools
import itertools
import operator
from collections.abc import Callable

from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.lanes.shuffles import exchanged


def larger(a: Expr, b: Expr) -> Expr:
    return select(a > b, a, b)


def _each_across(combine: Callable[[Expr, Expr], Expr], vectors: tuple[Expr, ...]) -> Expr:
    """Lane i holds all lanes of vector i, combined."""
    distance = 1
    while len(vectors) > 1:
        pairs = itertools.batched(vectors, 2, strict=True)
        vectors = tuple(combine(*exchanged(a, b, distance)) for a, b in pairs)
        distance *= 2
    return vectors[0]


sum_of_each = lanewise(functools.partial(_each_across, operator.add))
max_of_each = lanewise(functools.partial(_each_across, larger))
