"""Room for the arrays that live only within a tape or a slab."""

import bisect

from ops_core.kernels.alignment import CACHE_LINE
from ops_core.kernels.tape import Place


class Arena:
    """The lowest gap is taken, to stay in the cache."""

    def __init__(self) -> None:
        self.size = 0
        self._taken: list[tuple[int, int]] = []

    def take(self, nbytes: int) -> Place:
        length, start = (nbytes // CACHE_LINE + 1) * CACHE_LINE, 0
        for first, end in self._taken:
            if first - start >= length:
                break
            start = end
        bisect.insort(self._taken, (start, start + length))
        self.size = max(self.size, start + length)
        return Place(0, start)

    def give_back(self, place: Place) -> None:
        del self._taken[bisect.bisect(self._taken, (place.offset,))]
