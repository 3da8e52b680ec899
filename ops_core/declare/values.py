"""The types of argument values, lenient about how callers spell them."""

import math
from typing import Annotated, Any, get_args

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)

from ops_core import dtypes
from ops_core.declare.arguments import MAX_LIST_LENGTH
from ops_core.dtypes import DType


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def repeated(count: int) -> Any:
    """For a tuple of `count` values, where one value stands for all of them."""

    def spread(value: Any) -> Any:
        values = _as_list(value)
        if len(values) not in (1, count):
            raise ValueError(f"it takes {count} values, or one for all of them")
        return values * count if len(values) == 1 else values

    return BeforeValidator(spread)


def coded(choices: Any, first: int = 0) -> Any:
    """For a `Literal` of names, which may come in any case or as ND4J's codes, in that order."""
    names = get_args(choices)
    spellings = {name.lower(): name for name in names} | dict(enumerate(names, first))

    def named(value: Any) -> Any:
        if isinstance(value, str | int | float):
            return spellings.get(value.lower() if isinstance(value, str) else value, value)
        return value

    return BeforeValidator(named)


def _dtype(value: Any) -> DType:
    if isinstance(value, str):
        return dtypes.by_name(value)
    if isinstance(value, int | float) and value in dtypes.BY_ND4J_CODE:
        return dtypes.BY_ND4J_CODE[int(value)]
    if isinstance(value, np.dtype | type) and np.dtype(value) in dtypes.NAMES:
        return np.dtype(value)
    raise ValueError(f"it takes one of {dtypes.listed(dtypes.ALL)}, or ND4J's code for one")


def _not_nan(value: float) -> float:
    if math.isnan(value):
        raise ValueError("it must be a number, not NaN")
    return value


NotNaN = Annotated[float, AfterValidator(_not_nan)]
_INT64 = 2**63 - 1
Int = Annotated[int, Field(ge=-_INT64 - 1, le=_INT64)]
Count = Annotated[int, Field(ge=0, le=_INT64)]
# Small enough that the product of two stays inside int64, as window arithmetic needs.
Extent = Annotated[int, Field(ge=1, le=2**31 - 1)]
Margin = Annotated[int, Field(ge=0, le=2**31 - 1)]
Ints = Annotated[tuple[Int, ...], Field(max_length=MAX_LIST_LENGTH), BeforeValidator(_as_list)]
Counts = Annotated[tuple[Count, ...], Field(max_length=MAX_LIST_LENGTH), BeforeValidator(_as_list)]
DTypeName = Annotated[
    DType,
    PlainValidator(_dtype),
    PlainSerializer(dtypes.NAMES.__getitem__),
    WithJsonSchema({"type": "string", "enum": list(dtypes.NAMES.values())}),
]
