"""Launches that are recorded for one slab of a large job, and played for each in turn.

One thread takes a slab through all of them, so what passes between them stays in its cache.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ops_core.dtypes import INT64, UINT8, Array
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.kernel import kernel, scratch
from ops_core.kernels.runtime.signature import Scratch
from ops_core.kernels.simd import Reference, address, array_among, call_native, stack
from ops_core.kernels.tape import FIRST_BASE, MOST_BASES, Place, rehearsed, relocated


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
            entry, arguments, items = launches[row, 0], launches[row, 1], launches[row, 2]
            status: int = call_native(entry, arguments, 0, items, 0, address(bases, 0))
            if status:
                return status
    return 0


class Recording:
    """What `run(*arrays)` launches. The arrays only stand for a slab's, and are never touched."""

    def __init__(self, run: Callable[..., object], arrays: Sequence[Array]) -> None:
        launches, temporaries = rehearsed(run, *arrays)
        # One thread plays a slab, so it needs only the first row of each scratch.
        per_thread = {id(arg.rows) for x in launches for arg in x.args if type(arg) is Scratch}
        sizes = (x[0].nbytes if id(x) in per_thread else x.nbytes for x in temporaries)
        lines = (rounded_up(size, 64) for size in sizes)
        *offsets, self.room_bytes = itertools.accumulate(lines, initial=0)
        homes = [(array, Place(0, at)) for array, at in zip(temporaries, offsets, strict=True)]
        homes += [(array, Place(place, 0)) for place, array in enumerate(arrays, 1)]
        self.launches = [relocated(launch, homes) for launch in launches]


class Slabs:
    """Slab i plays `recordings[kinds[i]]`, from `offsets[i, k]` bytes into the k-th array."""

    def __init__(self, recordings: Sequence[Recording], kinds: Array, offsets: Array) -> None:
        self._recordings = list(recordings)
        launches = [launch for recording in recordings for launch in recording.launches]
        table = np.array([(x.code.address, id(x.args), x.items) for x in launches], INT64)
        ends = np.cumsum([0, *(len(recording.launches) for recording in recordings)])
        slabs = np.ascontiguousarray(np.c_[ends[kinds], ends[kinds + 1], offsets])
        cost = sum(launch.items * launch.cost for launch in recordings[0].launches)
        self._play = BoundKernel(_play_slabs, len(slabs), cost, table, slabs)
        self._room_bytes = max(recording.room_bytes for recording in recordings)

    def __call__(self, arrays: tuple[Array, ...]) -> None:
        # The table holds only addresses, and a tape may keep this launch for longer than `self`.
        self._play((*arrays, self._recordings), scratch(self._room_bytes, UINT8))
