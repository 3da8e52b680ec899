"""`Plan`: a trace ready to run, as steps over numbered slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ops_core.control import Control
from ops_core.dtypes import Array, DType, Shape
from ops_core.kernels.kernel import Variant
from ops_core.kernels.memory import POOLED_BYTES, empty
from ops_core.kernels.pool import thread_count
from ops_core.kernels.tape import player
from ops_core.trace import spares, taping
from ops_core.trace.steps import Step

Shortcut = Callable[[Sequence[Any]], list[Array]]
# Work and bytes below which a call is not worth accounting for.
_TINY = 16384


class Outlet(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    overwritable: frozenset[int]  # inputs whose own memory may be given as this output


@dataclass(slots=True)
class Plan:
    slots: list[Any]  # inputs first; known values are filled in
    steps: list[Step]
    outlets: list[Outlet | None]
    work: int
    output_bytes: int
    working_bytes: int  # the most that is allocated at once, outputs included
    kernels: Sequence[Variant]  # those generated from formulas
    names: Sequence[str] = ()
    upgrade: "Plan | None" = None  # a faster plan, whose kernels are yet to be compiled
    successor: "Plan | None" = None  # the same, once they are
    depends_on_values: bool = False
    has_run: bool = field(default=False, init=False)
    _tiny: Shortcut | None = field(default=None, init=False)
    was_used: bool = field(default=False, init=False)
    # The steps on tapes, by the thread count that their scratch was sized for.
    _taped: dict[int, list[Step]] = field(default_factory=dict, init=False)

    def is_compiled(self) -> bool:
        return all(kernel.is_compiled(signature) for kernel, signature in self.kernels)

    def shortcut(self) -> Shortcut | None:
        """`run` without a caller's control, if the plan is one step straight from the inputs."""
        if len(self.steps) != 1 or len(self.outlets) != 1 or self.depends_on_values:
            return None
        (run, operands, allocations, *_), outlet = self.steps[0], self.outlets[0]
        has_constants = any(value is not None for value in self.slots)
        if has_constants or not outlet or [a.shape for a in allocations] != [outlet.shape]:
            return None
        _, shape, dtype, _ = outlet
        pooled = spares.empty if self.output_bytes <= spares.LARGEST_BYTES else empty
        allocate = np.empty if self.output_bytes < POOLED_BYTES else pooled
        count = len(operands)
        is_in_order = operands == tuple(range(count))

        def run_directly(inputs: Sequence[Any]) -> list[Array]:
            result = allocate(shape, dtype)
            run(tuple(inputs[:count] if is_in_order else [inputs[k] for k in operands]), (result,))
            return [result]

        return run_directly

    def run(
        self,
        control: Control,
        inputs: Sequence[Array | None],
        donate: bool = False,
        targets: Sequence[tuple[int, Array]] = (),
    ) -> list[Any]:
        """With `donate`, writable inputs may be overwritten; `targets` pairs slots with arrays."""
        control.limits.check(self.output_bytes, self.working_bytes, self.work)
        if self._tiny and not targets:
            return self._tiny(inputs)
        control.admit(self.work)
        steps = self.steps
        if self.has_run and not targets:
            steps = self._taped.get(thread_count()) or self._tape(inputs)
        control.reserve(self.working_bytes)
        donated = donate and {
            k for k, x in enumerate(inputs) if x is not None and x.flags.writeable
        }
        slots = self.slots.copy()
        slots[: len(inputs)] = inputs
        for slot, target in targets:
            slots[slot] = target
        for run, operands, allocations, released, _ in steps:
            results = []
            for slot, shape, dtype, reused, donors in allocations:
                if slots[slot] is not None:
                    reused = slot
                elif donated and reused is None:
                    reused = next((donor for donor in donors if donor in donated), None)
                array = empty(shape, dtype) if reused is None else slots[reused].reshape(shape)
                slots[slot] = array
                results.append(array)
            run(tuple([slots[slot] for slot in operands]), tuple(results))
            if released:
                for slot in released:
                    slots[slot] = None
                control.check()
        if not self.has_run:
            self._prepare_for_reruns()
        return [outlet and slots[outlet.slot].reshape(outlet.shape) for outlet in self.outlets]

    def _prepare_for_reruns(self) -> None:
        if self.work < _TINY and self.working_bytes < _TINY:
            self._tiny = self.shortcut()
        if taping.may_gain(self.steps):
            player()  # a plan that has run compiles nothing more
        self.has_run = True

    def _tape(self, inputs: Sequence[Array | None]) -> list[Step]:
        steps = self.steps
        if taping.may_gain(steps):
            steps, peak_bytes = taping.taped(steps, self.slots, inputs)
            self.working_bytes = max(self.working_bytes, peak_bytes)
        self._taped = {thread_count(): steps}
        return steps
