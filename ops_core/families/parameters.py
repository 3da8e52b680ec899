"""Axes, extents and other small values, which callers give as arguments or as tensors."""

from collections.abc import Sequence

from ops_core.declare.op import MAX_INPUTS
from ops_core.dtypes import DType
from ops_core.errors import InvalidCallError, brief
from ops_core.literals import to_array
from ops_core.trace import Tensor, constant


def scalar(tensor: Tensor, name: str) -> Tensor:
    if tensor.size != 1:
        raise InvalidCallError(
            f"The input {name} has shape {brief(tensor.shape)}, but must hold one value."
        )
    return tensor.reshape(())


def one_integer(name: str, tensor: Tensor | None, argument: int | None) -> int:
    """The tensor's value or, without one, the argument."""
    if tensor is not None:
        return scalar(tensor, name).ints()[0]
    if argument is None:
        raise missing(name)
    return argument


def integers(name: str, tensor: Tensor | None, argument: Sequence[int] | None) -> tuple[int, ...]:
    """The tensor's values or, without one, the argument."""
    if tensor is not None:
        return tensor.ints()
    if argument is None:
        raise missing(name)
    return tuple(argument)


def one_value(name: str, tensor: Tensor | None, argument: float | None, dtype: DType) -> Tensor:
    """The tensor or, without one, the argument, which `dtype` must be able to hold."""
    if tensor is not None:
        return scalar(tensor, name).astype(dtype)
    if argument is None:
        raise missing(name)
    return constant(to_array(argument, dtype, round_integers=True))


def pairs(tensor: Tensor, name: str, count: int) -> list[tuple[int, int]]:
    """An amount before and one after, for each of `count` axes."""
    if tensor.shape != (count, 2) and not (count <= 1 and tensor.size == 2 * count):
        raise InvalidCallError(
            f"The input {name} has shape {brief(tensor.shape)}, but must have [{count}, 2]."
        )
    values = tensor.ints()
    return list(zip(values[::2], values[1::2], strict=True))


def missing(name: str) -> InvalidCallError:
    return InvalidCallError(f"The call needs {name}, as an input or as an argument.")


def check_part_count(count: int) -> None:
    if count > MAX_INPUTS:
        raise InvalidCallError(f"That makes {count} outputs, but at most {MAX_INPUTS} are allowed.")


def check_one_an_axis(name: str, values: Sequence[int], x: Tensor) -> None:
    if len(values) != x.ndim:
        raise InvalidCallError(
            f"{name} is {brief(tuple(values))}, but must have one value for each axis of the "
            f"shape {brief(x.shape)}."
        )
