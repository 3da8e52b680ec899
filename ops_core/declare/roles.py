"""An op's inputs, read from the annotations of its parameters."""

import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from ops_core import dtypes
from ops_core.dtypes import BOOL, INT64, DType, is_float
from ops_core.kernels.lanes.basic import trunc
from ops_core.kernels.lanes.expr import Expr
from ops_core.trace import Tensor, apply, require


@dataclass(frozen=True)
class Role:
    """Inputs that are `promoted` are an op's operands: it sees them in their common dtype."""

    dtypes: tuple[DType, ...]
    promoted: bool = True
    converted_to: DType | None = None
    makes_float: bool = False
    unconverted: tuple[DType, ...] = ()

    @property
    def bare_dtype(self) -> DType | None:
        """What a bare number or list becomes, if not the dtype of the operands."""
        whole = INT64 in self.dtypes and dtypes.FLOAT64 not in self.dtypes
        return INT64 if whole else self.converted_to

    def convert(self, name: str, x: Tensor) -> Tensor:
        if self.converted_to == INT64 and x.dtype == dtypes.UINT64:
            require(x < 2**63, f"The input {name} holds a value above the range of int64.")
        if self.converted_to == INT64 and is_float(x.dtype):
            require(apply(_is_index, x), f"The input {name} must hold whole numbers within int64.")
        return (
            x
            if self.converted_to is None or x.dtype in self.unconverted
            else x.astype(self.converted_to)
        )


def _is_index(x: Expr) -> Expr:
    whole: Expr = trunc(x) == x
    return whole & (abs(x) < 2.0**63)


Float = Annotated[Tensor, Role(dtypes.FLOATS)]
Real = Annotated[Tensor, Role(dtypes.ALL, makes_float=True)]  # integers become float32
Number = Annotated[Tensor, Role(dtypes.NUMBERS)]
Integer = Annotated[Tensor, Role(dtypes.INTEGERS)]
Anything = Annotated[Tensor, Role(dtypes.ALL)]
Own = Annotated[Tensor, Role(dtypes.ALL, promoted=False)]  # keeps its own dtype
Index = Annotated[Tensor, Role(dtypes.NUMBERS, promoted=False, converted_to=INT64)]
# An `Index` that may stay int32, for `families.indexing`.
Indices = Annotated[
    Tensor, Role(dtypes.NUMBERS, promoted=False, converted_to=INT64, unconverted=(dtypes.INT32,))
]
Mask = Annotated[Tensor, Role(dtypes.ALL, promoted=False, converted_to=BOOL)]  # nonzero is true


@dataclass(frozen=True)
class Input:
    name: str
    role: Role
    optional: bool = False
    variadic: bool = False


def role_of(annotation: Any) -> Role:
    role: Role = annotation.__metadata__[-1]
    return role


def inputs_of(function: Callable[..., Any], others: tuple[str, ...] = ()) -> tuple[Input, ...]:
    """`Float | None` is optional and `list[Float]` variadic. `args` and `others` are no inputs."""
    inputs = []
    annotations: dict[str, object] = inspect.get_annotations(function)
    for name, annotation in annotations.items():
        if name not in ("args", "return", *others):
            optional = typing.get_origin(annotation) in (typing.Union, types.UnionType)
            annotation = typing.get_args(annotation)[0] if optional else annotation
            variadic = typing.get_origin(annotation) is list
            annotation = typing.get_args(annotation)[0] if variadic else annotation
            inputs.append(Input(name.rstrip("_"), role_of(annotation), optional, variadic))
    return tuple(inputs)
