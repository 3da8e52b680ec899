"""Which plans have lately run in a few milliseconds."""

from collections.abc import Sized
from time import perf_counter
from typing import Protocol

_QUICK_SECONDS = 0.005
# Stored inputs may leave the page cache, so a timing is not trusted for long.
_TRUSTED_SECONDS = 2
# Bounds the harm of a plan whose time depends on its inputs' values.
_MOST_WORK = 2**30
_MOST_PLANS = 1024


class Cost(Protocol):
    @property
    def work(self) -> int: ...

    @property
    def output_bytes(self) -> int: ...

    @property
    def steps(self) -> Sized: ...


class QuickPlans:
    """It knows a plan by its address and work, so as not to keep its constants alive."""

    def __init__(self) -> None:
        self._trusted_until: dict[tuple[int, int], float] = {}

    def __contains__(self, plan: Cost) -> bool:
        return perf_counter() < self._trusted_until.get((id(plan), plan.work), 0)

    def note(self, plan: Cost, seconds: float) -> None:
        if len(self._trusted_until) >= _MOST_PLANS:
            self._trusted_until.clear()
        is_quick = seconds < _QUICK_SECONDS and plan.work <= _MOST_WORK
        until = perf_counter() + _TRUSTED_SECONDS if is_quick else 0
        self._trusted_until[id(plan), plan.work] = until
