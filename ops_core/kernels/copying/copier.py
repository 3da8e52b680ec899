"""`Copier`: any number of strided copies of one dtype, in as few launches as may be."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ops_core.control import MAX_RANK
from ops_core.dtypes import INT64, UINT32, Array, DType
from ops_core.kernels.copying.jobs import Job, Move, job_of
from ops_core.kernels.copying.loop import Method, copy_loop
from ops_core.kernels.copying.patterns import FIRST_LANE
from ops_core.kernels.kernel import launch
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import Opaque, signature_of
from ops_core.kernels.target import PAST_THE_CACHES

_LAUNCH_CYCLES, _LINE_CYCLES = 2000, 4


class _Launch(NamedTuple):
    code: Code
    items: int
    cost: int
    tables: tuple[Any, ...]
    in_halves: bool


class Copier:
    """The moves must not overlap in their targets. Nothing is planned until the first call."""

    def __init__(self, moves: Sequence[Move], dtype: DType) -> None:
        self._moves, self._dtype = moves, dtype

    def __call__(self, arrays: tuple[Array, ...]) -> None:
        """The arrays are whole buffers in C order."""
        for code, items, cost, tables, in_halves in self._launches:
            seen = tuple([x.ravel().view(UINT32) for x in arrays]) if in_halves else arrays
            launch(code, items, cost, (*tables, seen))

    @cached_property
    def _launches(self) -> list[_Launch]:
        moves = list(_paired(move for move in self._moves if 0 not in move.shape))
        groups = _grouped(moves, self._dtype.itemsize, None)
        if len(groups) > 1:
            methods = [jobs[0].method for jobs in groups]
            options = [_grouped(moves, self._dtype.itemsize, method) for method in methods]
            groups = min([groups, *options], key=_cycles)
        return [self._launch(jobs) for jobs in groups]

    def _launch(self, jobs: list[Job]) -> _Launch:
        bits = np.dtype(f"u{jobs[0].itemsize}")
        nbytes = sum(math.prod(move.shape) for move in self._moves) * self._dtype.itemsize
        schedule, bounds = _schedule(jobs), np.cumsum([0, *(len(job.table) for job in jobs)])
        tables = (
            schedule,
            np.c_[np.array([job.fields for job in jobs], INT64), bounds[:-1], bounds[1:]],
            _walks(jobs),
            _joined_tables(jobs),
            np.concatenate([job.lanes for job in jobs]).astype(bits),
            int(nbytes >= PAST_THE_CACHES),
        )
        code = copy_loop(jobs[0].method).code((*signature_of(tables), Opaque))
        cost = sum(map(_cost, jobs)) * max(bits.itemsize, 2) // 4
        return _Launch(
            code,
            len(schedule),
            cost // len(schedule) + 1,
            tables,
            bits.itemsize < self._dtype.itemsize,
        )


def _paired(moves: Iterable[Move]) -> Iterator[Move]:
    """Moves that differ only in their offsets, as opposite margins and corners do, become one."""
    alike: dict[Move, list[Move]] = {}
    for move in moves:
        alike.setdefault(move._replace(source_offset=0, target_offset=0), []).append(move)
    for model, group in alike.items():
        if len(group) in (2, 4, 8) and len(model.shape) < MAX_RANK:
            yield from _paired(map(_pair, group[::2], group[1::2]))
        else:
            yield from group


def _pair(first: Move, second: Move) -> Move:
    return first._replace(
        shape=(2, *first.shape),
        source_strides=(second.source_offset - first.source_offset, *first.source_strides),
        target_strides=(second.target_offset - first.target_offset, *first.target_strides),
    )


def _grouped(moves: list[Move], itemsize: int, favourite: Method | None) -> list[list[Job]]:
    """The jobs of each launch."""
    groups: dict[object, list[Job]] = {}
    for move in moves:
        job = job_of(move, itemsize, favourite)
        groups.setdefault((job.method, job.itemsize), []).append(job)
    return list(groups.values())


def _cycles(groups: list[list[Job]]) -> float:
    """Each launch fetches anew the cache lines that it writes to."""
    lines = (max(min(job.span * job.itemsize // 64, job.size) for job in jobs) for jobs in groups)
    launches = sum(_LAUNCH_CYCLES + _LINE_CYCLES * count for count in lines)
    return launches + sum(job.cost for jobs in groups for job in jobs)


def _cost(job: Job) -> int:
    width, source_step, target_step, *_ = job.fields
    is_plain = job.method == "rows" and width >= 16 and target_step == 1 and abs(source_step) <= 1
    # A thin copy into a wide target is shared as that was, so that its cache lines stay put.
    return max(job.size * (1 if is_plain else 4), min(job.span, 128 * job.size))


def _joined_tables(jobs: list[Job]) -> Array:
    tables, lanes = [job.table.copy() for job in jobs], 0
    for job, table in zip(jobs, tables, strict=True):
        if len(job.lanes):
            table[FIRST_LANE], lanes = lanes, lanes + len(job.lanes)
    return np.concatenate(tables)


def _walks(jobs: list[Job]) -> Array:
    """Each job's `walk_of`, padded to one rank. `seek` ignores the first axis."""
    rank, idle = max(len(job.walk) for job in jobs), [1, 0, 0, 0, 0]
    return np.array(
        [
            [idle, *job.walk, *[idle] * (rank - len(job.walk)), [0, *job.offsets, 0, 0]]
            for job in jobs
        ],
        INT64,
    )


def _schedule(jobs: list[Job]) -> Array:
    """Items in the order of the target, so that jobs that share its cache lines run together."""
    tiles = np.array([math.prod(axis[0] for axis in job.walk) for job in jobs])
    parts = np.clip([job.parts for job in jobs], 1, tiles)
    each = -(-tiles // parts)
    parts = -(-tiles // each)
    owner = np.repeat(np.arange(len(jobs)), parts)
    first = (np.arange(len(owner)) - (np.cumsum(parts) - parts)[owner]) * each[owner]
    items = np.stack([owner, first, np.minimum(first + each[owner], tiles[owner])], 1)
    starts, spans = np.array([(job.offsets[1], job.span) for job in jobs]).T
    order = np.argsort(starts[owner] + first * (spans / tiles)[owner], kind="stable")
    scheduled: Array = items[order]
    return scheduled
