"""The memory that a worker's requests may hold together."""

import asyncio
import threading
from concurrent.futures import Executor

from ndops.errors import StatusError
from ops_core.errors import LimitError
from ops_core.kernels import memory

_IDLE_SECONDS_BEFORE_TRIM = 2


class Budget:
    """Once it has been idle for a while, the blocks that were kept for reuse go to the system."""

    def __init__(self, limit: int, executor: Executor) -> None:
        self.bytes_in_flight = 0
        self._limit, self._executor = limit, executor
        self._lock = threading.Lock()
        self._trim_timer: asyncio.TimerHandle | None = None
        self._used_since_trim_check = False

    def take(self, nbytes: int, held: int, share: float) -> None:
        """For a request that holds `held` already, using at most `share` of the whole budget."""
        if held + nbytes > self._limit:
            raise LimitError(
                f"The call needs at least {held + nbytes} bytes of memory, above the limit of "
                f"{self._limit} (NDOPS_MAX_BYTES_IN_FLIGHT)."
            )
        with self._lock:
            others = self.bytes_in_flight - held
            if others and self.bytes_in_flight + nbytes > self._limit * share:
                raise StatusError(
                    503,
                    f"Other calls hold {others} of the server's {self._limit} bytes "
                    f"(NDOPS_MAX_BYTES_IN_FLIGHT), too many for {nbytes} more; try again shortly.",
                )
            self.bytes_in_flight += nbytes

    def give_back(self, nbytes: int) -> None:
        """Called on the event loop."""
        with self._lock:
            self.bytes_in_flight -= nbytes
        self._used_since_trim_check = True
        if self._trim_timer is None:
            self._trim_when_idle()

    def _trim_when_idle(self) -> None:
        loop = asyncio.get_running_loop()
        if self._used_since_trim_check:
            self._used_since_trim_check = False
            self._trim_timer = loop.call_later(_IDLE_SECONDS_BEFORE_TRIM, self._trim_when_idle)
        else:
            self._trim_timer = None
            self._executor.submit(memory.trim)
