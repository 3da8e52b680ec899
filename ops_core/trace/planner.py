"""From nodes in running order to a plan: its steps, and whose memory each result takes."""

from collections.abc import Sequence

from ops_core.kernels.kernel import Variant
from ops_core.trace.lowering import Lowered, lower
from ops_core.trace.nodes import Buffer, Node, View
from ops_core.trace.plan import Plan
from ops_core.trace.steps import Allocation, Outlet, Step


def planned(inputs: Sequence[Buffer], outputs: Sequence[View | None], nodes: list[Node]) -> Plan:
    """Each output is the whole of a result of its own."""
    return _Planner(inputs, outputs, nodes).plan()


class _Planner:
    def __init__(
        self, inputs: Sequence[Buffer], outputs: Sequence[View | None], nodes: list[Node]
    ) -> None:
        self.input_count, self.outputs, self.nodes = len(inputs), outputs, nodes
        self.slots = {buffer: slot for slot, buffer in enumerate(inputs)}
        self.known: list[object] = [None] * len(inputs)
        self.last_reader: dict[Buffer, Node | None] = {}
        for node in nodes:
            self.last_reader |= dict.fromkeys(node.results, node)
            self.last_reader |= {view.buffer: node for view in node.operands}
        self.last_reader |= {view.buffer: None for view in outputs if view}
        self.computed: set[Buffer] = set()
        self.overwritable: dict[Buffer, frozenset[int]] = {}
        self.kernels: list[Variant] = []
        self.work = self.live_bytes = self.peak_bytes = 0

    def plan(self) -> Plan:
        steps = [self._step(node) for node in self.nodes]
        outlets = [view and self._outlet(view) for view in self.outputs]
        output_bytes = sum(view.buffer.spec.nbytes for view in self.outputs if view)
        return Plan(
            self.known, steps, outlets, self.work, output_bytes, self.peak_bytes, self.kernels
        )

    def _step(self, node: Node) -> Step:
        lowered = lower(node)
        operands = tuple(self._slot(view.buffer) for view in node.operands)
        claimed: set[Buffer] = set()
        allocations = tuple(
            self._allocation(node, lowered, place, claimed) for place in range(len(node.results))
        )
        self.work += lowered.work
        self.kernels += lowered.kernels
        self.peak_bytes = max(self.peak_bytes, self.live_bytes + lowered.scratch_bytes)
        touched = dict.fromkeys([*(view.buffer for view in node.operands), *node.results])
        spent = [b for b in touched if b in self.computed and self.last_reader[b] is node]
        self.live_bytes -= sum(buffer.spec.nbytes for buffer in spent if buffer not in claimed)
        released = tuple(self.slots[buffer] for buffer in spent)
        return Step(lowered.run, operands, allocations, released, lowered.launches_only)

    def _allocation(
        self, node: Node, lowered: Lowered, place: int, claimed: set[Buffer]
    ) -> Allocation:
        result = node.results[place]
        places = lowered.overwrites[place] if place < len(lowered.overwrites) else ()
        spent = [
            view.buffer
            for view in map(node.operands.__getitem__, places)
            if self._can_overwrite(node, view, result, places)
        ]
        self.overwritable[result] = frozenset(self.slots[buffer] for buffer in spent)
        free = [buffer for buffer in spent if buffer not in claimed]
        own = next((buffer for buffer in free if buffer in self.computed), None)
        donors = [buffer for buffer in free if self.slots[buffer] < self.input_count]
        # With one result, any donor will do; with several, no two may choose the same.
        taken = [own] if own else donors if len(node.results) == 1 else donors[:1]
        claimed.update(taken)
        if own is None:
            self.live_bytes += result.spec.nbytes
        self.computed.add(result)
        self.slots[result] = len(self.known)
        self.known.append(None)
        return Allocation(
            self.slots[result],
            result.spec.shape,
            result.spec.dtype,
            self.slots[own] if own else None,
            () if own else tuple(self.slots[buffer] for buffer in taken),
        )

    def _can_overwrite(self, node: Node, view: View, result: Buffer, places: Sequence[int]) -> bool:
        buffer = view.buffer
        return (
            self.last_reader[buffer] is node
            and (view.dtype, buffer.spec.size) == (result.spec.dtype, result.spec.size)
            and all(
                place in places and other.is_whole
                for place, other in enumerate(node.operands)
                if other.buffer is buffer
            )
        )

    def _slot(self, buffer: Buffer) -> int:
        if buffer not in self.slots:
            self.slots[buffer] = len(self.known)
            self.known.append(buffer.value)
        return self.slots[buffer]

    def _outlet(self, view: View) -> Outlet:
        buffer = view.buffer
        return Outlet(self.slots[buffer], view.shape, view.dtype, self.overwritable[buffer])
