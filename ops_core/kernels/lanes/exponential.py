"""Exponentials, logarithms and the functions made of them."""

from ops_core.kernels.lanes.expr import Expr, Operand, libm, select
from ops_core.kernels.lanes.function import lanewise


@lanewise
def exp(x: Expr) -> Expr:
    return libm("exp", x)


@lanewise
def expm1(x: Expr) -> Expr:
    return libm("expm1", x)


@lanewise
def log(x: Expr) -> Expr:
    return libm("log", x)


@lanewise
def log1p(x: Expr) -> Expr:
    return libm("log1p", x)


@lanewise
def tanh(x: Expr) -> Expr:
    return libm("tanh", x)


@lanewise
def sigmoid(x: Expr) -> Expr:
    small = exp(-abs(x))
    return select(x < 0, small, 1.0) / (1 + small)


@lanewise
def softplus(x: Expr) -> Expr:
    return select(x > 0, x, 0.0) + log1p(exp(-abs(x)))


@lanewise
def power(base: Operand, exponent: Operand) -> Expr:
    return libm("pow", base, exponent)


exp.derivative(lambda g, y, x: g * y)
expm1.derivative(lambda g, y, x: g * exp(x))
log.derivative(lambda g, y, x: g / x)
log1p.derivative(lambda g, y, x: g / (1 + x))
tanh.derivative(lambda g, y, x: g * (1 - y * y))
sigmoid.derivative(lambda g, y, x: g * y * sigmoid(-x))
softplus.derivative(lambda g, y, x: g * sigmoid(x))
power.derivative(lambda g, y, a, b: (g * b * power(a, b - 1), g * y * log(a)))
