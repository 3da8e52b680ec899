"""Replacing each run of short steps by one step that plays their launches from a tape."""

from collections.abc import Iterator, Sequence

import numpy as np

from ops_core.dtypes import Array, Spec
from ops_core.kernels.arena import Arena
from ops_core.kernels.kernel import Launch
from ops_core.kernels.tape import MOST_ARRAYS, Place, Tape, rehearsed, relocated
from ops_core.kernels.target import PAST_THE_CACHES
from ops_core.trace.steps import Allocation, Step


def taped(
    steps: Sequence[Step], known: Sequence[Array | None], inputs: Sequence[Array | None]
) -> tuple[list[Step], int]:
    """The new steps, and the most bytes that they hold at once. `known` has the constants."""
    given = [*inputs, *known[len(inputs) :]]
    specs = {slot: Spec(x.dtype, x.shape) for slot, x in enumerate(given) if x is not None}
    specs |= {a.slot: Spec(a.dtype, a.shape) for step in steps for a in step.allocations}
    merged, live_bytes, peak_bytes = [], 0, 0
    for run, fits in _runs(steps, known, specs):
        step, arena_bytes = _Recorder(run, known, specs).step() if fits else (run[0], 0)
        merged.append(step)
        live_bytes += sum(specs[a.slot].nbytes for a in step.allocations)
        live_bytes -= sum(specs[a.slot].nbytes for a in step.allocations if a.reused is not None)
        peak_bytes = max(peak_bytes, live_bytes + arena_bytes)
        spent = set(step.released) - {a.reused for a in step.allocations}
        live_bytes -= sum(specs[slot].nbytes for slot in spent)
    return merged, peak_bytes


def _runs(
    steps: Sequence[Step], known: Sequence[Array | None], specs: dict[int, Spec]
) -> Iterator[tuple[list[Step], bool]]:
    """A large step stays alone: it gains nothing, and looks at its arrays to see how to store."""
    run: list[Step] = []
    outer: set[int] = set()  # at least the slots that the tape will be played on
    own: set[int] = set()
    for step in steps:
        made = [allocation.slot for allocation in step.allocations]
        touched = [*step.operands, *made]
        varying = [slot for slot in touched if known[slot] is None]
        fits = step.launches_only and len(varying) < MOST_ARRAYS
        fits = fits and sum(specs[slot].nbytes for slot in touched) <= PAST_THE_CACHES
        if run and (not fits or len(outer) + len(varying) >= MOST_ARRAYS):
            yield run, True
            run, outer, own = [], set(), set()
        if fits:
            run.append(step)
            own.update(made)
            outer.update(varying)
            outer -= own.intersection(step.released)
        else:
            yield [step], False
    if run:
        yield run, True


class _Recorder:
    """The tape is played on the arena, then the step's operands, then its results."""

    def __init__(
        self, steps: list[Step], known: Sequence[Array | None], specs: dict[int, Spec]
    ) -> None:
        self.steps, self.known, self.specs = steps, known, specs
        made = {a.slot: a for step in steps for a in step.allocations}
        released = {slot for step in steps for slot in step.released}
        read = (slot for step in steps for slot in step.operands)
        self.operands = tuple(dict.fromkeys(s for s in read if s not in made and known[s] is None))
        self.released = tuple(released - made.keys())
        self.arena = Arena()
        # Each slot's place, and an array that is never touched, which stands for it meanwhile.
        self.homes: dict[int, tuple[Array, Place]] = {}
        for number, slot in enumerate(self.operands, 1):
            self._house(slot, Place(number, 0))
        self.results: list[Allocation] = []
        for last in (allocation for slot, allocation in made.items() if slot not in released):
            first = last
            while first.reused in made:
                first = made[first.reused]
            self.results.append(last._replace(reused=first.reused, donors=first.donors))
            if first.reused is None:
                self._house(first.slot, Place(len(self.operands) + len(self.results), 0))

    def step(self) -> tuple[Step, int]:
        launches = [launch for step in self.steps for launch in self._launches(step)]
        play = Tape(launches, self.arena.size).play
        return Step(play, self.operands, tuple(self.results), self.released), self.arena.size

    def _house(self, slot: int, place: Place) -> None:
        self.homes[slot] = np.empty(self.specs[slot].shape, self.specs[slot].dtype), place

    def _array(self, slot: int) -> Array:
        constant = self.known[slot]
        return self.homes[slot][0].reshape(self.specs[slot].shape) if constant is None else constant

    def _launches(self, step: Step) -> list[Launch]:
        for slot, _, _, reused, _ in step.allocations:
            if reused is not None:
                self.homes[slot] = self.homes[reused]
            elif slot not in self.homes:
                self._house(slot, self.arena.take(self.specs[slot].nbytes))
        made = [allocation.slot for allocation in step.allocations]
        arrays = (tuple(map(self._array, slots)) for slots in (step.operands, made))
        launches, temporaries = rehearsed(step.run, *arrays)
        passing = [(array, self.arena.take(array.nbytes)) for array in temporaries]
        homes = [self.homes[slot] for slot in (*step.operands, *made) if slot in self.homes]
        launches = [relocated(launch, [*homes, *passing]) for launch in launches]
        inherited = {allocation.reused for allocation in step.allocations}
        spent = {slot: self.homes.pop(slot) for slot in step.released}
        for _, place in [*passing, *(spent[slot] for slot in spent.keys() - inherited)]:
            if place.array == 0:
                self.arena.give_back(place)
        return launches
