"""Sliding windows over any number of axes: their geometry, and the arguments that give it."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from ops_core.declare.values import Extent, Margin, coded, repeated
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor

Extents2D = Annotated[tuple[Extent, Extent], repeated(2)]
Extents3D = Annotated[tuple[Extent, Extent, Extent], repeated(3)]
Margins2D = Annotated[tuple[Margin, Margin], repeated(2)]
Margins3D = Annotated[tuple[Margin, Margin, Margin], repeated(3)]

_Formats1D = Literal["NCW", "NWC"]
_Formats2D = Literal["NCHW", "NHWC"]
_Formats3D = Literal["NCDHW", "NDHWC"]
Format1D = Annotated[_Formats1D, coded(_Formats1D)]
Format2D = Annotated[_Formats2D, coded(_Formats2D)]
Format3D = Annotated[_Formats3D, coded(_Formats3D)]

# The descriptions of arguments that every windowed op has.
KERNEL = "The window's extent along each spatial axis."
STRIDE = "The step from one window to the next."
PADDING = "Cells added at both ends of each spatial axis; ignored in same mode."
PADDING_END = "Cells added at the end of each spatial axis, where that differs from `padding`."
DILATION = "The step from one cell of a window to the next."
SAME_MODE = "Pad so that the output extent is ceil(extent / stride); an odd cell goes last."
CEIL_MODE = "Keep a last window that overhangs the padding, unless it starts past the input."
DATA_FORMAT = "The order of the axes: channels first (0) or last (1)."


class Axis(NamedTuple):
    """Cell `tap` of window `o` lies at `o * stride + tap * dilation - before` in the input."""

    size: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int  # as asked for: windows may stop short of it, or in ceil mode pass it
    output: int

    @property
    def span(self) -> int:
        """From a window's first cell to its last."""
        return span_of(self.kernel, self.dilation)


UNIT_AXIS = Axis(size=1, kernel=1, stride=1, dilation=1, before=0, after=0, output=1)


def span_of(kernel: int, dilation: int) -> int:
    return (kernel - 1) * dilation + 1


def same_padding(size: int, kernel: int, stride: int, dilation: int) -> tuple[int, int]:
    """The cells before and after that give ceil(size / stride) windows."""
    output = -(-size // stride)
    total = max(0, (output - 1) * stride + span_of(kernel, dilation) - size)
    return total // 2, total - total // 2


def window_axes(
    extents: Sequence[int],
    kernel: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    padding_end: Sequence[int] | None = None,
    *,
    same_mode: bool = False,
    ceil_mode: bool = False,
) -> tuple[Axis, ...]:
    """The windows over spatial `extents`, refusing a kernel that is wider than the padded input."""
    axes = []
    columns = zip(extents, kernel, stride, dilation, padding, padding_end or padding, strict=True)
    for size, taps, step, gap, before, after in columns:
        if same_mode:
            margins = same_padding(size, taps, step, gap)
            axes.append(Axis(size, taps, step, gap, *margins, output=-(-size // step)))
            continue
        room = size + before + after - span_of(taps, gap)
        output = (room + step - 1 if ceil_mode else room) // step + 1
        if output < 1:
            raise InvalidCallError(
                f"The kernel {brief(tuple(kernel))} with dilation {brief(tuple(dilation))} spans "
                f"{span_of(taps, gap)} cells along spatial axis {len(axes)}, but must fit in the "
                f"{size + before + after} that the input has there with its padding."
            )
        if ceil_mode and (output - 1) * step >= size + before:
            output -= 1
        axes.append(Axis(size, taps, step, gap, before, after, output))
    return tuple(axes)


def is_channels_last(data_format: str) -> bool:
    return data_format.endswith("C")


def first_spatial_axis(data_format: str) -> int:
    return 1 if is_channels_last(data_format) else 2


def image_extents(x: Tensor, data_format: str, name: str = "x") -> tuple[int, int, Shape]:
    """The batch, the channels and the spatial extents of a tensor that must be in that format."""
    if x.ndim != len(data_format):
        raise InvalidCallError(
            f"The input {name} has shape {brief(x.shape)}, but must have the "
            f"{len(data_format)} axes {data_format}."
        )
    if is_channels_last(data_format):
        return x.shape[0], x.shape[-1], x.shape[1:-1]
    return x.shape[0], x.shape[1], x.shape[2:]


def image_shape(batch: int, channels: int, extents: Sequence[int], data_format: str) -> Shape:
    """The inverse of `image_extents`."""
    if is_channels_last(data_format):
        return (batch, *extents, channels)
    return (batch, channels, *extents)
