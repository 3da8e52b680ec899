"""`Formula`: a traced rule as plain data, which can be hashed, pickled and composed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from ops_core.dtypes import DType
from ops_core.kernels.lanes.expr import Expr, ancestors, pinned


class Instruction(NamedTuple):
    op: str
    dtype: DType
    args: tuple[int, ...]  # places among the parameters, then the earlier instructions
    detail: Any


@dataclass(frozen=True)
class Formula:
    parameters: tuple[DType, ...]
    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]

    @classmethod
    def of(cls, parameters: Sequence[Expr], results: Sequence[Expr]) -> Self:
        """Work that stands twice is kept once, and work that no result needs is dropped."""
        places = {parameter.serial: place for place, parameter in enumerate(parameters)}
        instructions: dict[Instruction, int] = {}
        for node in ancestors(results):
            if node.op == "defined":
                places[node.serial] = places[node.args[0].serial]
            elif node.op != "parameter":
                args = tuple(places[arg.serial] for arg in node.args)
                instruction = Instruction(node.op, node.dtype, args, node.detail)
                next_place = len(parameters) + len(instructions)
                places[node.serial] = instructions.setdefault(instruction, next_place)
        return cls(
            tuple(parameter.dtype for parameter in parameters),
            tuple(instructions),
            tuple(places[result.serial] for result in results),
        )

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        """The results on other values, which may come grouped in tuples. Works in kernels too."""
        return self._in_step([flattened(args)])

    def doubled(self) -> Self:
        """On two sets of parameters at once, so that neither waits for its own last result."""
        sets = [[parameter(dtype) for dtype in self.parameters] for _ in range(2)]
        return self.of(flattened(sets), self._in_step(sets))

    def _in_step(self, sets: list[list[Any]]) -> tuple[Any, ...]:
        for op, dtype, places, detail in self.instructions:
            for values in sets:
                value = Expr(op, dtype, tuple(values[place] for place in places), detail)
                # Short of registers, LLVM would finish one set before it began the other.
                is_pinned = op == "fma" and len(sets) > 1
                values.append(pinned(value) if is_pinned else value)
        return tuple(values[place] for values in sets for place in self.results)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the cached hash, which holds only in this process.
        return Formula, (self.parameters, self.instructions, self.results)

    @cached_property
    def _hash(self) -> int:
        return hash((self.parameters, self.instructions, self.results))

    @cached_property
    def result_dtypes(self) -> tuple[DType, ...]:
        dtypes = [*self.parameters, *(instruction.dtype for instruction in self.instructions)]
        return tuple(dtypes[place] for place in self.results)

    @cached_property
    def cost(self) -> int:
        """Time for one element, in units of copying one."""
        slow = {"libm": 200, "rem": 16, "div": 4, "sqrt": 4, "constant": 0}
        return 1 + sum(slow.get(instruction.op, 1) for instruction in self.instructions) // 8


def parameter(dtype: DType, weak: bool = False) -> Expr:
    return Expr("parameter", dtype, weak=weak)


def flattened(nested: Any) -> list[Any]:
    if isinstance(nested, tuple | list):
        return [leaf for item in nested for leaf in flattened(item)]
    return [nested]
