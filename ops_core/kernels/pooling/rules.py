"""The arithmetic of each kind of pool. `p` is the norm's order, or the scale of a sum's terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.dtypes import bits_of, is_float
from ops_core.kernels.lanes.basic import copysign, maximum, minimum, sqrt
from ops_core.kernels.lanes.exponential import exp, log, power
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, select
from ops_core.kernels.lanes.function import Lanewise, lanewise

# "max", "sum", "scaled norm", or the order of a norm that is a plain sum of powers.
RuleName = str | int


class Rule(NamedTuple):
    """A window's result is `finish` of its cells, each taken through `enter`, and combined.

    Its gradient is weighed once, shared out among its rows and then among their cells, and
    `settle`d in each cell.
    """

    enter: Callable[[Expr, Expr], Expr]  # (x, p)
    combine: Callable[[Expr, Expr, Expr], Expr]  # (total, part, p)
    finish: Callable[[Expr, Expr], Expr]  # (total, p)
    weigh: Callable[[Expr, Expr, Expr], Expr]  # (grad, total, p)
    # (the part's gradient so far, part, total, grad, p) -> its new gradient, and `grad` left over
    share: Callable[[Expr, Expr, Expr, Expr, Expr], tuple[Expr, Expr]]
    settle: Callable[[Expr, Expr, Expr], Expr]  # (the cell's gradient, x, p)


def on_tuples(rule: Callable[..., Any]) -> Lanewise[Any]:
    """`rule` on tuples of vectors, with `p` as one last vector for all of them."""

    def mapped(*args: Any) -> tuple[Any, ...]:
        results = tuple(rule(*each, args[-1]) for each in zip(*args[:-1], strict=True))
        return tuple(zip(*results, strict=True)) if isinstance(results[0], tuple) else results

    return lanewise(mapped)


divide_each = on_tuples(lambda total, divisor: total / divisor)


def _first(value: Expr, *_: Expr) -> Expr:
    return value


def _add(total: Expr, part: Expr, _: Expr) -> Expr:
    return total + part


def _greater(total: Expr, part: Expr, _: Expr) -> Expr:
    """A processor's maximum keeps only its second operand's NaN, so take both orders' bits."""
    one, other = select(total > part, total, part), select(part > total, part, total)
    if not is_float(one.dtype):
        return one
    return bitcast(bitcast(one, bits_of(one.dtype)) | bitcast(other, bits_of(one.dtype)), one.dtype)


def _to_first_maximum(held: Expr, part: Expr, total: Expr, grad: Expr, _: Expr) -> Any:
    wins = (part == total) | (part != part)
    return select(wins, held + grad, held), select(wins, 0, grad)


def _to_every_part(held: Expr, _part: Expr, _total: Expr, grad: Expr, _: Expr) -> Any:
    return held + grad, grad


def _raised(size: Expr, order: int) -> Expr:
    if order == 1:
        return size
    half = _raised(size * size, order // 2)
    return half * size if order % 2 else half


def _sum_of_powers(order: int) -> Rule:
    """For cells whose powers stay in range."""

    def enter(x: Expr, p: Expr) -> Expr:
        return _raised(cast(abs(x) if order % 2 else x, p.dtype), order)

    def root(total: Expr, _: Expr) -> Expr:
        if order > 2:
            # One step of Newton's method removes what the logarithm's size costs in accuracy.
            guess: Expr = exp(log(total) * (1 / order))
            step = (total / _raised(guess, order) - 1) * (1 / order)
            return select(total == 0, 0, guess + guess * step)
        result: Expr = sqrt(total) if order == 2 else total
        return result

    def weigh(grad: Expr, total: Expr, p: Expr) -> Expr:
        if order == 1:
            return grad
        return select(total == 0, 0, grad / _raised(root(total, p), order - 1))

    def settle(grad: Expr, x: Expr, p: Expr) -> Expr:
        size = abs(cast(x, p.dtype))
        slope = select(size != size, size, 1) if order == 1 else _raised(size, order - 1)
        return select(x == 0, 0, grad * copysign(slope, x))

    return Rule(enter, _add, root, weigh, _to_every_part, settle)


def _ratio(smaller: Expr, larger: Expr) -> Expr:
    return select(smaller == larger, 1, smaller / larger)


def _norm_of_two(total: Expr, part: Expr, p: Expr) -> Expr:
    """Raises only a ratio of at most 1, so nothing overflows unless the norm does."""
    smaller, larger = minimum(total, part), maximum(total, part)
    norm: Expr = larger * power(1 + power(_ratio(smaller, larger), p), 1 / p)
    return norm


def _by_ratio_to_norm(held: Expr, part: Expr, total: Expr, grad: Expr, p: Expr) -> Any:
    weight = power(_ratio(part, total), p - 1)
    return held + select(part == 0, 0, grad * weight), grad


_NAMED = {
    "max": Rule(_first, _greater, _first, _first, _to_first_maximum, _first),
    "sum": Rule(lambda x, scale: x * scale, _add, _first, _first, _to_every_part, _first),
    "scaled norm": Rule(
        lambda x, p: abs(cast(x, p.dtype)),
        _norm_of_two,
        _first,
        _first,
        _by_ratio_to_norm,
        lambda grad, x, _: select(x < 0, -grad, grad),
    ),
}


def rule_named(name: RuleName) -> Rule:
    return _sum_of_powers(name) if isinstance(name, int) else _NAMED[name]
