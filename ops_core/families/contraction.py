"""Sums of products over labelled axes, as matrix products, and the cross product."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.errors import InvalidCallError, brief
from ops_core.families.bands import diagonal
from ops_core.families.matmul import matmul
from ops_core.kernels.products.thin_products import cross_rows
from ops_core.trace import Tensor, compute, differentiable

MAX_OPERANDS = 32
_TERM = r"[A-Za-z]*(?:\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rf"{_TERM}(?:,{_TERM})*(?:->{_TERM})?")

Label = str | int


class Labelled(NamedTuple):
    tensor: Tensor
    labels: tuple[Label, ...]

    def extents(self, labels: Sequence[Label]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def ordered(self, labels: Sequence[Label]) -> Tensor:
        return self.tensor.transpose([self.labels.index(label) for label in labels])

    def summed_to(self, kept: Collection[Label]) -> Labelled:
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        total = self.tensor.sum(axes).astype(self.tensor.dtype)
        return Labelled(total, tuple(label for label in self.labels if label in kept))


def contract(a: Labelled, b: Labelled, kept: Collection[Label]) -> Labelled:
    """The product, summed over labels not `kept`. Shared labels lead, then those of `a` and `b`."""
    a, b = a.summed_to({*kept, *b.labels}), b.summed_to({*kept, *a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in kept]
    inner = [label for label in shared if label not in kept]
    rows = [label for label in a.labels if label not in shared]
    columns = [label for label in b.labels if label not in shared]
    outer, depth = a.extents(batch), math.prod(a.extents(inner))
    left = a.ordered(batch + rows + inner).reshape((*outer, math.prod(a.extents(rows)), depth))
    right = b.ordered(batch + inner + columns)
    right = right.reshape((*outer, depth, math.prod(b.extents(columns))))
    product = matmul(left, right).reshape((*outer, *a.extents(rows), *b.extents(columns)))
    return Labelled(product, (*batch, *rows, *columns))


def cross(x: Tensor, y: Tensor) -> Tensor:
    """Of two tensors of one shape, which ends in 3."""

    def run(*arrays: Array) -> None:
        cross_rows(x.size // 3, 10, *(array.reshape(-1) for array in arrays))

    product = compute(run, [x, y], x.spec, work=3 * x.size)
    return differentiable(product, [x, y], lambda grad: [cross(y, grad), cross(grad, x)])


def checked_equation(text: str) -> str:
    equation = "".join(text.split())
    if not _EQUATION.fullmatch(equation):
        raise ValueError(
            "it takes terms of letters, each with at most one '...', joined by commas and "
            "optionally followed by '->' and the output's term"
        )
    return equation


def einsum(equation: str, tensors: Sequence[Tensor]) -> Tensor:
    given, arrow, wanted = equation.partition("->")
    terms = given.split(",")
    if len(terms) != len(tensors) or len(terms) > MAX_OPERANDS:
        raise InvalidCallError(
            f"The equation {brief(equation)} has {len(terms)} input terms for {len(tensors)} "
            f"inputs, but must have one for each, and at most {MAX_OPERANDS}."
        )
    operands = [_labelled(term, x) for term, x in zip(terms, tensors, strict=True)]
    extents = _extents(operands)
    spread = sorted(label for label in extents if isinstance(label, int))
    if not arrow:
        counts = Counter(filter(str.isalpha, given))
        wanted = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    output = _expanded(wanted, spread)
    if len(set(output)) < len(output) or not extents.keys() >= set(output):
        raise InvalidCallError(
            f"The output term {brief(wanted)} must use only letters of the inputs, each once."
        )
    pending = [_without_broadcast_axes(operand, extents) for operand in operands]
    while len(pending) > 1:
        pending = _with_cheapest_pair_contracted(pending, output, extents)
    return pending[0].summed_to(output).ordered(output)


def _expanded(term: str, spread: Sequence[int]) -> tuple[Label, ...]:
    before, ellipsis, after = term.partition("...")
    return (*before, *(spread if ellipsis else ()), *after)


def _labelled(term: str, x: Tensor) -> Labelled:
    """The axes under an ellipsis are numbered from its end. A repeated letter takes a diagonal."""
    labels = list(_expanded(term, range(len(term.replace("...", "")) - x.ndim, 0)))
    if len(labels) != x.ndim:
        raise InvalidCallError(
            f"The term {brief(term)} does not have one letter for each axis of its input, whose "
            f"shape is {brief(x.shape)}."
        )
    for label in [label for label, count in Counter(labels).items() for _ in range(count - 1)]:
        first = labels.index(label)
        second = labels.index(label, first + 1)
        if x.shape[first] != x.shape[second]:
            raise _mismatch(label, x.shape[first], x.shape[second])
        x = diagonal(x.moveaxis(second, -1).moveaxis(first, -1))
        labels.append(labels.pop(second))
        del labels[first]
    return Labelled(x, tuple(labels))


def _mismatch(label: Label, one: int, other: int) -> InvalidCallError:
    axis = brief(label) if isinstance(label, str) else f"{label} of '...'"
    return InvalidCallError(f"The axis {axis} has the extents {one} and {other}, which must agree.")


def _extents(operands: Sequence[Labelled]) -> dict[Label, int]:
    extents: dict[Label, int] = {}
    for tensor, labels in operands:
        for label, extent in zip(labels, tensor.shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise _mismatch(label, extents[label], extent)
    return extents


def _without_broadcast_axes(operand: Labelled, extents: dict[Label, int]) -> Labelled:
    axes = zip(operand.labels, operand.tensor.shape, strict=True)
    labels = tuple(label for label, extent in axes if extent == extents[label])
    return Labelled(operand.tensor.reshape(operand.extents(labels)), labels)


def _with_cheapest_pair_contracted(
    operands: list[Labelled], output: Sequence[Label], extents: dict[Label, int]
) -> list[Labelled]:
    """Greedily: of the pairs that share an axis, the one that takes the fewest products."""

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        one, other = (set(operands[place].labels) for place in pair)
        return one.isdisjoint(other), math.prod(extents[label] for label in one | other)

    pair = min(((i, j) for j in range(len(operands)) for i in range(j)), key=cost)
    rest = [operand for place, operand in enumerate(operands) if place not in pair]
    kept = {*output, *(label for operand in rest for label in operand.labels)}
    return [contract(operands[pair[0]], operands[pair[1]], kept), *rest]
