"""Evenly spaced values."""

import math
from typing import Annotated, Any

from pydantic import Field

from ops_core.declare import (
    Args,
    DArg,
    Example,
    IArg,
    Index,
    Known,
    Number,
    Output,
    Sample,
    TArg,
    op,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Count, DTypeName, Int
from ops_core.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from ops_core.errors import InvalidCallError
from ops_core.families.parameters import missing, one_integer, one_value, scalar
from ops_core.families.sequences import progression
from ops_core.literals import to_array
from ops_core.trace import Tensor

_Bound = Int | float


class RangeArgs(Args):
    start: Annotated[_Bound, IArg(0), TArg(0)] = Field(0, description="The first value.")
    limit: Annotated[_Bound | None, IArg(1), TArg(1)] = Field(
        None, description="The value to stop before. One positional value alone is the limit."
    )
    delta: Annotated[_Bound, IArg(2), TArg(2)] = Field(1, description="The step, of either sign.")
    real: bool = Field(False, description="Give floats even for whole numbers, as tArgs do.")
    dtype: Annotated[DTypeName | None, DArg(0)] = Field(
        None, description="By default that of the inputs, else int32, int64 if needed, or float32."
    )

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        values = super().from_positional(op, lists)
        if "start" in values and "limit" not in values:
            values["limit"] = values.pop("start")
        return values | ({"real": True} if lists.get("tArgs") and not lists.get("iArgs") else {})

    def own_dtype(self) -> DType:
        given = self.start, self.limit or 0, self.delta
        if self.real or not all(float(value).is_integer() for value in given):
            return FLOAT32
        return INT32 if max(map(abs, given)) < 2**31 else INT64


def _range_dtype(known: Known) -> DType:
    args: RangeArgs = known.args
    if args.dtype is not None:
        return args.dtype
    return known.common if any(known.dtypes.values()) else args.own_dtype()


@op(
    java="Range",
    onnx="Range",
    tensorflow="Range",
    layout=lambda count, _: _bounds_layout(count),
    outputs=[Output("output", _range_dtype)],
    examples=[
        Example([], [[1, 3, 5]], start=1, limit=6, delta=2),
        Example([2, 0.25, -1], [[2, 1]]),
    ],
    samples=[Sample([0.5, 20.25, 0.5])],
)
def range_(
    start: Number | None, limit: Number | None, delta: Number | None, args: RangeArgs
) -> Tensor:
    """start, start + delta, and so on, up to but without the limit.

    The inputs override the arguments, and one input alone is the limit. An input holds one value,
    where ND4J reads the first of many. A step away from the limit gives an empty vector, where
    ND4J refuses it.
    """
    tensors = [x for x in (start, limit, delta) if x is not None]
    own = tensors[0].dtype if tensors else args.own_dtype()
    dtype = own if args.dtype is None else args.dtype
    first, end, step = (
        _bound("start", start, args.start),
        _bound("limit", limit, args.limit),
        _bound("delta", delta, args.delta),
    )
    is_whole = not is_float(own) and all(float(x).is_integer() for x in (first, end, step))
    wide = INT64 if is_whole else FLOAT64
    if is_whole:
        first, end, step = int(first), int(end), int(step)
    count = _count(first, end, step)
    if count and not is_float(dtype):
        to_array([int(first), int(first + (count - 1) * step)], dtype)  # refuses what cannot fit
    terms = one_value("start", start, first, wide), one_value("delta", delta, step, wide)
    return progression(*terms, count, dtype, exact_in=_exact_dtype(first, step, count, dtype))


def _exact_dtype(first: float, step: float, count: int, dtype: DType) -> DType | None:
    """One that holds every term, and is quicker to count in or to convert than int64."""
    if not (float(first).is_integer() and float(step).is_integer()):
        return None
    reach, is_narrow = abs(first) + max(count, 1) * max(abs(step), 1), dtype.itemsize <= 4
    if is_float(dtype):
        return FLOAT32 if is_narrow and reach <= 2**24 else FLOAT64 if reach <= 2**53 else None
    return INT32 if is_narrow and reach < 2**31 else None


def _bounds_layout(count: int) -> list[int]:
    if count > 3:
        raise InvalidCallError(
            f"range takes start, limit and delta, but {count} inputs were given."
        )
    return [1] if count == 1 else list(range(count))


def _bound(name: str, tensor: Tensor | None, argument: float | None) -> float:
    value: float | None = argument if tensor is None else scalar(tensor, name).value().item()
    if value is None:
        raise missing(name)
    return value


def _count(start: float, limit: float, delta: float) -> int:
    if start == limit:
        return 0
    if delta == 0 or not all(map(math.isfinite, (start, limit, delta, (limit - start) / delta))):
        raise InvalidCallError(
            f"A range from {start} to {limit} by {delta} has no end: all must be finite, and the "
            "step not 0."
        )
    if isinstance(start + limit + delta, int):
        return max(0, int(-((start - limit) // delta)))
    steps = math.floor((limit - start) / delta)
    following = start + steps * delta
    return max(0, steps + (following < limit if delta > 0 else following > limit))


class LinSpaceArgs(Args):
    start: Annotated[float | None, TArg(0)] = Field(None, description="The first value.")
    stop: Annotated[float | None, TArg(1)] = Field(None, description="The last value.")
    count: Annotated[Count | None, IArg(0)] = Field(None, description="The number of values.")
    dtype: Annotated[DTypeName, DArg(0)] = Field(
        "float32",
        validate_default=True,
        description="Of the output, unless `start` or `stop` is an input.",
    )


def _spaced_dtype(known: Known) -> DType:
    return known.common if known.dtypes["start"] or known.dtypes["stop"] else known.args.dtype


@op(
    java="Linspace",
    tensorflow="LinSpace",
    outputs=[Output("output", _spaced_dtype)],
    examples=[Example([1, 2, 3], [[1, 1.5, 2]])],
)
def lin_space(
    start: Number | None, stop: Number | None, count: Index | None, args: LinSpaceArgs
) -> Tensor:
    """`count` evenly spaced values from start to stop, both included.

    The inputs override the arguments. An integer output is truncated towards zero.
    """
    dtype = next((x.dtype for x in (start, stop) if x is not None), args.dtype)
    first = one_value("start", start, args.start, FLOAT64)
    last = one_value("stop", stop, args.stop, FLOAT64)
    length = one_integer("count", count, args.count)
    if length <= 1:
        return first.broadcast_to([length])
    return progression(first, (last - first) / (length - 1), length, dtype, last)
