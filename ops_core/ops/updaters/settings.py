"""An updater's hyperparameters, which come as arguments or as inputs of one element."""

from typing import Annotated, Any, TypedDict

from pydantic import Field

from ops_core.declare import Args
from ops_core.dtypes import FLOAT64
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.exponential import power
from ops_core.trace import Tensor, apply, require


class Shared(TypedDict):
    widen: bool
    in_place: bool
    differentiable: bool


UPDATER: Shared = {"widen": True, "in_place": True, "differentiable": False}

Setting = Tensor | float
Rate = Annotated[float, Field(allow_inf_nan=False, description="The size of a step.")]
Epsilon = Annotated[
    float, Field(ge=0, allow_inf_nan=False, description="Keeps the divisor away from 0.")
]
Decay = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]
_BOUNDS = {"ge": ("at least", Tensor.__ge__), "le": ("at most", Tensor.__le__)}
_BOUNDS |= {"lt": ("below", Tensor.__lt__)}


def settings(args: Args, **inputs: Tensor | None) -> list[Any]:
    """Each input as a float64 scalar, or where it is absent, the argument of its name."""
    return [
        getattr(args, name) if given is None else _checked(name, given, args)
        for name, given in inputs.items()
    ]


def _checked(name: str, given: Tensor, args: Args) -> Tensor:
    if given.size != 1:
        raise InvalidCallError(
            f"The input {name} has shape {brief(given.shape)}, but must be one number."
        )
    value = given.reshape(()).astype(FLOAT64)
    holds, allowed = abs(value) < float("inf"), ["finite"]
    for mark in type(args).model_fields[name].metadata:
        for kind, (words, compare) in _BOUNDS.items():
            if hasattr(mark, kind):
                holds &= compare(value, getattr(mark, kind))
                allowed.append(f"{words} {getattr(mark, kind)}")
    require(holds, f"The input {name} must be {' and '.join(allowed)}.")
    return value


def check_states(grad: Tensor, **states: Tensor) -> None:
    for name, state in states.items():
        if state.shape != grad.shape:
            raise InvalidCallError(
                f"The input {name} has shape {brief(state.shape)}, but must have that of the "
                f"gradient, {brief(grad.shape)}."
            )


def like(x: Tensor, setting: Setting) -> Setting:
    """Rounded to x's dtype, so that it does not widen the arithmetic."""
    return setting.astype(x.dtype) if isinstance(setting, Tensor) else setting


def root(x: Any) -> Any:
    return apply(sqrt, x) if isinstance(x, Tensor) else x**0.5


def average(old: Tensor, new: Tensor, decay: Setting) -> Tensor:
    return old * like(old, decay) + new * like(old, 1 - decay)


def average_square(old: Tensor, new: Tensor, decay: Setting) -> Tensor:
    return old * like(old, decay) + new * like(old, 1 - decay) * new


def scaled_by_root(x: Tensor, squares: Tensor, rate: Setting, epsilon: Setting) -> Tensor:
    return x * like(x, rate) / (apply(sqrt, squares) + like(x, epsilon))


def bias_correction(beta: Setting, iteration: int) -> Setting:
    """1 - beta^(iteration + 1)."""
    steps = float(iteration + 1)
    remaining: Setting = apply(power, beta, steps) if isinstance(beta, Tensor) else beta**steps
    return 1 - remaining
