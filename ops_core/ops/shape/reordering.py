"""Reversing and rotating along axes."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    Example,
    IArg,
    Index,
    Sample,
    backward,
    op,
)
from ops_core.declare.values import Int, Ints
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import take_known
from ops_core.families.parameters import (
    integers,
)
from ops_core.families.sequences import arange
from ops_core.trace import (
    Tensor,
    assemble,
    axes_of,
    axis_of,
    differentiable,
    require,
    where,
)

_MATRIX = [[1, 2, 3], [4, 5, 6]]
# Each rolled axis doubles the pieces of one copy.
_AXES_AT_ONCE = 4


class ReverseArgs(Args):
    axes: Annotated[Ints, IArg(0, rest=True)] = Field((), description="The axes to reverse.")


@op(
    java=["Reverse", "ReverseV2"],
    synonyms="reverse_v2",
    tensorflow="ReverseV2",
    in_place=True,
    examples=[Example([_MATRIX], [[[3, 2, 1], [6, 5, 4]]], axes=[1])],
    samples=[Sample([(3, 37)], axes=[1])],
)
def reverse(x: Anything, axes: Index | None, args: ReverseArgs) -> Tensor:
    """Reverse the order along some axes.

    The input `axes` overrides the argument. As in ND4J, no axes means no change, and an axis that
    is listed twice is reversed once.
    """
    chosen = {axis_of(axis, x.ndim or 1) for axis in integers("axes", axes, args.axes)}
    return x[tuple(slice(None, None, -1 if axis in chosen else 1) for axis in range(x.ndim))]


backward(
    reverse,
    java="ReverseBp",
    in_place=False,
    examples=[Example([[0, 0], [7, 8]], [[8, 7]], axes=[0])],
)


class SequenceArgs(Args):
    sequence_axis: Annotated[Int, IArg(0)] = Field(1, description="The axis to reverse along.")
    batch_axis: Annotated[Int, IArg(1)] = Field(
        0, description="The axis that `lengths` runs along."
    )


@op(
    java="ReverseSequence",
    onnx="ReverseSequence",
    tensorflow="ReverseSequence",
    examples=[Example([_MATRIX, [2, 3]], [[[2, 1, 3], [6, 5, 4]]])],
)
def reverse_sequence(x: Anything, lengths: Index, args: SequenceArgs) -> Tensor:
    """Reverse the first `lengths[b]` steps of each sequence b, and leave the rest."""
    sequence, batch = axes_of([args.sequence_axis, args.batch_axis], x.ndim)
    steps = x.shape[sequence]
    if lengths.shape != (x.shape[batch],):
        raise InvalidCallError(
            f"lengths has shape {brief(lengths.shape)}, but must have [{x.shape[batch]}], the "
            "extent of the batch axis."
        )
    require((lengths >= 0) & (lengths <= steps), f"Every length must be from 0 to {steps}.")
    # The two axes, with those between them, are read as one.
    first, end = min(sequence, batch), max(sequence, batch) + 1
    span = x.shape[first:end]
    step = arange(steps).reshape([steps] + [1] * (end - 1 - sequence))
    length = lengths.reshape([lengths.size] + [1] * (end - 1 - batch))
    moves = where(step < length, length - 1 - 2 * step, 0) * math.prod(x.shape[sequence + 1 : end])
    sources = arange(math.prod(span)).reshape(span) + moves

    def turned(y: Tensor) -> Tensor:
        merged = y.reshape([*x.shape[:first], sources.size, *x.shape[end:]])
        return differentiable(take_known(merged, sources, first), [y], lambda grad: [turned(grad)])

    return turned(x)


class RollArgs(Args):
    shifts: Annotated[Ints | None, IArg(0)] = Field(None, description="One shift, or one an axis.")
    axes: Annotated[Ints, IArg(1, rest=True)] = Field(
        (), description="None listed rolls the elements as one flat sequence."
    )


@op(
    java="Roll",
    tensorflow="Roll",
    in_place=True,
    examples=[Example([_MATRIX], [[[3, 1, 2], [6, 4, 5]]], shifts=1, axes=[1])],
)
def roll(x: Anything, shifts: Index | None, axes: Index | None, args: RollArgs) -> Tensor:
    """Move elements towards higher indices, and those that fall off the end to the start.

    The inputs override the arguments. Shifts of one axis add up. The result is NumPy's for every
    shift, where ND4J misplaces some elements.
    """
    amounts, chosen = integers("shifts", shifts, args.shifts), integers("axes", axes, args.axes)
    source = x if chosen else x.reshape([x.size])
    chosen = chosen or (0,)
    if len(amounts) not in (1, len(chosen)):
        raise InvalidCallError(
            f"There are {len(amounts)} shifts, but there must be one, or one for each of the "
            f"{len(chosen)} axes."
        )
    totals = [0] * source.ndim
    for axis, amount in zip(chosen, itertools.cycle(amounts)):
        totals[axis_of(axis, source.ndim)] += amount
    return _rolled(source, totals).reshape(x.shape)


def _rolled(x: Tensor, shifts: Sequence[int]) -> Tensor:
    moving = [axis for axis, n in enumerate(x.shape) if x.size and shifts[axis] % n]
    result = x
    for first in range(0, len(moving), _AXES_AT_ONCE):
        parts = [[(slice(None), slice(None))]] * x.ndim
        for axis in moving[first : first + _AXES_AT_ONCE]:
            shift = shifts[axis] % x.shape[axis]
            parts[axis] = [(slice(shift), slice(-shift, None)), (slice(shift, None), slice(-shift))]
        keys = [tuple(zip(*each, strict=True)) for each in itertools.product(*parts)]
        result = assemble(x.spec, [(place, result[source]) for place, source in keys])
    return differentiable(result, [x], lambda grad: [_rolled(grad, [-shift for shift in shifts])])
