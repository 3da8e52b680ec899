"""Plans kept by signature, within a bound on their number and size."""

import threading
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
    def __init__(self) -> None:
        self._entries: dict[Hashable, Plan | _Guard] = {}
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, signature: Hashable, inputs: Sequence[Array]) -> Plan | None:
        entry = self._entries.get(signature)
        if type(entry) is _Guard:
            entry = self._entries.get(entry.key(signature, inputs))
        if type(entry) is Plan:
            entry.was_used = True
            return entry
        return None

    def put(
        self, signature: Hashable, inputs: Sequence[Array], read: tuple[int, ...], plan: Plan
    ) -> None:
        if sum(inputs[place].nbytes for place in read) > MOST_GUARDED_BYTES:
            return
        if _weight(plan) > _CAPACITY:
            return
        with self._lock:
            if read:
                guard = _Guard(read)
                self._insert(signature, guard)
                signature = guard.key(signature, inputs)
            self._insert(signature, plan)

    def _insert(self, key: Hashable, entry: Plan | _Guard) -> None:
        if key in self._entries:
            self._weight -= _weight(self._entries.pop(key))
        self._weight += _weight(entry)
        while self._weight > _CAPACITY:
            self._age_oldest()
        self._entries[key] = entry

    def _age_oldest(self) -> None:
        """A plan that was used since its last turn gets another, so look-ups need no lock."""
        key = next(iter(self._entries))
        entry = self._entries.pop(key)
        if isinstance(entry, Plan) and entry.was_used:
            entry.was_used = False
            self._entries[key] = entry
        else:
            self._weight -= _weight(entry)


def _weight(entry: Plan | _Guard) -> int:
    if isinstance(entry, _Guard):
        return _STEP_WEIGHT
    constants: int = sum(value.nbytes for value in entry.slots if value is not None)
    return _PLAN_WEIGHT + _STEP_WEIGHT * len(entry.steps) + constants


plans = PlanCache()
