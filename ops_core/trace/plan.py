"""`Plan`: a trace ready to run, as steps over numbered slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ops_core.control import Control
from ops_core.dtypes import Array, DType, Shape
from ops_core.kernels.kernel import Variant
from ops_core.kernels.memory import POOLED_BYTES, empty
from ops_core.trace import spares
from ops_core.trace.lowering import Runner

Shortcut = Callable[[Sequence[Any]], list[Array]]
# Work and bytes below which a call is not worth accounting for.
_TINY = 16384


class Allocation(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    reused: int | None  # the slot of a spent operand whose memory it takes
    donors: tuple[int, ...]  # inputs whose memory it takes if the caller has given them up


class Step(NamedTuple):
    run: Runner
    operands: tuple[int, ...]
    allocations: tuple[Allocation, ...]
    released: tuple[int, ...]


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

    def is_compiled(self) -> bool:
        return all(kernel.is_compiled(signature) for kernel, signature in self.kernels)

    def shortcut(self) -> Shortcut | None:
        """`run` without a caller's control, if the plan is one step straight from the inputs."""
        if len(self.steps) != 1 or len(self.outlets) != 1 or self.depends_on_values:
            return None
        (run, operands, allocations, _), outlet = self.steps[0], self.outlets[0]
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
        control.reserve(self.working_bytes)
        donated = donate and {
            k for k, x in enumerate(inputs) if x is not None and x.flags.writeable
        }
        slots = self.slots.copy()
        slots[: len(inputs)] = inputs
        for slot, target in targets:
            slots[slot] = target
        for run, operands, allocations, released in self.steps:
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
        if not self.has_run and self.work < _TINY and self.working_bytes < _TINY:
            self._tiny = self.shortcut()
        self.has_run = True
        return [outlet and slots[outlet.slot].reshape(outlet.shape) for outlet in self.outlets]
