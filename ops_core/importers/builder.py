"""Writing a graph as expressions, and gathering what a model has that cannot be written."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ops_core import catalogue, control
from ops_core.declare.binding import bare_dtypes
from ops_core.declare.outputs import listed_outputs
from ops_core.dtypes import NAMES, Array, DType, native_dtype
from ops_core.errors import InvalidCallError, LimitError, brief
from ops_core.graph import Graph
from ops_core.graph.document import MAX_NODES

_MOST_LISTED = 200


class UnreadableModelError(InvalidCallError):
    """The bytes are not a model of that kind."""


class UnsupportedError(Exception):
    """Ends the translation of one node. The message completes "... is not supported"."""


def _binary(op: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        return self.builder(op, other, self) if reflected else self.builder(op, self, other)

    return method


class Value:
    """A name in the graph. `array` holds the values of a constant."""

    def __init__(self, builder: Builder, dtype: DType, array: Array | None = None) -> None:
        self.builder, self.dtype, self.array = builder, dtype, array
        self.name: str | None = None  # the model's own, if it has one

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", reflected=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)
    __floordiv__ = _binary("floordiv")
    __lt__, __gt__ = _binary("less"), _binary("greater")

    def astype(self, dtype: DType) -> Value:
        return self if dtype == self.dtype else self.builder("cast", self, dtype=NAMES[dtype])


class Builder:
    """`builder("add", x, 1)` appends a node and gives its first output."""

    def __init__(self) -> None:
        self.label = ""  # names the nodes that follow, in messages
        self._inputs: dict[str, dict[str, Any]] = {}
        self._constants: list[Value] = []
        self._nodes: list[dict[str, Any]] = []
        self._names: set[str] = set()
        self._unsupported: dict[str, list[str]] = defaultdict(list)

    def __call__(self, op: str, /, *inputs: Any, **args: Any) -> Value:
        return self.many(op, *inputs, outputs=1, **args)[0]

    def many(self, op: str, /, *inputs: Any, outputs: int, **args: Any) -> list[Value]:
        """Inputs are values, arrays, bare numbers and lists, or None."""
        control.current.get().check()
        if len(self._nodes) >= MAX_NODES:
            raise LimitError(f"The model expands to more than {MAX_NODES} nodes, the most allowed.")
        declared = catalogue.find(op)
        operands = [self.constant(x) if isinstance(x, np.ndarray) else x for x in inputs]
        parsed = declared.args_model.parse(op, args, {})
        present, layout = declared.arrange(operands, parsed)
        given = [x.dtype if isinstance(x, Value) else None for x in present]
        known = declared.known(bare_dtypes(declared, layout, given), layout, parsed)
        listed = listed_outputs(declared.outputs, known, outputs)[:outputs]
        results = [Value(self, dtype) for _, dtype in listed]
        node = {"op": op, "inputs": operands, "outputs": results, "args": args}
        self._nodes.append(node | {"name": self.label[:200] or None})
        return results

    def constant(self, array: Any) -> Value:
        array = np.asarray(array)
        self._constants.append(Value(self, native_dtype(array), array))
        return self._constants[-1]

    def input(self, name: str, dtype: DType, shape: Sequence[int | None] | None) -> Value:
        self._inputs[name] = {"dtype": NAMES[dtype], "shape": shape}
        return self.named(Value(self, dtype), name)

    def named(self, value: Value, name: str) -> Value:
        """The value under the model's name for it, by which callers can ask for it."""
        if name in self._names:
            raise InvalidCallError(f"The model gives the name {brief(name)} to two values.")
        if value.name is not None:
            array, value = value.array, self("identity", value)
            value.array = array
        self._names.add(name)
        value.name = name
        return value

    def unsupported(self, what: str, where: str) -> None:
        self._unsupported[what].append(where)

    def graph(self, outputs: Collection[str]) -> Graph:
        """Refuses the model, listing every cause at once, if any of it was unsupported."""
        if self._unsupported:
            causes = list(self._unsupported.items())[:_MOST_LISTED]
            errors = [
                (
                    ("nodes", places[0][:200]),
                    f"{what} is not supported ({len(places)} in the model).",
                )
                for what, places in causes
            ]
            listed = "; ".join(what for what, _ in causes)
            raise InvalidCallError(f"The model has what is not supported: {listed}.", errors=errors)
        spare_names = (name for n in itertools.count() if (name := f"_{n}") not in self._names)

        def name_of(value: Any) -> Any:
            if isinstance(value, Value) and value.name is None:
                value.name = next(spare_names)
            return value.name if isinstance(value, Value) else value

        nodes = [
            node | {field: [name_of(x) for x in node[field]] for field in ("inputs", "outputs")}
            for node in self._nodes
        ]
        used = {x for node in nodes for x in node["inputs"] if isinstance(x, str)} | set(outputs)
        constants = {value.name: value.array for value in self._constants if value.name in used}
        return Graph(
            {
                "inputs": self._inputs,
                "constants": constants,
                "nodes": nodes,
                "outputs": list(outputs),
            }
        )
