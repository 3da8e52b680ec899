"""Changes of dtype."""

from typing import Annotated

import numpy as np
from pydantic import Field

from ops_core.declare import Args, DArg, Example, IArg, Output, Own, Sample, op
from ops_core.declare.values import DTypeName
from ops_core.dtypes import BOOL, NAMES, UINT8, Array, Spec
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor, compute, detached


class Target(Args):
    dtype: Annotated[DTypeName, IArg(0), DArg(0)] = Field(description="The dtype of the result.")


_IN_TARGET = [Output("output", lambda known: known.args.dtype)]


@op(
    java="Cast",
    tensorflow="Cast",
    outputs=_IN_TARGET,
    examples=[Example([[1.9, -1.9, 300]], [[1, -1, 127]], dtype="int8")],
    samples=[Sample([(3, 37)], dtype="float64")],
)
def cast(x: Own, args: Target) -> Tensor:
    """The values of x in another dtype.

    To floats they round to nearest. Floats to integers round toward zero and saturate, with 0 for
    NaN, which ND4J leaves undefined. Integers to narrower integers wrap. Nonzero is true.
    """
    return x.astype(args.dtype)


def _copy_bytes(x: Array, out: Array) -> None:
    np.copyto(out.reshape(-1).view(UINT8), x.reshape(-1).view(UINT8))


@op(
    java="BitCast",
    tensorflow="Bitcast",
    outputs=_IN_TARGET,
    differentiable=False,
    examples=[Example([np.array([258], np.int16)], [[[2, 1]]], dtype="int8")],
)
def bitcast(x: Own, args: Target) -> Tensor:
    """The bytes of x, read as another dtype.

    A narrower dtype adds a last axis that holds the parts of each element, lowest first. A wider
    one takes such an axis away.
    """
    shape, target = x.shape, args.dtype
    if target.itemsize < x.dtype.itemsize:
        shape = (*shape, x.dtype.itemsize // target.itemsize)
    elif target.itemsize > x.dtype.itemsize:
        parts = target.itemsize // x.dtype.itemsize
        if shape[-1:] != (parts,):
            raise InvalidCallError(
                f"x has shape {brief(shape)}, but to read {NAMES[x.dtype]} as {NAMES[target]} its "
                f"last extent must be {parts}."
            )
        shape = shape[:-1]
    # Bytes other than 0 and 1 are not valid bools, so those are converted.
    spec = Spec(UINT8 if target == BOOL else target, shape)
    return detached(compute(_copy_bytes, [x], spec, work=x.size))
