"""Which node reads which, and an order to visit them in."""

import contextlib
import graphlib
import heapq
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ops_core.errors import InvalidCallError, brief

# "node" or "node:1" in a graph; "argument" or "node:output_name:0" in a function.
_REFERENCE = re.compile(r"([^:]*)(?::([a-zA-Z]\w*))?(?::([0-9]{1,9}))?")
# Where an op's outputs have several names, those after the first.
_OUTPUT_PLACES = {
    "indices": 1,
    "r1": 1,
    "batch_mean": 1,
    "batch_variance": 2,
    "reserve_space_1": 3,
    "reserve_space_2": 4,
    "reserve_space_3": 5,
}


class Source(NamedTuple):
    node: str
    place: int

    @classmethod
    def parse(cls, reference: str) -> Source:
        match = _REFERENCE.fullmatch(reference)
        if match is None:
            raise InvalidCallError(f"The input {brief(reference)} is not of the form node:index.")
        return cls(match[1], _OUTPUT_PLACES.get(match[2], 0) + int(match[3] or 0))

    def __str__(self) -> str:
        return f"{self.node}:{self.place}" if self.place else self.node


def sources_of(node: NodeDef) -> list[Source]:
    """Control inputs only order effects, and no op that is imported has any."""
    return [Source.parse(reference) for reference in node.input if not reference.startswith("^")]


def in_order(nodes: Sequence[NodeDef], arguments: Collection[str]) -> Iterator[NodeDef]:
    """Each node after those it reads, and otherwise as listed. Those behind a cycle come last."""
    places: dict[str, int] = {}
    for place, node in enumerate(nodes):
        if node.name in arguments or places.setdefault(node.name, place) != place:
            raise InvalidCallError(f"The model gives the name {brief(node.name)} to two nodes.")
    sorter: graphlib.TopologicalSorter[int] = graphlib.TopologicalSorter()
    for place, node in enumerate(nodes):
        read = [source.node for source in sources_of(node) if source.node not in arguments]
        for name in read:
            if name not in places:
                raise InvalidCallError(
                    f"The node {brief(node.name)} reads {brief(name)}, which no node gives."
                )
        sorter.add(place, *(places[name] for name in read))
    with contextlib.suppress(graphlib.CycleError):
        sorter.prepare()
    ready = sorted(sorter.get_ready())
    while ready:
        place = heapq.heappop(ready)
        del places[nodes[place].name]
        yield nodes[place]
        sorter.done(place)
        for freed in sorter.get_ready():
            heapq.heappush(ready, freed)
    yield from (nodes[place] for place in places.values())
