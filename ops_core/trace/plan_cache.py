"""Plans kept by signature, within a bound on their number and size."""

import threading
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.trace.plan import Plan
from ops_core.trace.recording import MOST_GUARDED_BYTES

# Weights approximate bytes held.
_CAPACITY = 48 * 1024 * 1024
_PLAN_WEIGHT = 32 * 1024
_STEP_WEIGHT = 1024


class _Guard(NamedTuple):
    """Stands for the plans of a signature that differ by the values of these inputs."""

    places: tuple[int, ...]

    def key(self, signature: Hashable, inputs: Sequence[Array]) -> Hashable:
        return signature, self.places, *[inputs[place].tobytes() for place in self.places]


class PlanCache:
    def __init__(self, extra_bytes: int = 0) -> None:
        self._capacity = _CAPACITY + extra_bytes
        self._entries: dict[Hashable, Plan | _Guard] = {}
        self._weight = 0
        self._holders: Counter[int] = Counter()  # plans share arrays, which count once
        self._lock = threading.Lock()

    def get(self, signature: Hashable, inputs: Sequence[Array]) -> Plan | None:
        entry = self._entries.get(signature)
        if type(entry) is _Guard:
            entry = self._entries.get(entry.key(signature, inputs))
        if type(entry) is Plan:
            entry.was_used = True
            return entry.successor or entry
        return None

    def put(
        self, signature: Hashable, inputs: Sequence[Array], read: tuple[int, ...], plan: Plan
    ) -> None:
        if sum(inputs[place].nbytes for place in read) > MOST_GUARDED_BYTES:
            return
        with self._lock:
            if read:
                guard = _Guard(read)
                self._insert(signature, guard)
                signature = guard.key(signature, inputs)
            self._insert(signature, plan)

    def _insert(self, key: Hashable, entry: Plan | _Guard) -> None:
        if key in self._entries:
            self._account(self._entries.pop(key), -1)
        self._entries[key] = entry
        self._account(entry, 1)
        while self._weight > self._capacity:
            self._age_oldest()

    def _age_oldest(self) -> None:
        """A plan that was used since its last turn gets another, so look-ups need no lock."""
        key = next(iter(self._entries))
        entry = self._entries.pop(key)
        if isinstance(entry, Plan) and entry.was_used:
            entry.was_used = False
            self._entries[key] = entry
        else:
            self._account(entry, -1)

    def _account(self, entry: Plan | _Guard, change: int) -> None:
        if isinstance(entry, _Guard):
            self._weight += change * _STEP_WEIGHT
            return
        self._weight += change * (_PLAN_WEIGHT + _STEP_WEIGHT * len(entry.steps))
        for value in entry.slots:
            if value is not None:
                before = self._holders.pop(id(value), 0)
                if before + change:
                    self._holders[id(value)] = before + change
                if 0 in (before, before + change):
                    self._weight += change * value.nbytes


plans = PlanCache()
