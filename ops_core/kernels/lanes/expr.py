"""`Expr`: a symbolic value that records the arithmetic done on it, and its primitive operations.

Arithmetic is IEEE 754 as written: nothing is reordered or contracted, and integers wrap. Python
numbers take the dtype of what they meet, so `x * 0.5` stays float32.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ops_core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, bits_of, is_float, promote

_serials = itertools.count()


def _binary(op: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return arithmetic(op, other, self) if reflected else arithmetic(op, self, other)

    return method


def _comparison(op: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return Expr(op, BOOL, unify(other, self) if reflected else unify(self, other))

    return method


class Expr:
    """`/` on integers truncates and gives 0 for a divisor of 0; `>>` keeps the sign."""

    __slots__ = ("args", "detail", "dtype", "op", "serial", "weak")

    def __init__(
        self,
        op: str,
        dtype: DType,
        args: tuple[Expr, ...] = (),
        detail: Any = None,
        weak: bool = False,
    ) -> None:
        self.op = op
        self.dtype = dtype
        self.args = args
        self.detail = detail
        self.weak = weak  # yields its dtype to the other operand, as a Python number does
        self.serial = next(_serials)

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __and__, __rand__ = _binary("and"), _binary("and", reflected=True)
    __or__, __ror__ = _binary("or"), _binary("or", reflected=True)
    __xor__, __rxor__ = _binary("xor"), _binary("xor", reflected=True)
    __lshift__, __rlshift__ = _binary("shl"), _binary("shl", reflected=True)
    __rshift__, __rrshift__ = _binary("shr"), _binary("shr", reflected=True)
    __lt__, __gt__ = _comparison("lt"), _comparison("lt", reflected=True)
    __le__, __ge__ = _comparison("le"), _comparison("le", reflected=True)
    __eq__, __ne__ = _comparison("eq"), _comparison("ne")  # type: ignore[assignment]

    def __neg__(self) -> Expr:
        return Expr("neg", self.dtype, (self,), weak=self.weak)

    def __invert__(self) -> Expr:
        return Expr("not", self.dtype, (self,))

    def __abs__(self) -> Expr:
        if is_float(self.dtype):
            return Expr("fabs", self.dtype, (self,))
        return select(self < 0, -self, self) if self.dtype.kind == "i" else self

    def __bool__(self) -> bool:
        raise TypeError("A rule cannot branch on a value: use `where`, `&` and `|`.")


Operand = Expr | float


def constant(value: float, dtype: DType) -> Expr:
    with np.errstate(over="ignore"):
        typed = np.array(value, dtype) if is_float(dtype) else np.array(value).astype(dtype)
    return Expr("constant", dtype, detail=int(typed.view(bits_of(dtype))))


def cast(x: Operand, dtype: DType) -> Expr:
    """Floats round to nearest; to integers they truncate and saturate, and NaN gives 0."""
    if not isinstance(x, Expr):
        return constant(x, dtype)
    return x if x.dtype == dtype else Expr("cast", dtype, (x,))


def bitcast(x: Expr, dtype: DType) -> Expr:
    return x if x.dtype == dtype else Expr("bitcast", dtype, (x,))


def _is_weak(x: Operand) -> bool:
    return not isinstance(x, Expr) or x.weak


def _own_dtype(x: Operand) -> DType:
    if isinstance(x, Expr):
        return x.dtype
    return BOOL if isinstance(x, bool) else INT64 if isinstance(x, int) else FLOAT64


def unify(*operands: Operand) -> tuple[Expr, ...]:
    """The operands in their common dtype."""
    strong = [_own_dtype(x) for x in operands if not _is_weak(x)]
    everything = [_own_dtype(x) for x in operands]
    dtype = promote(*(strong or everything))
    if not is_float(dtype) and any(map(is_float, everything)):
        dtype = FLOAT32
    elif dtype == BOOL:
        dtype = promote(*everything)
    return tuple(cast(x, dtype) for x in operands)


def arithmetic(op: str, *operands: Operand, detail: Any = None) -> Expr:
    args = unify(*operands)
    return Expr(op, args[0].dtype, args, detail, weak=all(map(_is_weak, operands)))


def select(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    """Both sides are computed, but nothing of the other one, NaN included, reaches the result."""
    args = unify(chosen, otherwise)
    weak = _is_weak(chosen) and _is_weak(otherwise)
    return Expr("where", args[0].dtype, (cast(condition, BOOL), *args), weak=weak)


def rarely(condition: Expr, special: Sequence[Expr], usual: Sequence[Expr]) -> list[Expr]:
    """`select` of each pair. `special` costs nothing while no lane needs it. No derivative."""
    return [Expr("rarely", a.dtype, (condition, a, b)) for a, b in zip(special, usual, strict=True)]


def libm(name: str, *operands: Operand) -> Expr:
    """The C library's function of that name, called lane by lane: right, but slow."""
    return arithmetic("libm", *operands, detail=name)


def libm_where(needed: Expr, otherwise: Expr, name: str, *operands: Expr) -> Expr:
    """`select(needed, libm(name, *operands), otherwise)`, at no cost while no lane needs it."""
    return Expr("libm_where", otherwise.dtype, (needed, otherwise, *operands), name)


def shuffle(first: Expr, second: Expr, lanes: Sequence[int]) -> Expr:
    """Lane i of the result is lane `lanes[i]` of the two vectors laid end to end."""
    return arithmetic("shuffle", first, second, detail=tuple(lanes))


def pinned(vector: Expr) -> Expr:
    """The vector, computed before any later load or pinned vector.

    LLVM would otherwise make all of a tile's loads first, which 16 registers cannot hold.
    """
    return Expr("pinned", vector.dtype, (vector,))


def unfolded(x: Expr) -> Expr:
    """A float, hidden from LLVM. An `fma` by 1 then stays an `fma`, which spares the adders."""
    return Expr("unfolded", x.dtype, (x,))


def lane_numbers() -> Expr:
    """0, 1, 2, ... across the vector."""
    return Expr("lane_numbers", INT32)


def ancestors(results: Sequence[Expr]) -> list[Expr]:
    """Everything that `results` stand on, themselves included, operands first."""
    found = {result.serial: result for result in results}
    pending = list(results)
    while pending:
        for arg in pending.pop().args:
            if arg.serial not in found:
                found[arg.serial] = arg
                pending.append(arg)
    return [found[serial] for serial in sorted(found)]
