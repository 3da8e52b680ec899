"""Tensors of one value."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    BArg,
    DArg,
    Example,
    IArg,
    Index,
    Known,
    Output,
    Own,
    Sample,
    TArg,
    dtype_of,
    op,
)
from ops_core.declare.values import DTypeName, Int
from ops_core.dtypes import BOOL, FLOAT32, INT32, DType
from ops_core.families.parameters import one_value
from ops_core.trace import Tensor, full


class Value(Args):
    value: Annotated[Int | float | None, TArg(0)] = Field(None, description="The value.")
    int_value: Annotated[Int | None, IArg(0)] = Field(None, description="Else this integer.")

    def given(self) -> float | None:
        return self.int_value if self.value is None else self.value


class FillArgs(Value):
    bool_value: Annotated[bool | None, BArg(0)] = Field(None, description="Else this bool.")
    dtype: Annotated[DTypeName | None, DArg(0)] = Field(
        None, description="By default that of the input `value`, else float32, int32 or bool."
    )


def _filled_dtype(known: Known) -> DType:
    args: FillArgs = known.args
    return _fill_dtype(args, known.common if known.dtypes["value"] else None)


def _fill_dtype(args: FillArgs, own: DType | None) -> DType:
    by_argument = FLOAT32 if args.value is not None else BOOL if args.int_value is None else INT32
    return next(dtype for dtype in (args.dtype, own, by_argument) if dtype is not None)


@op(
    java="Fill",
    onnx="ConstantOfShape",
    tensorflow="Fill",
    outputs=[Output("output", _filled_dtype)],
    examples=[Example([[1, 3], 7], [[[7, 7, 7]]])],
)
def fill(shape: Index, value: Anything | None, args: FillArgs) -> Tensor:
    """A tensor of the given shape that holds one value. The input overrides the arguments."""
    dtype = _fill_dtype(args, None if value is None else value.dtype)
    given = args.bool_value if args.given() is None else args.given()
    return one_value("value", value, given, dtype).broadcast_to(shape.ints())


@op(
    synonyms=["filllike", "fill_like"],
    in_place=True,
    examples=[Example([[1, 2]], [[7, 7]], value=7)],
    samples=[Sample([(3, 5), ()])],
    outputs=[Output("output", dtype_of("x"))],
)
def fill_as(x: Own, value: Own | None, args: Value) -> Tensor:
    """One value, in the shape and dtype of x.

    The input `value` overrides the arguments, where ND4J gives back x.
    """
    return one_value("value", value, args.given(), x.dtype).broadcast_to(x.shape)


class Like(Args):
    dtype: Annotated[DTypeName | None, DArg(0)] = Field(None, description="By default that of x.")


_AS_ASKED = [
    Output("output", lambda known: known.common if known.args.dtype is None else known.args.dtype)
]


@op(
    java="OnesLike",
    tensorflow="OnesLike",
    outputs=_AS_ASKED,
    examples=[Example([[5, 6]], [[1, 1]])],
)
def ones_as(x: Anything, args: Like) -> Tensor:
    """Ones, in the shape of x."""
    return full(x.shape, 1, x.dtype if args.dtype is None else args.dtype)


@op(
    java="ZerosLike",
    synonyms=["zeroslike", "zeros_like"],
    tensorflow="ZerosLike",
    outputs=_AS_ASKED,
    examples=[Example([[5, 6]], [[0, 0]])],
)
def zeros_as(x: Anything, args: Like) -> Tensor:
    """Zeros, in the shape of x."""
    return full(x.shape, 0, x.dtype if args.dtype is None else args.dtype)
