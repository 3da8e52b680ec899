"""A worker's threads, and each request's share of them.

Work that leaves the event loop starts in the light lane. Once it proves large it queues for the
heavy lane, which has one slot per compute thread. So a small call never waits behind large ones,
and a call that waits for the compiler holds no slot at all. Long work in Python, such as reading
JSON, takes turns in a lane of one slot: more threads would only keep the GIL from the event loop.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from ndops.errors import StatusError
from ndops.formats import SMALL_BYTES
from ops_core import control
from ops_core.control import Control, Limits
from ops_core.kernels import pool as kernel_pool
from service.budget import Budget
from service.settings import Settings

# Work, in elementary operations, from which a call belongs in the heavy lane: about 1 ms.
HEAVY_WORK = 2**23
_LIGHT_SLOTS = 2
_MAX_LIGHT_CALLS = 256


class Lane:
    """A first-come, first-served semaphore whose waiters can be cancelled."""

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._lock = threading.Lock()
        self._waiting: deque[threading.Event] = deque()

    def enter(self, ticket: Ticket) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            ticket.turn = turn = threading.Event()
            self._waiting.append(turn)
        if not ticket.stop_flag[0]:
            turn.wait()
        with self._lock:
            if turn not in self._waiting:
                return
            self._waiting.remove(turn)
        ticket.check()

    def leave(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


class Pool:
    def __init__(self, settings: Settings) -> None:
        self.limits = Limits(settings.max_output_bytes, max_work=settings.max_work)
        threads = kernel_pool.thread_count()
        self.light, self.heavy, self.python = Lane(_LIGHT_SLOTS), Lane(threads), Lane(1)
        self._max_queue = settings.max_queue
        self._max_large_calls = threads + settings.max_queue
        self._max_jobs = self._max_large_calls + _MAX_LIGHT_CALLS
        self._executor = ThreadPoolExecutor(self._max_jobs, "ndops")
        self._lock = threading.Lock()
        self.large_calls = self._jobs = 0
        self.budget = Budget(settings.memory_budget(), self._executor)

    @property
    def is_full(self) -> bool:
        return self.large_calls >= self._max_large_calls or self._jobs >= self._max_jobs

    def submit[Result](self, ticket: Ticket, job: Callable[[], Result]) -> asyncio.Future[Result]:
        """The caller may end the future itself, if it stops waiting.

        `run_in_executor` would take two more turns of the loop to deliver the result.
        """
        if self._jobs >= self._max_jobs:
            raise self._queue_is_full()
        loop, submitted = asyncio.get_running_loop(), perf_counter()
        outcome: asyncio.Future[Result] = loop.create_future()

        def deliver(settle: Callable[[Any], None], value: object) -> None:
            self._jobs -= 1
            ticket.job_ended()
            if not outcome.done():
                settle(value)

        def run() -> None:
            try:
                result = ticket.run(job, submitted)
            except BaseException as error:
                loop.call_soon_threadsafe(deliver, outcome.set_exception, error)
            else:
                loop.call_soon_threadsafe(deliver, outcome.set_result, result)

        self._jobs += 1
        ticket.has_job = True
        try:
            self._executor.submit(run)
        except RuntimeError as error:  # No thread could be started, but the job is queued.
            ticket.cancel()
            outcome.cancel()
            raise MemoryError from error
        return outcome

    def take_place(self) -> None:
        with self._lock:
            if self.large_calls >= self._max_large_calls:
                raise self._queue_is_full()
            self.large_calls += 1

    def give_back_place(self) -> None:
        with self._lock:
            self.large_calls -= 1

    def _queue_is_full(self) -> StatusError:
        return StatusError(
            503,
            f"The queue of {self._max_queue} calls is full (NDOPS_MAX_QUEUE); try again shortly.",
        )


class Ticket(Control):
    """One request's hold on the pool. Its slot belongs to the thread that runs its job."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool.limits)
        self._pool = pool
        self.turn: threading.Event | None = None
        self.queue_seconds = 0.0
        self._lane: Lane | None = None
        self._work = self._python_work = self._bytes = self._unbilled = 0
        self.has_job = self._has_place = self._is_closed = False
        self._thread: int | None = None
        self.uses_helpers = False  # On the event loop, work is too short to repay waking one.

    @property
    def is_in_pool(self) -> bool:
        """Whether the calling thread is running this ticket's job."""
        return self._thread == threading.get_ident()

    def cancel(self) -> None:
        super().cancel()
        if self.turn is not None:
            self.turn.set()

    def reserve(self, nbytes: int, share: float = 1) -> None:
        # A connection may hold a little unbilled, so that small calls work when memory is short.
        unbilled = self._unbilled + nbytes
        if unbilled > SMALL_BYTES:
            self._pool.budget.take(unbilled, self._bytes, share)
            self._bytes += unbilled
            unbilled = 0
        self._unbilled = unbilled

    def admit(self, work: int) -> None:
        self._work += work
        if self._work >= HEAVY_WORK and self._lane is self._pool.light:
            self._queue_for(self._pool.heavy)

    def admit_python(self, work: int) -> None:
        """As `admit`, for work that holds the GIL."""
        self._python_work += work
        if self._python_work >= HEAVY_WORK and self._lane is not self._pool.python:
            self._queue_for(self._pool.python)

    @contextmanager
    def waiting(self) -> Generator[None]:
        if not self.is_in_pool:
            yield
            return
        lane = self._lane
        self._move_to(None)
        yield
        self._move_to(lane)

    def run[Result](self, job: Callable[[], Result], submitted: float) -> Result:
        """The whole of a pool thread's turn."""
        self.queue_seconds += perf_counter() - submitted
        self._work = self._python_work = 0
        self._thread, self.uses_helpers = threading.get_ident(), True
        outer = control.current.set(self)
        try:
            self._move_to(self._pool.light)
            self.check()
            return job()
        finally:
            self._move_to(None)
            control.current.reset(outer)

    def job_ended(self) -> None:
        self.has_job = False
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """Give the memory back, as soon as no thread uses it."""
        self._is_closed = True
        if (self._bytes or self._has_place) and not self.has_job:
            self._pool.budget.give_back(self._bytes)
            if self._has_place:
                self._pool.give_back_place()
            self._bytes, self._has_place = 0, False

    def _queue_for(self, lane: Lane) -> None:
        if self._lane is not None and self.is_in_pool:
            if not self._has_place:
                self._pool.take_place()
                self._has_place = True
            self._move_to(lane)

    def _move_to(self, lane: Lane | None) -> None:
        if self._lane is not None:
            self._lane.leave()
            self._lane = None
        if lane is not None:
            start = perf_counter()
            try:
                lane.enter(self)
            finally:
                self.queue_seconds += perf_counter() - start
            self._lane = lane
