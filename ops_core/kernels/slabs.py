"""Launches that are recorded for one slab of a large job, and played for each in turn.

One thread takes a slab through all of them, so what passes between them stays in its cache.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ops_core.dtypes import UINT8, Array
from ops_core.kernels.arena import Arena
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import kernel, scratch
from ops_core.kernels.runtime.signature import Scratch
from ops_core.kernels.simd import Reference, address, array_among, stack
from ops_core.kernels.tape import (
    FIRST_BASE,
    MOST_BASES,
    Place,
    play_row,
    rehearsed,
    relocated,
    table_of,
)


@kernel
def _play_slabs(
    start: int, stop: int, launches: Array, slabs: Array, arrays: Reference, room: Array
) -> int:
    """A row of `slabs` has the bounds of its launches, and then its bytes into each array."""
    bases = stack(MOST_BASES, slabs)
    bases[FIRST_BASE] = address(room, 0)
    for slab in range(start, stop):
        for k in range(slabs.shape[1] - 2):
            bases[FIRST_BASE + 1 + k] = address(array_among(arrays, k, room), slabs[slab, 2 + k])
        for row in range(slabs[slab, 0], slabs[slab, 1]):
            status = play_row(launches, row, bases)
            if status:
                return status
    return 0


class Recording:
    """What `run(*arrays)` launches. The arrays only stand for a slab's, and are never touched."""

    def __init__(self, run: Callable[..., object], arrays: Sequence[Array]) -> None:
        launches, temporaries = rehearsed(run, *arrays)
        # One thread plays a slab, so it needs only the first row of each scratch.
        per_thread = {id(arg.rows) for x in launches for arg in x.args if type(arg) is Scratch}
        arena = Arena()
        homes = [
            (x, arena.take(x[0].nbytes if id(x) in per_thread else x.nbytes)) for x in temporaries
        ]
        self.room_bytes = arena.size
        homes += [(array, Place(place, 0)) for place, array in enumerate(arrays, 1)]
        self.launches = [relocated(launch, homes) for launch in launches]


class Slabs:
    """Slab i plays `recordings[kinds[i]]`, from `offsets[i, k]` bytes into the k-th array."""

    def __init__(self, recordings: Sequence[Recording], kinds: Array, offsets: Array) -> None:
        self._recordings = list(recordings)
        launches = [launch for recording in recordings for launch in recording.launches]
        table = table_of((x.code, x.args, x.items) for x in launches)
        ends = np.cumsum([0, *(len(recording.launches) for recording in recordings)])
        slabs = np.ascontiguousarray(np.c_[ends[kinds], ends[kinds + 1], offsets])
        cost = sum(launch.items * launch.cost for launch in recordings[0].launches)
        self._play = BoundKernel(_play_slabs, len(slabs), cost, table, slabs)
        self._room_bytes = max(recording.room_bytes for recording in recordings)

    def __call__(self, arrays: tuple[Array, ...]) -> None:
        # The table holds only addresses, and a tape may keep this launch for longer than `self`.
        self._play((*arrays, self._recordings), scratch(self._room_bytes, UINT8))
