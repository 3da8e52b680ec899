"""What a trace is made of: buffers, views of them, and the nodes that fill them."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from ops_core.control import check_shape
from ops_core.dtypes import Array, DType, Shape, Spec
from ops_core.errors import NdopsError
from ops_core.kernels.kernel import Variant
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.reduce.reducers import Reducer
from ops_core.trace.shapes import dense_strides, without

serials = itertools.count()
# Rewords what routines made from now on refuse when they run, to say where they came from.
Blame = Callable[[NdopsError], NdopsError]
blame: ContextVar[Blame | None] = ContextVar("blame", default=None)


class Buffer:
    """A C-order array: an input, a known `value`, or a result of `node`."""

    __slots__ = ("node", "sources", "spec", "value")

    def __init__(
        self, spec: Spec, sources: int = 0, node: Node | None = None, value: Array | None = None
    ) -> None:
        check_shape(spec.shape)
        self.spec = spec
        self.sources = sources  # bit i is set if it depends on input i
        self.node = node
        self.value = value

    def whole(self) -> View:
        return View(self, self.spec.shape, dense_strides(self.spec.shape), 0)


class View(NamedTuple):
    """Strides and offset count elements."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int

    @property
    def dtype(self) -> DType:
        return self.buffer.spec.dtype

    @property
    def is_dense(self) -> bool:
        """Whether its elements lie side by side in C order."""
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return 0 in self.shape or all(extent == 1 or a == b for extent, a, b in axes)

    @property
    def is_whole(self) -> bool:
        """Whether it is all of the buffer, in order, in whatever shape."""
        return math.prod(self.shape) == self.buffer.spec.size and self.is_dense

    @property
    def is_broadcast(self) -> bool:
        return 0 in self._steps()

    @property
    def is_transposed(self) -> bool:
        """Whether its neighbours in memory lie along another axis than the last."""
        steps = self._steps()
        return 1 in steps and steps[-1] > 1

    def permuted(self, order: Sequence[int]) -> View:
        shape = tuple([self.shape[axis] for axis in order])
        return View(self.buffer, shape, tuple([self.strides[axis] for axis in order]), self.offset)

    def normal(self) -> View:
        """Equal to any other view of the same elements in the same shape."""
        if 1 not in self.shape:
            return self
        axes = zip(self.shape, self.strides, strict=True)
        return self._replace(strides=tuple(0 if extent == 1 else step for extent, step in axes))

    def _steps(self) -> list[int]:
        return [abs(step) for axis, step in enumerate(self.strides) if self.shape[axis] > 1]

    def reader(self) -> Callable[[Array], Array]:
        """From the buffer's array to NumPy's view of these elements."""
        shape, dtype = self.shape, self.dtype
        if self.is_whole:
            return lambda array: array.reshape(shape)
        if 0 in shape:
            return lambda array: np.empty(shape, dtype)
        offset = self.offset * dtype.itemsize
        strides = tuple(step * dtype.itemsize for step in self.strides)
        return lambda array: np.ndarray(shape, dtype, array, offset, strides)


class Node:
    """Nodes run in the order of their serial numbers."""

    __slots__ = ("operands", "results", "serial", "sources")

    def __init__(self, operands: Sequence[View], specs: Iterable[Spec]) -> None:
        self.operands = tuple(operands)
        self.sources = 0
        for operand in operands:
            self.sources |= operand.buffer.sources
        self.results = tuple(Buffer(spec, self.sources, self) for spec in specs)
        self.serial = next(serials)


class Loop(Node):
    """A formula over operands of one shape, then over uniforms: numbers given at run time."""

    __slots__ = ("formula", "shape", "uniforms")

    def __init__(
        self, formula: Formula, operands: Sequence[View], uniforms: tuple[float, ...], shape: Shape
    ) -> None:
        super().__init__(operands, [Spec(dtype, shape) for dtype in formula.result_dtypes])
        self.formula = formula
        self.uniforms = uniforms
        self.shape = shape

    def on(self, operands: Sequence[View], axes: Shape) -> Loop:
        """The same on other operands."""
        return Loop(self.formula, operands, self.uniforms, operands[0].shape)

    @property
    def is_copy(self) -> bool:
        is_identity = not self.formula.instructions and self.formula.results == (0,)
        return type(self) is Loop and is_identity


class Reduction(Loop):
    """A loop whose formula feeds a reducer. Its results keep the sorted `axes`, with extent 1."""

    __slots__ = ("axes", "reducer")

    def __init__(
        self,
        formula: Formula,
        operands: Sequence[View],
        uniforms: tuple[float, ...],
        shape: Shape,
        axes: Shape,
        reducer: Reducer,
    ) -> None:
        kept = without(shape, axes, keep_dims=True)
        Node.__init__(self, operands, [Spec(dtype, kept) for dtype in reducer.finish.result_dtypes])
        self.formula, self.uniforms, self.shape = formula, uniforms, shape
        self.axes, self.reducer = axes, reducer

    def on(self, operands: Sequence[View], axes: Shape) -> Loop:
        shape = operands[0].shape
        return Reduction(self.formula, operands, self.uniforms, shape, axes, self.reducer)


# Makes a step again, on other operands and over other axes.
Remake = Callable[[Sequence[View], Shape], Node]


class Slicewise(NamedTuple):
    """For a routine that takes each slice over `axes` apart from the others."""

    operands: Sequence[View]  # broadcast to one shape
    axes: Shape
    on: Remake


class Routine(Node):
    """Python that is given its operands, then its results to fill, as NumPy arrays."""

    __slots__ = (
        "bias_length",
        "bias_repeats",
        "blame",
        "kernels",
        "launches_only",
        "overwrites",
        "run",
        "scratch_bytes",
        "slicewise",
        "work",
    )

    def __init__(
        self,
        run: Callable[..., object],
        operands: Sequence[View],
        specs: Sequence[Spec],
        work: int,
        scratch_bytes: int = 0,
        overwrites: tuple[int, ...] = (),
        launches_only: bool = False,
    ) -> None:
        super().__init__(operands, specs)
        self.run = run
        self.blame = blame.get()
        self.work = work
        self.scratch_bytes = scratch_bytes
        self.overwrites = overwrites  # the operands whose memory the first result may take
        self.launches_only = launches_only
        self.bias_length: int | None = None  # set for those that take an epilogue
        self.bias_repeats = 1
        self.slicewise: Slicewise | None = None
        self.kernels: tuple[Variant, ...] = ()  # those generated from formulas


def needed_nodes(buffers: Iterable[Buffer], checks: Iterable[Node] = ()) -> list[Node]:
    """The checks, and every node that they or the buffers wait for, in running order."""
    found = {check.serial: check for check in checks}
    pending = [*buffers, *(view.buffer for check in found.values() for view in check.operands)]
    while pending:
        buffer = pending.pop()
        node = buffer.node
        if node and buffer.value is None and node.serial not in found:
            found[node.serial] = node
            pending.extend(operand.buffer for operand in node.operands)
    return [found[serial] for serial in sorted(found)]
