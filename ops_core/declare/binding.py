"""From inputs as callers give them to arrays, or to what is known of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ops_core.declare.op import Layout, Op
from ops_core.dtypes import FLOAT64, INT64, UINT64, DType, Spec, native_dtype, promote
from ops_core.errors import InvalidCallError, Location
from ops_core.foreign import as_array
from ops_core.literals import to_array
from ops_core.wording import located


def is_bare(item: object) -> bool:
    return type(item) in (bool, int, float, list, tuple, str)


def typed(item: Any, dtype: DType, location: Location) -> Any:
    """An array, with `dtype` for a bare number or list. Specs and dtypes pass through."""
    if isinstance(item, Spec | np.dtype):
        return item
    try:
        if is_bare(item):
            return to_array(item, dtype)
        if type(item) is not np.ndarray:
            return as_array(item)
        native_dtype(item)
    except InvalidCallError as error:
        raise located(location, error) from None
    return item


def bare_dtypes(op: Op, layout: Layout, given: Sequence[DType | None]) -> list[DType]:
    """`given`, with the dtype that a bare input takes in place of each None."""
    roles = [op.inputs[place].role for place in layout]
    operands = [d for d, role in zip(given, roles, strict=True) if d is not None and role.promoted]
    common = promote(*operands) if operands else FLOAT64
    chosen = []
    for dtype, role in zip(given, roles, strict=True):
        fixed = role.bare_dtype
        if fixed is None or (fixed == INT64 and role.promoted and common == UINT64):
            fixed = common
        chosen.append(fixed if dtype is None else dtype)
    return chosen


def typed_inputs(op: Op, items: Sequence[Any], layout: Layout) -> list[Any]:
    items = [
        item if is_bare(item) else typed(item, FLOAT64, ("inputs", k))
        for k, item in enumerate(items)
    ]
    given = [None if is_bare(item) else native_dtype(item) for item in items]
    chosen = bare_dtypes(op, layout, given)
    return [typed(item, chosen[k], ("inputs", k)) for k, item in enumerate(items)]
