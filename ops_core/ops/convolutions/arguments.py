"""The arguments of the convolutions, over one, two and three axes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from ops_core.declare import Args, IArg
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Extent, Int, Margin, coded, repeated
from ops_core.families import windows
from ops_core.families.windows import (
    Axis,
    Extents2D,
    Extents3D,
    Format1D,
    Format2D,
    Format3D,
    Margins2D,
    Margins3D,
    window_axes,
)

_CAUSAL_CODE = 2
_WeightsFormats = Literal["YXIO", "OIYX", "OYXI"]
WeightsFormat = Annotated[_WeightsFormats, coded(_WeightsFormats)]
_Extents1D = Annotated[tuple[Extent], repeated(1)]
_Margins1D = Annotated[tuple[Margin], repeated(1)]

WEIGHTS_FORMAT: Any = Field(
    "YXIO",
    description="The order of the weights' axes, where YX stands for the window's and I and O for "
    "the input and output channels.",
)
_KERNEL = f"{windows.KERNEL} It must be that of the weights; 0 or less takes it from them."
_OUTPUT_PADDING = "Cells added at the end of each spatial axis of the result."


class Window(Args):
    if TYPE_CHECKING:
        kernel: Sequence[int]
        stride: Sequence[int]
        padding: Sequence[int]
        dilation: Sequence[int]
        padding_end: Sequence[int] | None
        same_mode: bool
        data_format: str
        weights_format: str


class Window1D(Window):
    kernel: Annotated[tuple[Int], repeated(1), IArg(0)] = Field((0,), description=_KERNEL)
    stride: Annotated[_Extents1D, IArg(1)] = Field((1,), description=windows.STRIDE)
    padding: Annotated[_Margins1D, IArg(2)] = Field((0,), description=windows.PADDING)
    dilation: Annotated[_Extents1D, IArg(3)] = Field((1,), description=windows.DILATION)
    same_mode: Annotated[bool, IArg(4)] = Field(False, description=windows.SAME_MODE)
    data_format: Annotated[Format1D, IArg(5)] = Field("NCW", description=windows.DATA_FORMAT)
    weights_format: Annotated[WeightsFormat, IArg(6)] = WEIGHTS_FORMAT
    padding_end: _Margins1D | None = Field(None, description=windows.PADDING_END)


class Window2D(Window):
    kernel: Annotated[tuple[Int, Int], repeated(2), IArg(0, 2)] = Field((0, 0), description=_KERNEL)
    stride: Annotated[Extents2D, IArg(2, 2)] = Field((1, 1), description=windows.STRIDE)
    padding: Annotated[Margins2D, IArg(4, 2)] = Field((0, 0), description=windows.PADDING)
    dilation: Annotated[Extents2D, IArg(6, 2)] = Field((1, 1), description=windows.DILATION)
    same_mode: Annotated[bool, IArg(8)] = Field(False, description=windows.SAME_MODE)
    data_format: Annotated[Format2D, IArg(9)] = Field("NCHW", description=windows.DATA_FORMAT)
    weights_format: Annotated[WeightsFormat, IArg(10)] = WEIGHTS_FORMAT
    padding_end: Margins2D | None = Field(None, description=windows.PADDING_END)


class Window3D(Window):
    kernel: Annotated[tuple[Int, Int, Int], repeated(3), IArg(0, 3)] = Field(
        (0, 0, 0), description=_KERNEL
    )
    stride: Annotated[Extents3D, IArg(3, 3)] = Field((1, 1, 1), description=windows.STRIDE)
    padding: Annotated[Margins3D, IArg(6, 3)] = Field((0, 0, 0), description=windows.PADDING)
    dilation: Annotated[Extents3D, IArg(9, 3)] = Field((1, 1, 1), description=windows.DILATION)
    same_mode: Annotated[bool, IArg(12)] = Field(False, description=windows.SAME_MODE)
    data_format: Annotated[Format3D, IArg(13)] = Field("NCDHW", description=windows.DATA_FORMAT)
    weights_format: Annotated[WeightsFormat, IArg(14)] = WEIGHTS_FORMAT
    padding_end: Margins3D | None = Field(None, description=windows.PADDING_END)


class Sliding(Window):
    causal: bool = Field(
        False,
        description="Pad only the start, so that no window looks ahead; this overrides `padding` "
        "and `same_mode`. By position, it is the value 2 in the place of `same_mode`.",
    )

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        values = super().from_positional(op, lists)
        if values.get("same_mode") == _CAUSAL_CODE:
            return values | {"same_mode": False, "causal": True}
        return values

    def axes(self, extents: Sequence[int], kernel: Sequence[int]) -> tuple[Axis, ...]:
        window = (extents, kernel, self.stride, self.dilation)
        axes = window_axes(
            *window, self.padding, self.padding_end, same_mode=self.same_mode or self.causal
        )
        if self.causal:
            return tuple(axis._replace(before=axis.span - 1, after=0) for axis in axes)
        return axes


class Grouped(Window):
    groups: Extent = Field(1, description="How many sets of channels are convolved apart.")


class Convolution(Grouped, Sliding):
    groups: Margin = Field(
        1, description="How many sets of channels are convolved apart; 0 takes it from the shapes."
    )


class Transposed(Grouped):
    if TYPE_CHECKING:
        output_padding: Sequence[int]


class Conv1D(Convolution, Window1D):
    pass


class Conv2D(Convolution, Window2D):
    pass


class Conv3D(Convolution, Window3D):
    pass


class Depthwise2D(Sliding, Window2D):
    pass


class Deconv2D(Transposed, Window2D):
    output_padding: Margins2D = Field((0, 0), description=_OUTPUT_PADDING)


class Deconv3D(Transposed, Window3D):
    output_padding: Margins3D = Field((0, 0, 0), description=_OUTPUT_PADDING)
