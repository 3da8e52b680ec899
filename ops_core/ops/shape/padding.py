"""Margins around a tensor."""

from typing import Annotated, Literal

from pydantic import Field

from ops_core.declare import Anything, Args, Example, IArg, Index, Sample, TArg, op
from ops_core.declare.values import Int, coded
from ops_core.errors import InvalidCallError, brief
from ops_core.families.padding import Mode, cropped, extended, padded, widest
from ops_core.families.parameters import one_value, pairs
from ops_core.trace import Tensor


class PadArgs(Args):
    mode: Annotated[Mode, coded(Mode), IArg(0)] = Field(
        "constant", description="What the margins hold, as in NumPy's `pad`; codes count from 0."
    )
    value: Annotated[Int | float, TArg(0)] = Field(0, description="For the mode constant.")


@op(
    java="Pad",
    onnx="Pad",
    tensorflow=["Pad", "PadV2"],
    examples=[
        Example([[1, 2, 3], [[1, 2]]], [[9, 1, 2, 3, 9, 9]], value=9),
        Example([[1, 2, 3], [[1, 2]]], [[2, 1, 2, 3, 2, 1]], mode="reflect"),
    ],
    samples=[
        Sample([(3, 37), [[1, 0], [2, -3]], ()]),
        Sample([(3, 37), [[4, 1], [2, 3]]], mode="reflect"),
    ],
)
def pad(x: Anything, paddings: Index, value: Anything | None, args: PadArgs) -> Tensor:
    """Add margins: `paddings[axis]` holds the count before, then the count after.

    The input `value` overrides the argument. A negative count cuts elements off, before any are
    added. Reflection repeats as far as needed, where ND4J refuses a margin wider than the axis.
    """
    given = pairs(paddings, "paddings", x.ndim)
    kept = cropped(x, [(max(-before, 0), max(-after, 0)) for before, after in given])
    margins = [(max(before, 0), max(after, 0)) for before, after in given]
    if args.mode == "constant":
        return padded(kept, margins, one_value("value", value, args.value, x.dtype))
    return extended(kept, margins, args.mode)


_Mirror = Literal["reflect", "symmetric"]


class MirrorArgs(Args):
    ignored = (TArg(0),)
    mode: Annotated[_Mirror, coded(_Mirror), IArg(0)] = Field(
        "reflect", description="reflect (0) leaves out the edge; symmetric (1) repeats it."
    )


@op(
    java="MirrorPad",
    tensorflow="MirrorPad",
    examples=[Example([[1, 2, 3], [[1, 2]]], [[1, 1, 2, 3, 3, 2]], mode="symmetric")],
)
def mirror_pad(x: Anything, paddings: Index, args: MirrorArgs) -> Tensor:
    """Add margins that hold a mirror image, and are no wider than it.

    As in ND4J, a scalar counts as a vector of one.
    """
    x = x if x.ndim else x[None]
    margins = pairs(paddings, "paddings", x.ndim)
    for axis, ends in enumerate(margins):
        most = widest(x.shape[axis], args.mode)
        if min(ends) < 0 or max(ends) > most:
            raise InvalidCallError(
                f"The paddings of axis {axis} are {brief(ends)}, but in mode {args.mode} must be "
                f"from 0 to {most}."
            )
    return extended(x, margins, args.mode)
