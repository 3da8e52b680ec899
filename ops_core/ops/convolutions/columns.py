"""From NCHW images to all their windows, [N, C, kH, kW, oH, oW], and back."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from ops_core.declare import Anything, Args, Example, IArg, Number, Sample, TArg, backward, op
from ops_core.declare.arguments import Slot
from ops_core.errors import InvalidCallError, brief
from ops_core.families import windows
from ops_core.families.convolution.patches import patches
from ops_core.families.convolution.sweeps import folded_planes
from ops_core.families.windows import Axis, Extents2D, Margins2D, image_extents, window_axes
from ops_core.literals import to_array
from ops_core.trace import Tensor, differentiable, full

_COLUMNS = [[[[[[1, 2]], [[2, 4]]]]]]


def _unfold(x: Tensor, axes: Sequence[Axis], fill: float = 0) -> Tensor:
    shape = (*x.shape[:2], *(axis.kernel for axis in axes), *(axis.output for axis in axes))
    columns = full(shape, fill, x.dtype)
    if x.size and columns.size:
        columns = patches(x, axes, 2, fill).transpose([0, 1, 4, 5, 2, 3]).dense()
    return differentiable(columns, [x], lambda grad: [_fold(grad, axes)])


def _fold(columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    batch, channels, *others = columns.shape
    x = full((batch, channels, *(axis.size for axis in axes)), 0, columns.dtype)
    if x.size and columns.size:
        x = folded_planes(columns.reshape([batch * channels, *others]), axes).reshape(x.shape)
    return differentiable(x, [columns], lambda grad: [_unfold(grad, axes)])


class Unfolding(Args):
    ignored: ClassVar[tuple[Slot, ...]] = (IArg(9),)
    kernel: Annotated[Extents2D, IArg(0, 2)] = Field(description=windows.KERNEL)
    stride: Annotated[Extents2D, IArg(2, 2)] = Field((1, 1), description=windows.STRIDE)
    padding: Annotated[Margins2D | None, IArg(4, 2)] = Field(
        None, description="Cells added at both ends of each axis; in same mode, before it."
    )
    dilation: Annotated[Extents2D, IArg(6, 2)] = Field((1, 1), description=windows.DILATION)
    same_mode: Annotated[bool, IArg(8)] = Field(False, description=windows.SAME_MODE)
    padding_value: Annotated[float, TArg(0)] = Field(0.0, description="What the padding holds.")


@op(
    java="Im2col",
    examples=[Example([[[[[1, 2, 4]]]]], [_COLUMNS], kernel=[1, 2])],
    samples=[Sample([(2, 3, 6, 37)], kernel=3, stride=[1, 2], padding=1, padding_value=5)],
)
def im2col(x: Anything, args: Unfolding) -> Tensor:
    """Every window of NCHW images, as [N, C, kH, kW, oH, oW].

    As in ND4J, a `padding` that is given in same mode still places the first window.
    """
    _, _, extents = image_extents(x, "NCHW")
    padding = args.padding or (0, 0)
    axes = window_axes(
        extents, args.kernel, args.stride, args.dilation, padding, same_mode=args.same_mode
    )
    if args.padding:
        axes = tuple(a._replace(before=cells) for a, cells in zip(axes, padding, strict=True))
    return _unfold(x, axes, to_array(args.padding_value, x.dtype).item())


im2col_bp = backward(
    im2col,
    java="Im2colBp",
    examples=[Example([[[[[0, 0, 0]]]], _COLUMNS], [[[[[1, 4, 4]]]]], kernel=[1, 2])],
)


class Folding(Args):
    ignored: ClassVar[tuple[Slot, ...]] = (IArg(8),)
    stride: Annotated[Extents2D, IArg(0, 2)] = Field((1, 1), description=windows.STRIDE)
    padding: Annotated[Margins2D, IArg(2, 2)] = Field(
        (0, 0), description="How far before the image the first window starts."
    )
    size: Annotated[Margins2D, IArg(4, 2)] = Field(description="The images' height and width.")
    dilation: Annotated[Extents2D, IArg(6, 2)] = Field((1, 1), description=windows.DILATION)


@op(
    java="Col2Im",
    examples=[Example([_COLUMNS], [[[[[1, 4, 4]]]]], size=[1, 3])],
    samples=[Sample([(2, 3, 3, 2, 4, 20)], size=[7, 21], stride=[2, 1], padding=[1, 0])],
)
def col2im(columns: Number, args: Folding) -> Tensor:
    """The NCHW images in which windows, [N, C, kH, kW, oH, oW], are summed where they overlap.

    As in ND4J, any number of windows is taken, and cells that fall outside the image are dropped.
    """
    if columns.ndim != 6:
        raise InvalidCallError(
            f"The columns have shape {brief(columns.shape)}, but must have the 6 axes "
            "[N, C, kH, kW, oH, oW]."
        )
    kernel, outputs = columns.shape[2:4], columns.shape[4:]
    fields = (args.size, kernel, args.stride, args.dilation, args.padding, args.padding, outputs)
    return _fold(columns, list(map(Axis, *fields, strict=True)))
