"""The threads that large work is split over."""

import contextvars
import ctypes
import functools
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ops_core.control import Control, current
from ops_core.dtypes import Array
from ops_core.kernels.runtime import sharing
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import Opaque, signature_of
from ops_core.machine import available_cpus

MAX_THREADS = 1024
# Python's own portable lock, which native code may use without the GIL.
_allocate_lock = ctypes.CFUNCTYPE(ctypes.c_int64)(("PyThread_allocate_lock", ctypes.pythonapi))


class Team:
    """The board, and the helper threads, which start with the first large loop."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.board = np.zeros(sharing.board_size(size), np.int64)
        self.board[sharing.THREADS] = size
        self.python_threads = ThreadPoolExecutor(size, "ndops-split")
        self._first_use = itertools.count()

    @functools.cached_property
    def lead(self) -> Code:
        (words,) = signature_of((self.board,))
        lead = sharing.lead.code((words, int, Opaque, int, bool, words))
        if self.size > 1:
            assist = sharing.assist.code((words,))
            if next(self._first_use) == 0:
                for worker in range(1, self.size):
                    self._start_helper(assist, worker)
        return lead

    @functools.cached_property
    def manned_board(self) -> Array:
        """For a caller that reaches `lead` by its address."""
        _ = self.lead
        return self.board

    def _start_helper(self, assist: Code, worker: int) -> None:
        seat = self.board[sharing.SEATS + worker * sharing.LINE :]
        seat[sharing.LOCK], seat[sharing.AVOIDED_CPU] = _allocate_lock(), -1
        args = ((self.board,), worker, 0)
        helper = threading.Thread(target=assist.call, args=args, name="ndops-kernel", daemon=True)
        helper.start()
        seat[sharing.THREAD_ID] = helper.native_id or 0


def thread_count() -> int:
    return _team.size


def set_thread_count(count: int) -> None:
    """Call this only while no op runs."""
    global _team
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"The thread count must be from 1 to {MAX_THREADS}, not {count}.")
    _team = _team_of(count)


def prepare() -> Code:
    """Load the kernels that share loops, as the first large loop would."""
    return _team.lead


def team_for(control: Control, most_threads: int = MAX_THREADS) -> Team:
    """On whose board a caller posts its loops."""
    return _team if control.uses_helpers and _team.size <= most_threads else _team_of(1)


def split(task: Callable[[int], object], count: int) -> None:
    """Call `task(0)` to `task(count - 1)` over the threads: for routines that release the GIL.

    The hand-over costs about 50 µs, so a task should take far longer than that.
    """
    control, numbers = current.get(), itertools.count()

    def work() -> None:
        while (number := next(numbers)) < count:
            control.check()
            task(number)

    helpers = [
        _team.python_threads.submit(contextvars.copy_context().run, work)
        for _ in range(min(count, _team.size) - 1)
    ]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def _forget_threads() -> None:
    _team_of.cache_clear()
    set_thread_count(_team.size)


_team_of = functools.cache(Team)
_team: Team
_wanted = os.environ.get("NDOPS_THREADS", "").strip()
if _wanted and not (_wanted.isdecimal() and 1 <= int(_wanted) <= MAX_THREADS):
    raise ValueError(f"NDOPS_THREADS must be a number from 1 to {MAX_THREADS}, not {_wanted!r}.")
set_thread_count(int(_wanted or available_cpus()))
os.register_at_fork(after_in_child=_forget_threads)
