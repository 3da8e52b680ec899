"""`Copier`: any number of strided copies of one dtype, in as few launches as may be."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ops_core.control import MAX_RANK
from ops_core.dtypes import INT64, UINT32, Array, DType
from ops_core.kernels.copying.jobs import Job, Move, in_pairs, job_of
from ops_core.kernels.copying.loop import Method, copy_loop
from ops_core.kernels.copying.patterns import FIRST_LANE
from ops_core.kernels.copying.weaving import weave_of, weave_rows
from ops_core.kernels.kernel import Kernel, launch
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import Opaque, signature_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES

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
        moves, itemsize = [m for m in self._moves if 0 not in m.shape], self._dtype.itemsize
        is_large = sum(math.prod(move.shape) for move in moves) * itemsize >= PAST_THE_CACHES
        # Words need not be aligned, so they cannot be streamed.
        while itemsize < 4 and not is_large and (words := in_pairs(moves, itemsize)):
            moves, itemsize = words, 2 * itemsize
        if weave := weave_of(moves, itemsize):
            size = weave.periods * weave.vectors * LANES
            items, word = -(-weave.size // size), weave.lanes.itemsize
            return [self._launch(weave_rows, items, 2 * size, (weave,), word)]
        moves = list(_paired(moves))
        groups = _grouped(moves, itemsize, None)
        if len(groups) > 1:
            options = [_grouped(moves, itemsize, jobs[0].method) for jobs in groups]
            groups = min([groups, *options], key=_cycles)
        return [self._of_jobs(jobs, is_large) for jobs in groups]

    def _of_jobs(self, jobs: list[Job], is_large: bool) -> _Launch:
        word = jobs[0].itemsize
        schedule, bounds = _schedule(jobs), np.cumsum([0, *(len(job.table) for job in jobs)])
        tables = (
            schedule,
            np.c_[np.array([job.fields for job in jobs], INT64), bounds[:-1], bounds[1:]],
            _walks(jobs),
            _joined_tables(jobs),
            np.concatenate([job.lanes for job in jobs]).astype(f"u{word}"),
            int(is_large),
        )
        cost = sum(map(_cost, jobs)) * max(word, 2) // 4 // len(schedule) + 1
        return self._launch(copy_loop(jobs[0].method), len(schedule), cost, tables, word)

    def _launch(
        self, kernel: Kernel, items: int, cost: int, tables: tuple[Any, ...], word: int
    ) -> _Launch:
        code = kernel.code((*signature_of(tables), Opaque))
        return _Launch(code, items, cost, tables, word < self._dtype.itemsize)


def _paired(moves: Iterable[Move]) -> Iterator[Move]:
    """Moves that differ only in their offsets, as opposite margins and corners do, become one."""
    alike: dict[Move, list[Move]] = {}
    for move in moves:
        alike.setdefault(move._replace(source_offset=0, target_offset=0), []).append(move)
    for model, group in alike.items():
        if len(group) in (2, 4, 8) and len(model.shape) < MAX_RANK:
            yield from _paired(map(_pair, group[::2], group[1::2], strict=True))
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
