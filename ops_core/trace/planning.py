"""From traced outputs to a plan: which nodes run, merged and in what form."""

from collections.abc import Sequence

from ops_core.trace import elementwise
from ops_core.trace.copies import with_copies_joined
from ops_core.trace.epilogues import absorbed
from ops_core.trace.fusion import Scope, fused
from ops_core.trace.nodes import Buffer, Node, View, needed_nodes
from ops_core.trace.plan import Plan
from ops_core.trace.planner import planned
from ops_core.trace.short_rows import with_short_rows_joined
from ops_core.trace.slabs import in_slabs


def make_plan(
    inputs: Sequence[Buffer],
    outputs: Sequence[View | None],
    checks: Sequence[Node],
    scope: Scope | None = None,
) -> Plan:
    owned = _with_own_buffers(outputs)
    buffers = dict.fromkeys(view.buffer for view in owned if view)
    nodes = needed_nodes(buffers, checks)
    if len(nodes) > 1:
        nodes = fused(absorbed(nodes, buffers), buffers, scope)
    nodes = list(in_slabs(list(with_short_rows_joined(nodes)), buffers))
    return planned(inputs, owned, list(with_copies_joined(nodes)))


def _with_own_buffers(outputs: Sequence[View | None]) -> list[View | None]:
    """No output may share memory with an input, a constant or another output."""
    taken: set[Buffer] = set()
    owned = []
    for view in outputs:
        if view:
            buffer = view.buffer
            if not (buffer.node and buffer.value is None and view.is_whole) or buffer in taken:
                view = elementwise.copied(view)
            taken.add(view.buffer)
        owned.append(view)
    return owned
