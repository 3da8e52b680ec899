"""`Tape`: launches that are recorded once and played in one native call, on other arrays.

Python between two launches costs several microseconds, in which the helper threads stand idle.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ops_core.control import current
from ops_core.dtypes import INT64, UINT8, Array
from ops_core.kernels import kernel, memory, pool
from ops_core.kernels.kernel import Launch, postponed, sharing_job
from ops_core.kernels.runtime import sharing
from ops_core.kernels.runtime.body import Body
from ops_core.kernels.runtime.loader import CANCELLED, Code
from ops_core.kernels.runtime.signature import Opaque, placed
from ops_core.kernels.simd import (
    Reference,
    address,
    array_among,
    atomic_load,
    call_native,
    device,
    stack,
)

MOST_ARRAYS = 250
_STOP_FLAG, _BOARD, FIRST_BASE = range(3)
MOST_BASES = FIRST_BASE + MOST_ARRAYS
NativeCall = tuple[Code, tuple[Any, ...], int]  # with its arguments and its count of items


class Place(NamedTuple):
    """So many bytes into one of the arrays that a tape is played on."""

    array: int
    offset: int


def table_of(calls: Iterable[NativeCall]) -> Array:
    """It holds only addresses, so the calls must be kept alive."""
    rows = [(code.address, id(args), items) for code, args, items in calls]
    return np.array(rows, INT64).reshape(-1, 3)


@device
def play_row(table: Array, row: int, bases: Array) -> int:
    status: int = call_native(table[row, 0], table[row, 1], 0, table[row, 2], 0, address(bases, 0))
    return status


@Body
def _play(start: int, stop: int, launches: Array, arrays: Reference, count: int) -> int:
    bases = stack(MOST_BASES, launches)
    for place in range(count):
        bases[place] = address(array_among(arrays, place, launches), 0)
    stop_flag = array_among(arrays, _STOP_FLAG, launches)
    for row in range(start, stop):
        status = play_row(launches, row, bases)
        if atomic_load(stop_flag, 0):
            return CANCELLED
        if status:
            return status
    return 0


def player() -> Code:
    return _play.code(((INT64, 2), Opaque, int))


def rehearsed(run: Callable[..., object], *args: Any) -> tuple[list[Launch], list[Array]]:
    """What `run` would launch, and the temporary arrays that it asks for."""
    launches: list[Launch] = []
    temporaries: list[Array] = []
    tokens = postponed.set(launches), memory.temporaries.set(temporaries)
    try:
        run(*args)
    finally:
        postponed.reset(tokens[0])
        memory.temporaries.reset(tokens[1])
    return launches, temporaries


def relocated(launch: Launch, homes: Sequence[tuple[Array, Place]]) -> Launch:
    """With places for the arguments that view these arrays, each of which owns its memory."""
    places = {id(array): place for array, place in homes}

    def moved(arg: Any) -> Any:
        if isinstance(arg, tuple):
            return tuple(map(moved, arg))
        if not isinstance(arg, np.ndarray):
            return arg
        owner: Any = arg
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if id(owner) not in places:
            return arg
        array, offset = places[id(owner)]
        offset += arg.ctypes.data - owner.ctypes.data
        return placed(FIRST_BASE + array, offset, arg.shape)

    return launch._replace(args=moved(launch.args))


class Tape:
    """Its places count an arena of temporary bytes, then the operands, then the results."""

    def __init__(self, launches: Sequence[Launch], arena_bytes: int) -> None:
        self._arena = arena_bytes and (arena_bytes,)
        self._allocate = memory.allocator(arena_bytes)
        self._launches, self._calls = launches, list(map(_as_native_call, launches))
        self._table = table_of(self._calls)
        self._player = player()
        costs = [launch.items * launch.cost for launch in launches]
        self._shares = any(cost >= kernel.WORTH_SHARING for cost in costs)
        # Scratch lies in the arena, and has room only for as many threads as there are now.
        self._most_threads = pool.thread_count() if arena_bytes else pool.MAX_THREADS
        is_brief = sum(costs) < kernel.WORTH_SHARING
        self._call = self._player.call_holding_gil if is_brief else self._player.call

    def play(self, operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        control, table = current.get(), self._table
        # The table stands in for what is not needed.
        board = pool.team_for(control, self._most_threads).manned_board if self._shares else table
        arena = self._allocate(self._arena, UINT8) if self._arena else table
        bases = (control.stop_flag, board, arena, *operands, *results)
        status = self._call((table, bases, len(bases)), 0, len(table))
        if status:
            raise self._player.failure(status)


def _as_native_call(launch: Launch) -> NativeCall:
    code, items, cost, args, _ = launch
    if items * cost < kernel.WORTH_SHARING:
        return code, args, items
    board, stop_flag = (
        placed(_BOARD, 0, (sharing.board_size(pool.MAX_THREADS),)),
        placed(_STOP_FLAG, 0, (1,)),
    )
    return pool.prepare(), sharing_job(*launch, board, stop_flag), items
