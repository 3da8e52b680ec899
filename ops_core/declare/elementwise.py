"""Ops that are one rule on single values."""

import inspect
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from ops_core.declare.arguments import Args
from ops_core.declare.backward import backward
from ops_core.declare.op import Details, Op, named_after
from ops_core.declare.roles import Input, role_of
from ops_core.dtypes import BOOL, NAMES, DType, is_float
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.lanes.function import Lanewise
from ops_core.trace import Tensor, apply

Rule = Callable[..., Expr]


class ElementwiseOp(Op):
    """`rule` is the op as a lanewise function, for use in other rules and in kernels."""

    def __init__(self, rule: Rule, role: Any, args_model: type[Args], details: Details) -> None:
        self.rule = Lanewise(rule)
        names = list(inspect.signature(rule).parameters)
        self._uniforms = [name for name in names if name in args_model.model_fields]
        tensors = names[: len(names) - len(self._uniforms)]
        defaults: Details = {"in_place": "outputs" not in details}
        super().__init__(
            self._on_tensors,
            tuple(Input(name, role_of(role)) for name in tensors),
            args_model,
            doc=rule.__doc__ or "",
            module=rule.__module__,
            details=defaults | named_after(rule, details),
        )

    def gradient(
        self, args: type[Args] | None = None, **details: Unpack[Details]
    ) -> Callable[[Rule], Op]:
        """State a one-input op's derivative as `rule(x, grad, *arguments)`, and serve it as `_bp`.

        Without this the derivative is that of the rule's own arithmetic.
        """

        def declare(rule: Rule) -> Op:
            def derivative(grad: Expr, _: Expr, x: Expr, *uniforms: Expr) -> Any:
                return rule(x, grad, *uniforms), *[None] * len(uniforms)

            self.rule.derivative(derivative)
            doc = inspect.cleandoc(rule.__doc__ or "")
            return backward(self, doc, args, **named_after(rule, details))

        return declare

    def _on_tensors(self, *values: Any) -> Tensor:
        *tensors, args = values
        dtype = tensors[0].dtype
        numbers = [number_in(dtype, name, getattr(args, name)) for name in self._uniforms]
        return apply(self.rule, *tensors, *numbers)


def number_in(dtype: DType, name: str, value: float) -> float:
    """An argument as a number that leaves a tensor of `dtype` in that dtype."""
    if is_float(dtype):
        return float(value)
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not (low <= value <= high and value == int(value)):
        raise InvalidCallError(
            f"The argument {name} is {brief(value)}, but with {NAMES[dtype]} input it must be a "
            f"whole number from {low} to {high}.",
            ("args", name),
        )
    return bool(value) if dtype == BOOL else int(value)


def elementwise(
    role: Any, args: type[Args] = Args, **details: Unpack[Details]
) -> Callable[[Rule], ElementwiseOp]:
    """Declare an op from a rule on its inputs, which broadcast, and then on fields of `args`."""
    return lambda rule: ElementwiseOp(rule, role, args, details)
