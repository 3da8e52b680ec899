"""The error function and its complement."""

import math

from ops_core.kernels.lanes.exponential import exp
from ops_core.kernels.lanes.expr import Expr, libm
from ops_core.kernels.lanes.function import lanewise


@lanewise
def erf(x: Expr) -> Expr:
    return libm("erf", x)


@lanewise
def erfc(x: Expr) -> Expr:
    return libm("erfc", x)


erf.derivative(lambda g, y, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x))
erfc.derivative(lambda g, y, x: g * (-2 / math.sqrt(math.pi)) * exp(-x * x))
