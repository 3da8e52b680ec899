"""What updaters share. Their hyperparameters come as arguments or as inputs of one element."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Unpack

from pydantic import Field

from ops_core.declare import Args, Op, Own
from ops_core.declare.op import Details, named_after
from ops_core.declare.roles import Input, inputs_of, role_of
from ops_core.dtypes import FLOAT64
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.exponential import power
from ops_core.trace import Tensor, apply, require

Setting = Tensor | float
Rate = Annotated[float, Field(allow_inf_nan=False, description="The size of a step.")]
Epsilon = Annotated[
    float, Field(ge=0, allow_inf_nan=False, description="Keeps the divisor away from 0.")
]
Decay = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]
_BOUNDS = {"ge": ("at least", Tensor.__ge__), "le": ("at most", Tensor.__le__)}
_BOUNDS |= {"lt": ("below", Tensor.__lt__)}


def updater(**details: Unpack[Details]) -> Callable[[Callable[..., Any]], Op]:
    """Declare an op from `rule(grad, *states, args)`, which gives the update and the new states.

    Each float argument is an optional input too. If that is given, the rule finds it in `args`, as
    a float64 scalar.
    """

    def declare(rule: Callable[..., Any]) -> Op:
        operands, model = inputs_of(rule), inspect.get_annotations(rule)["args"]
        states = [spec.name for spec in operands[1:]]
        names = [name for name, field in model.model_fields.items() if field.annotation is float]

        def function(*values: Any) -> Any:
            tensors, (*given, args) = values[: len(operands)], values[len(operands) :]
            _check_states(tensors[0], zip(states, tensors[1:], strict=True))
            named = zip(names, given, strict=True)
            inputs = {name: _checked(name, x, args) for name, x in named if x is not None}
            return rule(*tensors, args.model_copy(update=inputs))

        defaults: Details = {
            "outputs": ["update", *(f"new_{name}" for name in states)],
            "widen": True,
            "in_place": True,
            "differentiable": False,
        }
        return Op(
            function,
            (*operands, *(Input(name, role_of(Own), optional=True) for name in names)),
            model,
            doc=rule.__doc__ or "",
            module=rule.__module__,
            details=defaults | named_after(rule, details),
        )

    return declare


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


def _check_states(grad: Tensor, states: Iterable[tuple[str, Tensor]]) -> None:
    for name, state in states:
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
