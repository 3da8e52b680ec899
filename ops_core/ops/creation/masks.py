"""Masks from indices or lengths, and indices from masks."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from ops_core import dtypes
from ops_core.declare import (
    Anything,
    Args,
    DArg,
    Example,
    IArg,
    Index,
    Known,
    Mask,
    Output,
    Own,
    Sample,
    TArg,
    op,
)
from ops_core.declare.values import DTypeName, Int
from ops_core.dtypes import INT16, INT64, UINT8, Array, DType, Spec, bits_of
from ops_core.errors import InvalidCallError
from ops_core.families.lookups import INDEX_COST, spanned
from ops_core.families.parameters import one_integer, one_value
from ops_core.families.sequences import arange
from ops_core.kernels import selecting
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.copying.structured import mark_rows, mask_lengths
from ops_core.kernels.lanes.basic import maximum
from ops_core.kernels.target import LANES
from ops_core.ops.arithmetic.logic import select
from ops_core.trace import Tensor, apply, axis_of, compute, constant, differentiable, where

_SHORT_ROW = 8
_MARKED = 2048  # elements that are filled, and marked while they are in the nearest cache
_LONGEST_COPIED_ROW = 16 * 1024  # bytes


class OneHotArgs(Args):
    axis: Annotated[Int, IArg(0)] = Field(-1, description="The place of the new axis.")
    depth: Annotated[Int | None, IArg(1)] = Field(None, description="Its extent; else the input.")
    on: Annotated[Int | float, TArg(0)] = Field(1, description="The value at each index.")
    off: Annotated[Int | float, TArg(1)] = Field(0, description="The value elsewhere.")
    dtype: Annotated[DTypeName, DArg(0)] = Field(
        "float32", validate_default=True, description="Of the output."
    )
    negative_indices: bool = Field(False, description="Count them from the end, as ONNX does.")


@op(
    java="OneHot",
    onnx="OneHot",
    tensorflow="OneHot",
    outputs=[Output("output", lambda known: known.args.dtype)],
    examples=[Example([[2, -1]], [[[0, 0, 1], [0, 0, 0]]], depth=3)],
    samples=[Sample([[2, 0, 19], 20, (), ()], dtype="float64")],
)
def onehot(
    indices: Index, depth: Index | None, on: Own | None, off: Own | None, args: OneHotArgs
) -> Tensor:
    """`on` at each index along a new axis, and `off` elsewhere.

    The inputs `on` and `off` override the arguments. As in ND4J, an index out of range, such as
    -1, gives a row that is all off.
    """
    extent = one_integer("depth", depth, None) if args.depth is None else args.depth
    if extent < 1:
        raise InvalidCallError(f"depth is {extent}, but must be at least 1.")
    axis = axis_of(args.axis, indices.ndim + 1)
    if args.negative_indices:
        indices = where(indices < 0, indices + extent, indices)
    # A short last axis would leave most lanes idle, so it is made first and then moved.
    made_at = 0 if extent * math.prod(indices.shape[axis:]) < _SHORT_ROW else axis
    before, after = indices.shape[:made_at], indices.shape[made_at:]
    indices = indices.reshape([*before, 1, *after])
    hot, cold = (
        one_value("on", on, args.on, args.dtype),
        one_value("off", off, args.off, args.dtype),
    )
    is_hot = indices == arange(extent).reshape([extent] + [1] * len(after))
    result = where(is_hot, hot, cold).moveaxis(made_at, axis)
    if math.prod(result.shape[axis + 1 :]) != 1:
        return result
    marked = _marked_rows(indices, extent, hot, cold).reshape(result.shape)
    return differentiable(marked, [result], lambda grad: [grad])


def _marked_rows(indices: Tensor, depth: int, hot: Tensor, cold: Tensor) -> Tensor:
    spec = Spec(hot.dtype, (indices.size, depth))
    block = -(-_MARKED // (depth * LANES)) * LANES if depth < _MARKED else 1
    items, cost = -(-indices.size // block), block * (depth + INDEX_COST // 2)
    seen_as = dict.fromkeys((1, 2, 3), bits_of(spec.dtype))
    loop = BoundKernel(mark_rows, items, cost, depth, block, seen_as=seen_as)
    return compute(loop, [indices, hot, cold], spec, work=spec.size, launches_only=True)


class SequenceMaskArgs(Args):
    max_length: Annotated[Int | None, IArg(0)] = Field(
        None, description="The least extent of the new axis. Beside that input, a dtype's code."
    )
    dtype: Annotated[DTypeName, IArg(1), DArg(0)] = Field(
        "bool", validate_default=True, description="Of the output."
    )


def _mask_dtype(known: Known) -> DType:
    args: SequenceMaskArgs = known.args
    return _coded_dtype(args) if known.dtypes["max_length"] else args.dtype


def _coded_dtype(args: SequenceMaskArgs) -> DType:
    if args.max_length is None:
        return args.dtype
    if args.max_length not in dtypes.BY_ND4J_CODE:
        raise InvalidCallError(
            f"Beside the input max_length, iArgs[0] is a dtype's code, not {args.max_length}."
        )
    return dtypes.BY_ND4J_CODE[args.max_length]


@op(
    java="SequenceMask",
    outputs=[Output("mask", _mask_dtype)],
    examples=[Example([[1, 3]], [[[True, False, False], [True, True, True]]])],
)
def sequence_mask(lengths: Index, max_length: Index | None, args: SequenceMaskArgs) -> Tensor:
    """True at the first `length` places of a new last axis, for each length.

    As in ND4J, the new axis grows to the greatest length if `max_length` is less.
    """
    extent = max(
        spanned(lengths) - 1, one_integer("max_length", max_length, args.max_length or 0), 0
    )
    dtype = args.dtype if max_length is None else _coded_dtype(args)
    spec, row_bytes = Spec(dtype, (*lengths.shape, extent)), extent * dtype.itemsize
    if row_bytes > _LONGEST_COPIED_ROW:
        narrow = INT16 if extent < 2**15 else INT64
        return arange(extent).astype(narrow) < apply(maximum, lengths, 0, dtype=narrow)[..., None]
    ramp = constant(np.repeat(np.array([1, 0], dtype), extent))
    known, seen_as = (row_bytes, dtype.itemsize), dict.fromkeys((1, 2), UINT8)
    loop = BoundKernel(mask_lengths, lengths.size, 40 + row_bytes // 4, *known, seen_as=seen_as)
    return compute(loop, [lengths, ramp], spec, work=spec.size, launches_only=True)


@op(
    name="Where",
    java="Where",
    tensorflow="Where",
    outputs=[Output("output", lambda known: known.common if known.dtypes["x"] else INT64)],
    examples=[
        Example([[[False, True], [True, False]]], [[[0, 1], [1, 0]]]),
        Example([[True, False], [1, 2], [7, 8]], [[1, 8]]),
    ],
    samples=[Sample([[True, False, True], (3, 37), (3, 37)])],
)
def where_true(condition: Mask, x: Anything | None, y: Anything | None) -> Tensor:
    """The coordinates of the true elements, one a row; or, with x and y, `select` between them."""
    if x is None and y is None:
        return coordinates_of(condition)
    if x is None or y is None:
        raise InvalidCallError("Where takes both x and y, or neither.")
    chosen: Tensor = select(condition, x, y)
    return chosen


def coordinates_of(mask: Tensor) -> Tensor:
    blocks = -(-mask.size // selecting.BLOCK)

    def count(mask: Array, ends: Array) -> None:
        selecting.count_true(blocks, selecting.BLOCK, mask.ravel(), ends)
        np.cumsum(ends, out=ends)

    def write(mask: Array, ends: Array, out: Array) -> None:
        cost, shape = 32 * selecting.BLOCK, np.array(mask.shape, INT64)
        selecting.list_true(blocks, cost, mask.ravel(), ends, shape, out.ravel())

    ends = compute(count, [mask], Spec(INT64, (blocks,)), work=mask.size)
    spec = Spec(INT64, (ends[-1].ints()[0] if blocks else 0, mask.ndim))
    return compute(write, [mask, ends], spec, work=mask.size + spec.size)
