"""Plans kept by signature, within a bound on their number and size."""

import threading
import weakref
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import ClassVar

from ops_core.dtypes import Array
from ops_core.trace.guards import Guard, Probe, past_probes, way_to
from ops_core.trace.plan import Plan

# Weights approximate bytes held.
_SHARED_CAPACITY = 64 * 1024 * 1024
_PLAN_WEIGHT = 32 * 1024
_STEP_WEIGHT = 1024


_Entry = Plan | Guard | Probe


def _used(entry: _Entry | None) -> Plan | None:
    if type(entry) is not Plan:
        return None
    entry.was_used = True
    return entry.successor or entry


class PlanCache:
    """What caches hold beyond their `own_bytes` comes out of one capacity that all share."""

    _borrowers: ClassVar[weakref.WeakSet[PlanCache]] = weakref.WeakSet()
    _lock = threading.Lock()

    def __init__(self, own_bytes: int = 0) -> None:
        self._own_bytes = own_bytes
        self._entries: dict[Hashable, _Entry] = {}
        self._weight = 0
        self._holders: Counter[int] = Counter()  # plans share arrays, which count once

    def get(self, signature: Hashable, inputs: Sequence[Array]) -> Plan | None:
        entry = self._entries.get(signature)
        if type(entry) is Guard:
            entry = self._entries.get(entry.key(signature, inputs))
        return _used(entry)

    def probed(self, signature: Hashable, inputs: Sequence[Array]) -> Plan | None:
        """As `get`, for a plan that can be found only by computing on the inputs."""
        guard = self._entries.get(signature)
        if type(guard) is not Guard:
            return None
        return _used(past_probes(self._entries, guard.key(signature, inputs), inputs))

    def put(self, signature: Hashable, inputs: Sequence[Array], plan: Plan) -> None:
        leading, key = way_to(plan, signature, inputs)
        with self._lock:
            for earlier, entry in leading.items():
                self._insert(earlier, entry)
            self._insert(key, plan)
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
        if isinstance(entry, Guard):
            self._weight += change * _STEP_WEIGHT
            return
        entry = entry.plan if isinstance(entry, Probe) else entry
        self._weight += change * (_PLAN_WEIGHT + _STEP_WEIGHT * len(entry.steps))
        for value in entry.slots:
            if value is not None:
                before = self._holders.pop(id(value), 0)
                if before + change:
                    self._holders[id(value)] = before + change
                if 0 in (before, before + change):
                    self._weight += change * value.nbytes


plans = PlanCache()
