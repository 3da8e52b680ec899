"""Derivatives of rules, of any order."""

from collections.abc import Callable

from ops_core.dtypes import is_float
from ops_core.kernels.lanes.basic import copysign, rint
from ops_core.kernels.lanes.expr import Expr, ancestors, cast, select

_Partial = Callable[..., Expr]

# For each operand of a primitive: (grad, result, *operands) -> grad times the partial derivative.
_PARTIALS: dict[str, tuple[_Partial | None, ...]] = {
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "sub": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "mul": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "div": (lambda g, y, a, b: g / b, lambda g, y, a, b: -g * (y / b)),
    "rem": (lambda g, y, a, b: g, lambda g, y, a, b: -g * rint((a - y) / b)),
    "fma": (lambda g, y, a, b, c: g * b, lambda g, y, a, b, c: g * a, lambda g, y, a, b, c: g),
    "neg": (lambda g, y, x: -g,),
    "fabs": (lambda g, y, x: select(x > 0, g, select(x < 0, -g, abs(x))),),
    "copysign": (lambda g, y, a, b: g * copysign(1, a) * copysign(1, b), None),
    "sqrt": (lambda g, y, x: g / (y + y),),
    "cast": (lambda g, y, x: cast(g, y.dtype),),
    "floor": (None,),
    "ceil": (None,),
    "trunc": (None,),
    "rint": (None,),
}


def chain(result: Expr, source: Expr, grad: Expr) -> Expr:
    """`grad` times d`result`/d`source`.

    `grad` is carried forward from the source, so a `where` drops it instead of multiplying it
    by zero: an infinite gradient does not turn into NaN on a flat stretch.
    """
    tangents = {source.serial: grad}
    ruled = _outside_defined_bodies(result)
    for node in ancestors([result]):
        if node.serial in ruled and node is not source and is_float(node.dtype):
            tangent = _tangent(node, tangents)
            if tangent is not None:
                tangents[node.serial] = tangent
    return tangents.get(result.serial, cast(0, grad.dtype))


def _outside_defined_bodies(result: Expr) -> set[int]:
    found = {result.serial}
    for node in reversed(ancestors([result])):
        if node.serial in found:
            found.update(arg.serial for arg in node.args[node.op == "defined" :])
    return found


def _tangent(node: Expr, tangents: dict[int, Expr]) -> Expr | None:
    operands = node.detail[1] if node.op == "defined" else node.args
    active = {
        position: tangents[operand.serial]
        for position, operand in enumerate(operands)
        if isinstance(operand, Expr) and operand.serial in tangents
    }
    if not active:
        return None
    if node.op == "where":
        return select(node.args[0], active.get(1, 0.0), active.get(2, 0.0))
    terms = [_term(node, position, tangent) for position, tangent in active.items()]
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def _term(node: Expr, position: int, tangent: Expr) -> Expr | None:
    if node.op == "defined":
        function, operands = node.detail
        terms = function.derivative_rule(tangent, node, *operands)
        term: Expr | None = terms[position] if isinstance(terms, tuple) else terms
        return term
    partial = _PARTIALS[node.op][position]
    return partial(tangent, node, *node.args) if partial else None
