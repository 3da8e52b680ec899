"""Letting a product or a convolution do the additions and the clamp that follow it, as it stores.

A family opts in with `absorbing(compute(run, ...), channels)`. Its `run` then takes the keyword
`epilogue: Epilogue = Epilogue()`, and stores `clamp(result + bias + residual)`, in that order.
Write the bias as an ordinary `+` after the routine: the planner moves it in.
"""

import copy
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64, Array, bits_of
from ops_core.trace.nodes import Buffer, Loop, Node, Routine, View
from ops_core.trace.shapes import restrided

if TYPE_CHECKING:
    from ops_core.trace.tensor import Tensor


class Epilogue(NamedTuple):
    """Both arrays are dense, in the result's dtype, and never the result's own memory."""

    bias: Array | None = None  # one value a channel
    residual: Array | None = None  # in the result's shape
    low: float = -math.inf  # the clamp keeps NaN
    high: float = math.inf


def absorbing(result: Tensor, channels: int | None, repeats: int = 1) -> Tensor:
    """Mark the routine that gives `result`, a float32 or float64 tensor.

    `channels` is the length of the result's rows, which a bias runs along, or None to take no
    bias, for a routine that adds its own. Each channel covers `repeats` elements side by side.
    """
    node = result.view.buffer.node
    assert isinstance(node, Routine)
    if result.dtype in (FLOAT32, FLOAT64) and len(node.results) == 1:
        node.bias_length, node.bias_repeats = channels or 0, repeats
    return result


class _Chain:
    """A routine and the steps that it has taken in so far."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.bias: View | None = None
        self.residual: View | None = None
        self.bounds: tuple[float, float] | None = None
        self.steps: list[Node] = [routine]

    def take(self, node: Loop, place: int) -> bool:
        if self.bounds or not node.operands[place].is_whole:
            return False
        if node.results[0].spec.dtype != node.operands[place].dtype:
            return False
        self.bounds = _clamp_bounds(node, place)
        taken = bool(self.bounds) or self._take_addition(node, place)
        if taken:
            self.steps.append(node)
        return taken

    def _take_addition(self, node: Loop, place: int) -> bool:
        steps = [(step.op, sorted(step.args)) for step in node.formula.instructions]
        is_addition = steps == [("add", [0, 1])]
        if not is_addition or len(node.operands) != 2 or self.residual:
            return False
        other, spec = node.operands[1 - place], self.routine.results[0].spec
        channels = self.routine.bias_length
        if channels and not self.bias:
            repeats = self.routine.bias_repeats
            shape = (spec.size // (channels * repeats), channels, repeats)
            strides = restrided(other.shape, other.strides, shape)
            if strides and all(
                extent == 1 or step == wanted
                for extent, step, wanted in zip(shape, strides, (0, 1, 0), strict=True)
            ):
                self.bias = View(other.buffer, (channels,), (1,), other.offset)
                return True
        if other.is_whole:
            self.residual = other.buffer.whole()
        return other.is_whole

    def merged(self) -> Routine:
        routine, shape = self.routine, self.routine.results[0].spec.shape
        run, own = routine.run, len(routine.operands)
        has_bias, has_residual, bounds = bool(self.bias), bool(self.residual), self.bounds or ()

        def run_with_epilogue(*arrays: Array) -> object:
            bias = arrays[own] if has_bias else None
            residual = arrays[-2].reshape(shape) if has_residual else None
            epilogue = Epilogue(bias, residual, *bounds)
            return run(*arrays[:own], arrays[-1].reshape(shape), epilogue=epilogue)

        merged = copy.copy(routine)
        merged.run, merged.results = run_with_epilogue, self.steps[-1].results
        merged.operands += tuple(view for view in (self.bias, self.residual) if view)
        return merged


def absorbed(nodes: Sequence[Node], outputs: Collection[Buffer]) -> list[Node]:
    reads = Counter(view.buffer for node in nodes for view in node.operands)
    chains: dict[Buffer, _Chain] = {}  # by the buffer that each has reached
    for node in nodes:
        if isinstance(node, Routine) and node.bias_length is not None and node.results[0].spec.size:
            chains[node.results[0]] = _Chain(node)
        elif type(node) is Loop:
            for place, (buffer, *_) in enumerate(node.operands):
                is_free = buffer in chains and reads[buffer] == 1 and buffer not in outputs
                if is_free and chains[buffer].take(node, place):
                    chains[node.results[0]] = chains.pop(buffer)
                    break
    replaced: dict[Node, Node | None] = {}
    for chain in chains.values():
        if len(chain.steps) > 1:
            replaced |= dict.fromkeys(chain.steps) | {chain.steps[-1]: chain.merged()}
    return [kept for node in nodes if (kept := replaced.get(node, node))]


def _clamp_bounds(node: Loop, place: int) -> tuple[float, float] | None:
    """The bounds, if the formula raises one operand to a number, lowers it to one, or both."""
    numbers: dict[int, Any] = dict(enumerate(node.uniforms, len(node.operands)))
    for k, view in enumerate(node.operands):
        if view.buffer.value is not None and view.buffer.value.size == 1:
            numbers[k] = view.buffer.value.item()
    comparisons: dict[int, tuple[int, ...]] = {}
    clamped, low, high = place, -math.inf, math.inf
    first = len(node.formula.parameters)
    for at, (op, dtype, args, detail) in enumerate(node.formula.instructions, first):
        if op == "constant":
            numbers[at] = np.array(detail, bits_of(dtype)).view(dtype).item()
        elif op == "cast" and args[0] in numbers and dtype == node.operands[place].dtype:
            numbers[at] = numbers[args[0]]
        elif op == "lt":
            comparisons[at] = args
        elif op == "where" and args[1] in numbers and args[2] == clamped:
            if comparisons.get(args[0]) == (clamped, args[1]) and clamped == place:
                low = float(numbers[args[1]])
            elif comparisons.get(args[0]) == (args[1], clamped) and high == math.inf:
                high = float(numbers[args[1]])
            else:
                return None
            clamped = at
        else:
            return None
    is_clamp = clamped != place and node.formula.results == (clamped,) and low <= high
    return (low, high) if is_clamp else None
