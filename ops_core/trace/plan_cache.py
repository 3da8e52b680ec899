"""Plans kept by signature, within a bound on their number and size."""

import threading
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import ClassVar, NamedTuple

from ops_core.control import Control
from ops_core.dtypes import Array
from ops_core.trace.plan import Plan
from ops_core.trace.recording import Probes, findings

# Weights approximate bytes held.
_SHARED_CAPACITY = 64 * 1024 * 1024
_PLAN_WEIGHT = 32 * 1024
_STEP_WEIGHT = 1024


def with_values(signature: Hashable, places: tuple[int, ...], inputs: Sequence[Array]) -> Hashable:
    return signature, places, *[inputs[place].tobytes() for place in places]


class _Guard(NamedTuple):
    """Stands for the plans of a signature that differ by the values of these inputs."""

    places: tuple[int, ...]


class _Probe(NamedTuple):
    """Stands for plans that differ by a few values, such as a maximum, drawn from large inputs."""

    plan: Plan


_Entry = Plan | _Guard | _Probe


class PlanCache:
    """What caches hold beyond their `own_bytes` comes out of one capacity that all share."""

    _borrowers: ClassVar[weakref.WeakSet["PlanCache"]] = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self, own_bytes: int = 0) -> None:
        self._own_bytes = own_bytes
        self._entries: dict[Hashable, _Entry] = {}
        self._weight = 0
        self._holders: Counter[int] = Counter()  # plans share arrays, which count once

    def get(self, signature: Hashable, inputs: Sequence[Array]) -> Plan | None:
        entry = self._entries.get(signature)
        if type(entry) is _Guard:
            entry = self._entries.get(with_values(signature, entry.places, inputs))
        if type(entry) is Plan:
            entry.was_used = True
            return entry.successor or entry
        return None

    def probed(self, signature: Hashable, inputs: Sequence[Array], control: Control) -> Plan | None:
        """As `get`, for a plan that can be found only by computing on the inputs."""
        guard = self._entries.get(signature)
        if type(guard) is not _Guard:
            return None
        key = with_values(signature, guard.places, inputs)
        while type(entry := self._entries.get(key)) is _Probe:
            key = key, findings(entry.plan.run(control, inputs))
        return self.get(key, inputs)

    def put(
        self,
        signature: Hashable,
        inputs: Sequence[Array],
        plan: Plan,
        guarded: tuple[int, ...],
        probes: Probes,
    ) -> None:
        with self._lock:
            if guarded or probes:
                guard = _Guard(guarded)
                self._insert(signature, guard)
                signature = with_values(signature, guard.places, inputs)
            for probe, found in probes:
                self._insert(signature, _Probe(probe))
                signature = signature, found
            self._insert(signature, plan)
            self._make_room()

    def _insert(self, key: Hashable, entry: _Entry) -> None:
        if key in self._entries:
            self._account(self._entries.pop(key), -1)
        self._entries[key] = entry
        self._account(entry, 1)

    def _borrowed(self) -> int:
        return max(0, self._weight - self._own_bytes)

    def _make_room(self) -> None:
        """The cache that has borrowed most gives way first."""
        if self._borrowed():
            self._borrowers.add(self)
        while sum(map(PlanCache._borrowed, self._borrowers)) > _SHARED_CAPACITY:
            max(self._borrowers, key=PlanCache._borrowed)._age_oldest()

    def _age_oldest(self) -> None:
        """A plan that was used since its last turn gets another, so look-ups need no lock."""
        key = next(iter(self._entries))
        entry = self._entries.pop(key)
        if isinstance(entry, Plan) and entry.was_used:
            entry.was_used = False
            self._entries[key] = entry
        else:
            self._account(entry, -1)

    def _account(self, entry: _Entry, change: int) -> None:
        if isinstance(entry, _Guard):
            self._weight += change * _STEP_WEIGHT
            return
        entry = entry.plan if isinstance(entry, _Probe) else entry
        self._weight += change * (_PLAN_WEIGHT + _STEP_WEIGHT * len(entry.steps))
        for value in entry.slots:
            if value is not None:
                before = self._holders.pop(id(value), 0)
                if before + change:
                    self._holders[id(value)] = before + change
                if 0 in (before, before + change):
                    self._weight += change * value.nbytes


plans = PlanCache()
