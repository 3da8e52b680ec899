"""The arguments of the pools, in ND4J's slots."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from ops_core.declare import Args, DArg, IArg, TArg
from ops_core.declare.arguments import Slot
from ops_core.declare.values import DTypeName, Extent, coded
from ops_core.dtypes import INT32, INT64, DType
from ops_core.families import windows
from ops_core.families.pooling.planes import Kind
from ops_core.families.windows import (
    Axis,
    Extents2D,
    Extents3D,
    Format2D,
    Format3D,
    Margins2D,
    Margins3D,
)
from ops_core.trace import Tensor

_Divisors = Literal["exclude_padding", "include_padding"]
_Divisor = Annotated[_Divisors, coded(_Divisors)]
_DIVISOR = "Whether a window's padding counts among the cells that its sum is divided by."
_P = "The order of the norm."


class Window2D(Args):
    kernel: Annotated[Extents2D, IArg(0, count=2)] = Field(description=windows.KERNEL)
    stride: Annotated[Extents2D, IArg(2, count=2)] = Field((1, 1), description=windows.STRIDE)
    padding: Annotated[Margins2D, IArg(4, count=2)] = Field((0, 0), description=windows.PADDING)
    dilation: Annotated[Extents2D, IArg(6, count=2)] = Field((1, 1), description=windows.DILATION)
    same_mode: Annotated[bool, IArg(8)] = Field(False, description=windows.SAME_MODE)
    data_format: Annotated[Format2D, IArg(10)] = Field("NCHW", description=windows.DATA_FORMAT)
    padding_end: Margins2D | None = Field(None, description=windows.PADDING_END)
    ceil_mode: bool = Field(False, description=windows.CEIL_MODE)


class Window3D(Args):
    kernel: Annotated[Extents3D, IArg(0, count=3)] = Field(description=windows.KERNEL)
    stride: Annotated[Extents3D, IArg(3, count=3)] = Field((1, 1, 1), description=windows.STRIDE)
    padding: Annotated[Margins3D, IArg(6, count=3)] = Field((0, 0, 0), description=windows.PADDING)
    dilation: Annotated[Extents3D, IArg(9, count=3)] = Field(
        (1, 1, 1), description=windows.DILATION
    )
    same_mode: Annotated[bool, IArg(12)] = Field(False, description=windows.SAME_MODE)
    data_format: Annotated[Format3D, IArg(14)] = Field("NCDHW", description=windows.DATA_FORMAT)
    padding_end: Margins3D | None = Field(None, description=windows.PADDING_END)
    ceil_mode: bool = Field(False, description=windows.CEIL_MODE)


def axes_of_windows(x: Tensor, args: Window2D | Window3D) -> tuple[Axis, ...]:
    _, _, extents = windows.image_extents(x, args.data_format)
    return windows.window_axes(
        extents,
        args.kernel,
        args.stride,
        args.dilation,
        args.padding,
        args.padding_end,
        same_mode=args.same_mode,
        ceil_mode=args.ceil_mode,
    )


class MaxPool2D(Window2D):
    ignored: ClassVar[tuple[Slot, ...]] = (IArg(9),)


class MaxPoolWithArgmax(MaxPool2D):
    index_dtype: Annotated[DTypeName, DArg(0)] = Field(
        "int64", validate_default=True, description="int32 or int64."
    )

    @field_validator("index_dtype")
    @classmethod
    def _holds_indices(cls, dtype: DType) -> DType:
        if dtype not in (INT32, INT64):
            raise ValueError("it must be int32 or int64")
        return dtype


class MaxPool3D(Window3D):
    ignored: ClassVar[tuple[Slot, ...]] = (IArg(13),)


class AvgPool2D(Window2D):
    divisor: Annotated[_Divisor, IArg(9)] = Field("exclude_padding", description=_DIVISOR)


class AvgPool3D(Window3D):
    divisor: Annotated[_Divisor, IArg(13)] = Field("exclude_padding", description=_DIVISOR)


class PnormPool2D(Window2D):
    p: Annotated[Extent, IArg(9)] = Field(2, description=_P)


class PnormPool2DGradient(PnormPool2D):
    ignored: ClassVar[tuple[Slot, ...]] = (TArg(0),)


class Pooling2D(Window2D):
    type: Annotated[Kind, coded(Kind)] = Field(description="The kind of pool; it has no default.")
    divisor: Annotated[_Divisor, IArg(9)] = Field("exclude_padding", description=_DIVISOR)
    p: Annotated[Extent, IArg(9)] = Field(2, description=_P)

    @model_validator(mode="before")
    @classmethod
    def _keep_what_the_type_reads(cls, values: dict[str, Any]) -> dict[str, Any]:
        """`divisor` and `p` share a slot, and Java fills it for every type."""
        kind = values.get("type")
        kind = kind.lower() if isinstance(kind, str) else kind
        unread = {"divisor": kind not in ("avg", 1), "p": kind not in ("pnorm", 2)}
        return {name: value for name, value in values.items() if not unread.get(name)}


class Pooling2DGradient(Pooling2D):
    ignored: ClassVar[tuple[Slot, ...]] = (TArg(0),)
