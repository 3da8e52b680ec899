"""Rules applied element by element, with gradients derived from the rules themselves."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    is_float,
    promote,
    widened,
)
from ops_core.errors import InvalidCallError
from ops_core.kernels.lanes.derivative import chain
from ops_core.kernels.lanes.expr import Expr, cast, select
from ops_core.kernels.lanes.formula import Formula, parameter
from ops_core.trace.autodiff import differentiable
from ops_core.trace.nodes import Loop, View
from ops_core.trace.shapes import broadcast_shape
from ops_core.trace.tensor import Tensor, full

Rule = Callable[..., Expr]
_WORTH_TRANSPOSING = 4096
# Each derivative multiplies a formula's length, and the compiler would take minutes over it.
_LONGEST_FORMULA, _MOST_OPERANDS = 4000, 32


class _Uniform(NamedTuple):
    value: float
    dtype: DType


def apply(rule: Rule, *operands: Tensor | float, dtype: DType | None = None) -> Tensor:
    """`rule` on each element of the broadcast operands, of which at least one is a tensor.

    The rule sees 16-bit floats as float32, and its result is rounded back, or cast to `dtype`.
    Numbers take the tensors' dtype and are passed at run time, so pass a caller's numbers here
    and never close over them: a number inside a rule is compiled into a kernel of its own.
    """
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    shape = broadcast_shape(*(tensor.shape for tensor in tensors))
    return _apply(
        rule,
        [
            x.broadcast_to(shape) if isinstance(x, Tensor) else _uniform(x, tensors, dtype)
            for x in operands
        ],
        dtype,
    )


def where(condition: Tensor, chosen: Tensor | float, otherwise: Tensor | float) -> Tensor:
    return apply(select, condition, chosen, otherwise)


def convert(x: Tensor, dtype: DType) -> Tensor:
    result = _loop(_conversion(x.dtype, dtype), [x.view], ())
    return differentiable(Tensor(result), [x], lambda grad: [grad])


def copy(x: Tensor) -> Tensor:
    """The same values, dense."""
    return differentiable(Tensor(copied(x.view)), [x], lambda grad: [grad])


def copied(view: View) -> View:
    return Loop(identity(view.dtype), [view], (), view.shape).results[0].whole()


def _loop(formula: Formula, views: list[View], uniforms: tuple[float, ...]) -> View:
    """The result is laid out as the first full operand is, so that chains never transpose."""
    full = next((view for view in views if not view.is_broadcast), None)
    if len(views) == 1 and (full is None or full.is_dense):
        return Loop(formula, views, uniforms, views[0].shape).results[0].whole()
    order = list(range(len(views[0].shape)))
    if full:
        moving = [axis for axis in order if full.shape[axis] > 1]
        by_stride = sorted(moving, key=lambda axis: -abs(full.strides[axis]))
        for axis, source in zip(moving, by_stride, strict=True):
            order[axis] = source
    operands = [_quick_to_read(view.permuted(order)) for view in views]
    result = Loop(formula, operands, uniforms, operands[0].shape).results[0].whole()
    return result.permuted(sorted(order, key=order.__getitem__))


def _pruned_loop(formula: Formula, views: list[View], uniforms: tuple[float, ...]) -> View:
    """Waits only for the operands that are read: the gradient of a sum needs neither term."""
    if formula.results[0] < len(views):
        return views[formula.results[0]]
    read = {place for instruction in formula.instructions for place in instruction.args}
    needed = [
        view if place in read else full(view.shape, 0, view.dtype).view
        for place, view in enumerate(views)
    ]
    return _loop(formula, needed, uniforms)


def _quick_to_read(view: View) -> View:
    is_slow = view.is_transposed and not view.is_broadcast
    return copied(view) if is_slow and math.prod(view.shape) > _WORTH_TRANSPOSING else view


@functools.cache
def identity(*dtypes: DType) -> Formula:
    values = [parameter(dtype) for dtype in dtypes]
    return Formula.of(values, values)


@functools.cache
def _conversion(source: DType, target: DType) -> Formula:
    x = parameter(source)
    return Formula.of([x], [cast(x, target)])


def _uniform(value: float, tensors: list[Tensor], wanted: DType | None) -> _Uniform:
    common = promote(*(tensor.dtype for tensor in tensors))
    if is_float(common):
        return _Uniform(float(value), widened(common))
    if isinstance(value, float):
        return _Uniform(value, FLOAT64 if wanted is FLOAT64 else FLOAT32)
    if common == BOOL:
        return _Uniform(int(value), BOOL if isinstance(value, bool) else INT64)
    fits = np.iinfo(common).min <= value <= np.iinfo(common).max
    # Uniforms travel as int64, where the upper half of uint64 is negative.
    return _Uniform((value + 2**63) % 2**64 - 2**63, common if fits else INT64)


def _apply(rule: Rule, operands: list[Tensor | _Uniform], dtype: DType | None) -> Tensor:
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    uniforms = tuple(operand.value for operand in operands if isinstance(operand, _Uniform))
    kinds = tuple((operand.dtype, isinstance(operand, Tensor)) for operand in operands)
    views = [tensor.view for tensor in tensors]
    result = _pruned_loop(_formula(rule, kinds, dtype), views, uniforms)

    def pullback(grad: Tensor) -> list[Tensor | None]:
        return [
            _apply(_Partial(rule, place), [grad, *operands], x.dtype) if is_float(x.dtype) else None
            for place, x in enumerate(operands)
            if isinstance(x, Tensor)
        ]

    return differentiable(Tensor(result), tensors, pullback)


@dataclass(frozen=True)
class _Partial:
    rule: Rule
    place: int

    def __call__(self, grad: Expr, *operands: Expr) -> Expr:
        source = operands[self.place]
        return chain(self.rule(*operands), source, cast(grad, source.dtype))


@functools.lru_cache(maxsize=1024)
def _formula(rule: Rule, kinds: tuple[tuple[DType, bool], ...], dtype: DType | None) -> Formula:
    """`kinds` holds each operand's dtype, and whether it is a tensor."""
    tensors: list[Expr] = []
    uniforms: list[Expr] = []
    values = []
    for own, is_tensor in kinds:
        given = parameter(own if is_tensor else FLOAT64 if is_float(own) else INT64)
        (tensors if is_tensor else uniforms).append(given)
        values.append(cast(given, widened(own)))
    result = rule(*values)
    floats = [tensor.dtype for tensor in tensors if is_float(tensor.dtype)]
    if dtype is None:
        dtype = promote(*floats) if floats and is_float(result.dtype) else result.dtype
    formula = Formula.of([*tensors, *uniforms], [cast(result, dtype)])
    if len(formula.instructions) > _LONGEST_FORMULA or len(kinds) > _MOST_OPERANDS:
        raise InvalidCallError(
            f"A derivative of so high an order is not offered: one step of it would take more "
            f"than {_LONGEST_FORMULA} operations or {_MOST_OPERANDS} operands for each element."
        )
    return formula
