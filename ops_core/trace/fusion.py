"""Merging elementwise steps with each other, and with the reduction that ends them.

A fused loop does the very arithmetic of its parts, roundings included, so it gives their values.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from ops_core.dtypes import FLOAT64, INT64, UINT64, DType, is_float
from ops_core.kernels.lanes.expr import Expr, cast
from ops_core.kernels.lanes.formula import Formula, parameter
from ops_core.trace.nodes import Buffer, Loop, Node, View
from ops_core.trace.shapes import composed

# A loop beyond these runs out of registers, and takes long to compile.
_MOST_INSTRUCTIONS = 400
_MOST_ARGUMENTS = 40
_MOST_RESULTS = 6
# Computing a value again in each of its readers beats a trip through memory, within these.
_MOST_REPEATS = 3
_MOST_REPEATED_INSTRUCTIONS = 24

# Steps fuse only if this gives the same for both.
Scope = Callable[[Node], object]


class _Group:
    """Steps that will run as one, where `root`, the last of them, stood."""

    def __init__(self, root: Node, position: int) -> None:
        self.root, self.position = root, position
        self.members: list[
            tuple[Loop, View, list[View]]
        ] = []  # latest first, as the root sees them
        self.kept: list[View] = []  # members' results that are needed outside too
        self.arguments = len(root.operands)
        self.instructions = self.repeated_instructions = 0

    def has_room_for(self, node: Loop) -> bool:
        return (
            self.instructions + len(node.formula.instructions) <= _MOST_INSTRUCTIONS
            and self.arguments + len(node.formula.parameters) <= _MOST_ARGUMENTS
        )

    def add(self, node: Loop, view: View, operands: list[View]) -> None:
        self.members.append((node, view, operands))
        self.instructions += len(node.formula.instructions)
        self.arguments += len(node.formula.parameters) - 1


def fused(
    nodes: Sequence[Node], outputs: Collection[Buffer], scope: Scope | None = None
) -> list[Node]:
    # Who reads each buffer, through which view. A dict, to keep the order and drop repeats.
    readers: dict[Buffer, dict[tuple[_Group, View], None]] = defaultdict(dict)
    groups = []

    def reads(group: _Group, operands: Sequence[View]) -> None:
        for operand in operands:
            readers[operand.buffer][group, operand.normal()] = None

    for position in reversed(range(len(nodes))):
        node = nodes[position]
        homes = []
        if isinstance(node, Loop) and _is_plain(node):
            result = node.results[0]
            homes = _homes(node, list(readers[result]), result in outputs, scope)
            for group, view, operands in homes:
                group.add(node, view, operands)
                reads(group, operands)
        if not homes:
            groups.append(_Group(node, position))
            reads(groups[-1], node.operands)
    return [_merged(group) if group.members else group.root for group in reversed(groups)]


def _is_plain(node: Loop) -> bool:
    is_single = type(node) is Loop and len(node.results) == 1
    return is_single and not node.is_copy and 0 not in node.shape


def _homes(
    node: Loop, readers: list[tuple[_Group, View]], is_output: bool, scope: Scope | None
) -> list[tuple[_Group, View, list[View]]]:
    """The groups that will compute `node` for themselves; none if it must run alone."""
    homes = []
    for group, view in readers:
        if scope is None or scope(group.root) == scope(node):
            operands = _seen_from(group, node, view)
            if operands is not None:
                homes.append((group, view, operands))
    if not homes:
        return []
    if len(homes) == len(readers) and not is_output:
        if len(homes) == 1:
            return homes
        if _is_worth_repeating(node, [group for group, _, _ in homes]):
            for group, _, _ in homes:
                group.repeated_instructions += len(node.formula.instructions)
            return homes
    # The earliest reader can compute it for the later ones too.
    first = min((group for group, _ in readers), key=lambda group: group.position)
    own = [home for home in homes if home[0] is first]
    can_keep = type(first.root) is Loop and len(first.kept) + 1 < _MOST_RESULTS
    if (
        can_keep
        and len(own) == sum(group is first for group, _ in readers) == 1
        and own[0][1].is_whole
    ):
        first.kept.append(own[0][1])
        return own
    return []


def _seen_from(group: _Group, node: Loop, view: View) -> list[View] | None:
    """The node's operands over the group's shape, if its result can be computed there."""
    root = group.root
    if not (isinstance(root, Loop) and group.has_room_for(node)) or 0 in view.shape:
        return None
    # A broadcast would compute each value many times, and a transposing copy has its own kernel.
    if view.is_broadcast or (root.is_copy and view.is_transposed):
        return None
    operands = []
    for operand in node.operands:
        placed = composed(view.shape, view.strides, view.offset, node.shape, operand.strides)
        if placed is None:
            return None
        strides, offset = placed
        operands.append(View(operand.buffer, view.shape, strides, operand.offset + offset))
    return operands


def _is_worth_repeating(node: Loop, groups: list[_Group]) -> bool:
    size, length = math.prod(node.shape), len(node.formula.instructions)
    large = {view.buffer for view in node.operands if view.buffer.spec.size >= size}
    return (
        len(groups) <= _MOST_REPEATS
        and len(large) <= 2
        and all(g.repeated_instructions + length <= _MOST_REPEATED_INSTRUCTIONS for g in groups)
    )


class _Merger:
    """Replays formulas one after another, feeding each from the earlier ones."""

    def __init__(self) -> None:
        self.values: dict[View, Expr] = {}
        self.operands: dict[View, Expr] = {}
        self.uniforms: list[tuple[float, Expr]] = []

    def replay(self, node: Loop, operands: Sequence[View]) -> tuple[Expr, ...]:
        kinds = node.formula.parameters[len(operands) :]
        uniforms = [self._uniform(value, kinds[k]) for k, value in enumerate(node.uniforms)]
        return node.formula([self._value(view.normal()) for view in operands], uniforms)

    def _value(self, view: View) -> Expr:
        if view not in self.values:
            known = view.buffer.value
            if self.operands and known is not None and known.size == 1 and view.dtype != UINT64:
                wide = FLOAT64 if is_float(view.dtype) else INT64
                self.values[view] = cast(self._uniform(known.astype(wide).item(), wide), view.dtype)
            else:
                self.values[view] = self.operands[view] = parameter(view.dtype)
        return self.values[view]

    def _uniform(self, value: float, dtype: DType) -> Expr:
        self.uniforms.append((value, parameter(dtype)))
        return self.uniforms[-1][1]


def _merged(group: _Group) -> Loop:
    root, merger = group.root, _Merger()
    assert isinstance(root, Loop)
    for node, view, operands in reversed(group.members):
        (merger.values[view],) = merger.replay(node, operands)
    results = [*merger.replay(root, root.operands), *(merger.values[view] for view in group.kept)]
    merged = copy.copy(root)
    parameters = [*merger.operands.values(), *(given for _, given in merger.uniforms)]
    merged.formula = Formula.of(parameters, results)
    merged.operands = tuple(merger.operands)
    merged.uniforms = tuple(value for value, _ in merger.uniforms)
    merged.results = (*root.results, *(view.buffer for view in group.kept))
    return merged
