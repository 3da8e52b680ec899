"""`Plan`: a trace ready to run, as steps over numbered slots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ops_core.control import Control
from ops_core.dtypes import Array
from ops_core.kernels.kernel import Variant
from ops_core.kernels.memory import empty
from ops_core.kernels.tape import player
from ops_core.trace import taping
from ops_core.trace.shortcuts import Shortcut, shortcut_of
from ops_core.trace.steps import Outlet, Step

# Work and bytes below which a call is not worth accounting for.
_TINY = 16384


class _Taped(NamedTuple):
    steps: list[Step]
    held_bytes: int  # a tape holds its arena and its results at once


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
    upgrade: Plan | None = None  # a faster plan, whose kernels are yet to be compiled
    successor: Plan | None = None  # the same, once they are
    # The inputs whose values it holds for, or None if it holds for this call only.
    guarded: tuple[int, ...] | None = ()
    probes: Sequence[tuple[Plan, bytes]] = ()  # and what these plans must find in the inputs
    has_run: bool = field(default=False, init=False)
    _tiny: Shortcut | None = field(default=None, init=False)
    was_used: bool = field(default=False, init=False)
    _taped: _Taped | None = field(default=None, init=False)

    def is_compiled(self) -> bool:
        return all(kernel.is_compiled(signature) for kernel, signature in self.kernels)

    def shortcut(self, inputs: Sequence[Array | None]) -> Shortcut | None:
        """For a plan that has run on such inputs, and comes to one step."""
        steps, _ = self._taped or self._tape(inputs)
        is_one_step = len(steps) == 1 and steps[0].allocations
        return shortcut_of(steps[0], self.slots, self.outlets) if is_one_step else None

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
            return self._tiny([*inputs])
        control.admit(self.work)
        steps, held_bytes = self.steps, self.working_bytes
        if self.has_run and not targets:
            taped = self._taped or self._tape(inputs)
            if taped.held_bytes <= control.limits.max_working_bytes:
                steps, held_bytes = taped
        control.reserve(held_bytes)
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
            player()  # a plan that has run compiles nothing more
        self.has_run = True
        return [outlet and slots[outlet.slot].reshape(outlet.shape) for outlet in self.outlets]

    def _tape(self, inputs: Sequence[Array | None]) -> _Taped:
        steps, peak_bytes = taping.taped(self.steps, self.slots, inputs)
        self._taped = taped = _Taped(steps, max(self.working_bytes, peak_bytes))
        if self.work < _TINY and taped.held_bytes < _TINY:
            self._tiny = self.shortcut(inputs)
        return taped
