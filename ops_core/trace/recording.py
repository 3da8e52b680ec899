"""`Trace`: the inputs of the function being traced, and what it has asked of their values."""

import bisect
from collections.abc import Generator, Hashable, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

from ops_core import control
from ops_core.dtypes import Array, Spec
from ops_core.trace import planning
from ops_core.trace.fusion import Scope
from ops_core.trace.nodes import Buffer, Node, View, serials
from ops_core.trace.plan import Plan
from ops_core.trace.tensor import Tensor

# A plan that looked at more of its inputs' data than this is not worth keeping.
MOST_GUARDED_BYTES = 4096
# Up to here an input is likely a shape or axes; beyond, data that will differ in the next call.
_MOST_SETTING_BYTES = 256
# What a traced tensor takes, with its step and its part of the plan.
_TENSOR_BYTES = 2048
_TENSORS_A_BILL = 1024

Probes = list[tuple[Plan, bytes]]


class NeedsValuesError(Exception):
    """A shape depends on the values of an input that has none."""


class Trace:
    """Tensors are made and used within `with Trace(...)`.

    With `keeps_ops_apart`, what is computed while tracing uses only the kernels of single ops.
    """

    def __init__(self, inputs: Sequence[Array | Spec], keeps_ops_apart: bool = False) -> None:
        self._keeps_ops_apart = keeps_ops_apart
        self._op_bounds: list[int] = []
        self._arrays = [None if isinstance(given, Spec) else given for given in inputs]
        self._buffers = [
            Buffer(Spec(given.dtype, given.shape), sources=1 << place)
            for place, given in enumerate(inputs)
        ]
        self._without_data = sum(1 << k for k, array in enumerate(self._arrays) if array is None)
        self._read = self._read_directly = self._unbilled = 0
        self._computed: list[Buffer] = []
        self.inputs = [Tensor(buffer.whole()) for buffer in self._buffers]
        self.checks: list[Node] = []
        self.made: dict[Hashable, Tensor] = {}  # for steps that several ops would make alike
        # The plans that ran while tracing, and what they gave. None if that was a lot of data.
        self.probes: Probes | None = []

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)
        # Nodes and buffers form cycles, which would hold this memory until the next collection.
        for buffer in self._computed:
            buffer.value = None

    def guards(self) -> tuple[tuple[int, ...], Probes | None]:
        """What must be the same in another call that takes this trace's plan.

        These are the values of some inputs, and the findings of some probes. With None for the
        probes, too much would have to be.
        """
        sizes = {k: x.spec.nbytes for k, x in enumerate(self._buffers) if self._read >> k & 1}
        guarded = tuple(
            place
            for place, size in sizes.items()
            if size <= _MOST_SETTING_BYTES
            or self.probes is None
            or self._read_directly >> place & 1
        )
        if sum(sizes[place] for place in guarded) > MOST_GUARDED_BYTES:
            return (), None
        return guarded, [] if len(guarded) == len(sizes) else self.probes

    def account(self, tensors: int) -> None:
        """A trace can be far larger than its graph, since each derivative multiplies the steps."""
        self._unbilled += tensors
        if self._unbilled >= _TENSORS_A_BILL:
            caller = control.current.get()
            caller.check()
            caller.reserve(self._unbilled * _TENSOR_BYTES)
            self._unbilled = 0

    @contextmanager
    def as_one_op(self) -> Generator[None]:
        self._op_bounds.append(next(serials))
        try:
            yield
        finally:
            self._op_bounds.append(next(serials))

    def op_of(self, node: Node) -> object:
        """The same for all the nodes of one op; a node outside any stands alone."""
        passed = bisect.bisect(self._op_bounds, node.serial)
        return passed if passed % 2 else node

    def plan(self, outputs: Sequence[Tensor | None], scope: Scope | None = None) -> Plan:
        views = [None if output is None else output.view for output in outputs]
        return planning.make_plan(self._buffers, views, self.checks, scope)

    def evaluate(self, view: View) -> Array:
        buffer = view.buffer
        if buffer.sources & self._without_data:
            raise NeedsValuesError
        self._read |= buffer.sources
        if buffer.value is not None:
            return view.reader()(buffer.value)
        if buffer.node is None:
            array = self._arrays[buffer.sources.bit_length() - 1]
            assert array is not None
            self._read_directly |= buffer.sources
            if array.nbytes > MOST_GUARDED_BYTES:
                return view.reader()(array)
            return view.reader()(array.copy())  # a kept plan must not hold the caller's memory
        self.compute([buffer])
        return self.evaluate(view)

    def compute(self, buffers: Sequence[Buffer]) -> None:
        """Give the buffers their values, after the checks that can be made by now."""
        due = [check for check in self.checks if not check.sources & ~self._read]
        self.checks = [check for check in self.checks if check.sources & ~self._read]
        scope = self.op_of if self._keeps_ops_apart else None
        plan = planning.make_plan(self._buffers, [b.whole() for b in buffers], due, scope)
        plan.output_bytes = 0  # working memory, since nothing of it is sent
        values = plan.run(control.current.get(), self._arrays)
        for buffer, value in zip(buffers, values, strict=True):
            buffer.value = value
        self._computed += buffers
        if self.probes is not None and (due or any(buffer.sources for buffer in buffers)):
            is_small = sum(value.nbytes for value in values) <= MOST_GUARDED_BYTES
            self.probes = [*self.probes, (plan, findings(values))] if is_small else None


def findings(values: Sequence[Array]) -> bytes:
    return b"".join([value.tobytes() for value in values])


_current: ContextVar[Trace] = ContextVar("trace")
current_trace = _current.get
