"""How threads share one loop, in native code: a hand-over through Python would cost 50 µs.

A caller posts its loop on the board and starts on it. Helper threads join while a core is free.
Each thread works through its own range first, which keeps data in its cache from one loop to the
next, and then takes slices from the others. Every other loop takes its slices from the far end, so
it starts on the data that the loop before it touched last, unless it must go `forwards`.
"""

import sys
import time

from ops_core.dtypes import Array
from ops_core.kernels.runtime.body import Body
from ops_core.kernels.runtime.loader import CANCELLED
from ops_core.kernels.simd import (
    Reference,
    address,
    atomic_add,
    atomic_exchange,
    atomic_load,
    call_native,
    device,
    stack,
)

# The board is an int64 array. Words that different threads write lie on separate cache lines.
LINE = 16
THREADS, CALLERS, TAKEN = 0, 1, 2
OPEN_JOB, LAST_JOB, ENTRY, ARGUMENTS, BASES, GRAIN, BACKWARDS, STATUS = range(LINE, LINE + 8)
JOINED = 2 * LINE
SEATS = 3 * LINE
NEXT, BEGIN, END, ASLEEP, LOCK, THREAD_ID, AVOIDED_CPU, WAITED_IN = range(8)  # in a seat

_CPU_SET_WORDS = 16
_CLOCK = time.CLOCK_MONOTONIC
# A helper never yields while it waits: that would hand its core to any spinning thread for good.
_AWAKE_NANOSECONDS = 60_000
_PATIENT_NANOSECONDS = 3_000
_SPINS_BEFORE_YIELD = 20_000


def board_size(threads: int) -> int:
    return SEATS + threads * LINE


@device
def _now() -> int:
    moment = stack(2, 0)
    call_native("clock_gettime", _CLOCK, address(moment, 0))
    nanoseconds: int = moment[0] * 1_000_000_000 + moment[1]
    return nanoseconds


@device
def _be_patient(board: Array, own_seat: int, seat: int) -> None:
    """Once a loop, wait a little for a thread that has begun: its slices lie in its own cache."""
    if board[own_seat + WAITED_IN] != board[LAST_JOB] and board[seat + NEXT] > board[seat + BEGIN]:
        board[own_seat + WAITED_IN], deadline = board[LAST_JOB], _now() + _PATIENT_NANOSECONDS
        while atomic_load(board, seat + NEXT) < board[seat + END] and _now() < deadline:
            pass


@device
def _take_slice(board: Array, worker: int) -> bool:
    """Run one slice, and tell whether there was one."""
    threads, grain = board[THREADS], board[GRAIN]
    for turn in range(threads):
        seat = SEATS + (worker + turn) % threads * LINE
        end = board[seat + END]
        if turn and atomic_load(board, seat + NEXT) < end:
            _be_patient(board, SEATS + worker * LINE, seat)
        if atomic_load(board, seat + NEXT) < end:
            start = atomic_add(board, seat + NEXT, grain)
            if start < end:
                stop = min(start + grain, end)
                if board[BACKWARDS]:
                    mirror = board[seat + BEGIN] + end
                    start, stop = mirror - stop, mirror - start
                status = call_native(
                    board[ENTRY], board[ARGUMENTS], start, stop, worker, board[BASES]
                )
                if status:
                    atomic_exchange(board, STATUS, status)
                return True
    return False


@device
def _keep_off_this_cpu(board: Array, seat: int) -> None:
    """Linux tends to wake a thread on its waker's CPU, where it could only take turns with it."""
    cpu = call_native("sched_getcpu")
    if board[seat + AVOIDED_CPU] != cpu and 0 <= cpu < 64 * _CPU_SET_WORDS:
        board[seat + AVOIDED_CPU] = cpu
        cpus = stack(_CPU_SET_WORDS, board)
        if call_native("sched_getaffinity", 0, 8 * _CPU_SET_WORDS, address(cpus, 0)) == 0:
            cpus[cpu // 64] &= ~(1 << cpu % 64)
            thread = board[seat + THREAD_ID]
            call_native("sched_setaffinity", thread, 8 * _CPU_SET_WORDS, address(cpus, 0))


@device
def _leave_anywhere(board: Array, seat: int) -> None:
    """Other systems have no affinity to set."""


_place_helper = _keep_off_this_cpu if sys.platform == "linux" else _leave_anywhere


@device
def _post(
    board: Array, start: int, stop: int, entry: int, arguments: Reference, grain: int
) -> None:
    threads = board[THREADS]
    board[ARGUMENTS], board[BASES] = arguments
    board[ENTRY], board[GRAIN], board[STATUS] = entry, grain, 0
    share = (stop - start + threads - 1) // threads
    for worker in range(threads):
        seat = SEATS + worker * LINE
        board[seat + NEXT] = board[seat + BEGIN] = start + worker * share
        board[seat + END] = min(start + (worker + 1) * share, stop)
    board[LAST_JOB] += 1
    atomic_exchange(board, OPEN_JOB, board[LAST_JOB])
    for worker in range(1, threads + 1 - atomic_load(board, CALLERS)):
        seat = SEATS + worker * LINE
        if board[seat + THREAD_ID]:
            _place_helper(board, seat)
        if atomic_load(board, seat + ASLEEP) and atomic_exchange(board, seat + ASLEEP, 0):
            call_native("PyThread_release_lock", board[seat + LOCK])


@device
def _close(board: Array) -> int:
    atomic_exchange(board, OPEN_JOB, 0)
    spins = 0
    while atomic_load(board, JOINED):
        spins += 1
        if spins > _SPINS_BEFORE_YIELD:
            call_native("sched_yield")
    status: int = board[STATUS]
    atomic_exchange(board, TAKEN, 0)
    return status


@Body
def lead(
    start: int,
    stop: int,
    board: Array,
    entry: int,
    arguments: Reference,
    grain: int,
    forwards: bool,
    stop_flag: Array,
) -> int:
    """Run a loop to its end or until it is cancelled: alone while the board is taken."""
    atomic_add(board, CALLERS, 1)
    status = 0
    while start < stop and status == 0 and atomic_load(stop_flag, 0) == 0:
        if atomic_load(board, CALLERS) < board[THREADS] and not atomic_exchange(board, TAKEN, 1):
            board[BACKWARDS] = 0 if forwards else 1 - board[BACKWARDS]
            _post(board, start, stop, entry, arguments, grain)
            while atomic_load(stop_flag, 0) == 0 and _take_slice(board, 0):
                pass
            status = _close(board)
            break
        status = call_native(entry, arguments[0], start, min(start + grain, stop), 0, arguments[1])
        start += grain
    atomic_add(board, CALLERS, -1)
    return CANCELLED if atomic_load(stop_flag, 0) else status


@Body
def assist(worker: int, _: int, board: Array) -> None:
    """A helper thread's whole life. It stays awake briefly, since loops come in runs."""
    seat = SEATS + worker * LINE
    finished, bedtime = 0, 0
    call_native("PyThread_acquire_lock", board[seat + LOCK], 1)
    while True:
        job = atomic_load(board, OPEN_JOB)
        if job and job != finished:
            atomic_add(board, JOINED, 1)
            # The leader may have closed the job since; joining first makes this look final.
            while atomic_load(board, OPEN_JOB) == job:
                has_core = worker + atomic_load(board, CALLERS) <= board[THREADS]
                if not (has_core and _take_slice(board, worker)):
                    break
            atomic_add(board, JOINED, -1)
            finished, bedtime = job, _now() + _AWAKE_NANOSECONDS
        elif _now() > bedtime:
            atomic_exchange(board, seat + ASLEEP, 1)
            job = atomic_load(board, OPEN_JOB)
            is_needed = job != 0 and job != finished
            # If a leader has cleared the flag it releases the lock, and that must be consumed.
            if not is_needed or not atomic_exchange(board, seat + ASLEEP, 0):
                call_native("PyThread_acquire_lock", board[seat + LOCK], 1)
            bedtime = _now() + _AWAKE_NANOSECONDS
