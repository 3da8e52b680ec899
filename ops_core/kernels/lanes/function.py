"""`@lanewise`: a rule on `Expr` that serves ops, other rules, and scalars or vectors in kernels."""

import functools
from collections.abc import Callable
from typing import Any, overload

from ops_core.kernels.lanes.expr import Expr

# (grad, result, *arguments) -> grad times the partial derivative; a tuple for several arguments.
Derivative = Callable[..., Expr | tuple[Expr | None, ...]]


class Lanewise[Result]:
    def __init__(self, rule: Callable[..., Result]) -> None:
        self.rule = rule
        self.derivative_rule: Derivative | None = None
        functools.update_wrapper(self, rule)

    @overload
    def __call__(self, first: Expr, /, *rest: Any) -> Result: ...

    @overload
    def __call__(self, *args: Any) -> Any: ...

    def __call__(self, *args: Any) -> Any:
        result: Any = self.rule(*args)
        if self.derivative_rule is None:
            return result
        return Expr("defined", result.dtype, (result, *_expressions(args)), (self, args))

    def derivative(self, rule: Derivative) -> Derivative:
        """Use `rule` in place of differentiating the body, for approximations and corners."""
        self.derivative_rule = rule
        return rule


def _expressions(args: tuple[Any, ...]) -> list[Expr]:
    return [arg for arg in args if isinstance(arg, Expr)]


def lanewise[Result](rule: Callable[..., Result]) -> Lanewise[Result]:
    """Arguments and results are values or tuples of them. The body runs only while tracing."""
    return Lanewise(rule)
