"""The derivatives for a scatter's factors or divisors, where dividing the product would fail."""

from collections.abc import Callable

import ml_dtypes

from ops_core.dtypes import FLOAT64, Array
from ops_core.families.lookups import INDEX_COST, require_indices
from ops_core.families.scattering import unless_uniform
from ops_core.kernels import memory
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.reduce.reducers import is_finite
from ops_core.kernels.scattering.curvatures import DUAL_PARTS, bend_factors
from ops_core.kernels.scattering.factors import PARTS, mend_factors
from ops_core.trace import Tensor, apply, compute, differentiable
from ops_core.trace.autodiff import alias, differentiable_many, gradients
from ops_core.trace.routines import compute_many

# Each band reads every index.
_MOST_BANDS, _SHORTEST_BAND = 8, 2**14


def _is_lost(product: Expr, scaled: Expr, base: Expr, grad: Expr, least_normal: Expr) -> Expr:
    is_tiny = (abs(product) < least_normal) | (abs(scaled) < least_normal)
    return ~is_finite(scaled) | (is_tiny & (base != 0) & (grad != 0))


def mended(
    quick: Tensor,
    product: Tensor,
    scaled: Tensor,
    grad: Tensor,
    scatter: tuple[Tensor, Tensor, Tensor],
    lookup: Lookup,
    divides: bool,
) -> Tensor:
    """`quick` came from `scaled`, or `grad * product`. `scatter` is (base, indices, updates)."""
    base, indices, updates = scatter
    band = min(base.size, max(_SHORTEST_BAND, -(-base.size // _MOST_BANDS)))
    loop = BoundKernel(mend_factors(divides), 1, INDEX_COST * updates.size, lookup)

    def run(*arrays: Array) -> None:
        loop(*arrays, memory.empty((PARTS * band,), FLOAT64))

    least_normal = float(ml_dtypes.finfo(base.dtype).smallest_normal)  # type: ignore[no-untyped-call]
    if product.dtype != base.dtype:  # what underflows in float64 has no narrower gradient
        least_normal = 0.0
    is_wrong = apply(_is_lost, product, scaled, base, grad, least_normal).any()
    return compute(
        run,
        [quick, is_wrong, unless_uniform(base), indices, updates, grad],
        quick.spec,
        work=updates.size,
        scratch_bytes=PARTS * band * FLOAT64.itemsize,
        overwrites=(0,),
        launches_only=True,
    )


def curved(
    slopes: Tensor,
    grad: Tensor,
    scatter: tuple[Tensor, Tensor, Tensor],
    lookup: Lookup,
    divides: bool,
    by_division: Callable[[Tensor, Tensor, Tensor], Tensor],
) -> Tensor:
    """The gradient for the updates, with derivatives of its own.

    Beyond the second order they are those of `by_division(base, updates, grad)`.
    """
    base, indices, updates = scatter
    given, sizes = [base, updates, grad], (DUAL_PARTS * base.size, DUAL_PARTS * updates.size)
    loop = BoundKernel(bend_factors(divides), 1, INDEX_COST * sum(sizes), lookup)

    def run(*arrays: Array) -> None:
        loop(*arrays, *(memory.empty((size,), FLOAT64) for size in sizes))

    def pullback(direction: Tensor) -> list[Tensor]:
        def onwards(*upstream: Tensor) -> list[Tensor]:
            *sources, along = map(alias, [*given, direction])
            second = gradients([by_division(*sources)], [along], sources)
            return gradients(second, upstream, [*sources, along])

        # The scatter itself, which would refuse them, may be dropped from the plan.
        require_indices(indices, lookup.extent, lookup.wrap > 0)
        results = compute_many(
            run,
            [base, indices, updates, grad, direction],
            [x.spec for x in given],
            work=INDEX_COST * sum(sizes),
            scratch_bytes=sum(sizes) * FLOAT64.itemsize,
            launches_only=True,
        )
        return differentiable_many(results, [*given, direction], onwards)

    return differentiable(slopes, given, pullback)
