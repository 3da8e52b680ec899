"""Graphs written as expressions: `loss = (x @ w).relu6().sum()`."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from ndops import values
from ops_core.dtypes import Array
from ops_core.errors import InvalidCallError, brief
from ops_core.foreign import as_array


@dataclass(frozen=True, eq=False, repr=False)
class _Step:
    """An entry of the document's `inputs`, `constants` or `nodes`."""

    section: str
    entry: Any
    operands: tuple[Any, ...] = ()
    output_count: int = 1
    name: str | None = None


def _binary(name: str, reflected: bool = False) -> Callable[[Expression, Any], Expression]:
    return lambda x, y: op(name, y, x) if reflected else op(name, x, y)


def _reduction(name: str) -> Callable[..., Expression]:
    def reduce(
        x: Expression, axis: Any = None, keepdims: bool | None = None, **args: Any
    ) -> Expression:
        """Takes NumPy's `axis` and `keepdims`, or the op's `dimensions` and `keep_dims`."""
        spelt = {"dimensions": axis, "keep_dims": keepdims}
        given = {ours: value for ours, value in spelt.items() if value is not None}
        if values.plain(axis) == []:  # To NumPy that is no axes, as an empty input is to the op.
            return op(name, x, given.pop("dimensions"), **given, **args)
        return op(name, x, **given, **args)

    return reduce


class Expression:
    """A value in a graph. Every op is a method: `x.relu6(cutoff=1)` is `op("relu6", x, ...)`."""

    __array_ufunc__ = None  # So that `array @ x` comes here.

    def __init__(self, step: _Step, place: int = 0) -> None:
        self._step, self._place = step, place

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(op, name, self)

    def __bool__(self) -> NoReturn:
        raise TypeError("An expression has no value until it is evaluated.")

    def __repr__(self) -> str:
        step = self._step
        kind = step.entry.get("op", "grad") if step.section == "nodes" else "constant"
        return f"<Expression {step.name or kind}>"

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("realdiv"), _binary("realdiv", True)
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _binary("floordiv", True)
    __mod__, __rmod__ = _binary("floormod"), _binary("floormod", True)
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", True)
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equals"), _binary("not_equals")  # type: ignore[assignment]
    __hash__ = object.__hash__
    sum, mean = _reduction("reduce_sum"), _reduction("reduce_mean")
    max, min = _reduction("reduce_max"), _reduction("reduce_min")

    def __neg__(self) -> Expression:
        return op("neg", self)

    def __abs__(self) -> Expression:
        return op("abs", self)

    @property
    def T(self) -> Expression:
        return op("transpose", self)


Wanted = Expression | Sequence[Expression] | Mapping[str, Expression]


def placeholder(
    name: str, dtype: Any = "float32", shape: Sequence[int | str | None] | None = None
) -> Expression:
    """An input of the graph. An extent of None is free."""
    return Expression(_Step("inputs", values.plain({"dtype": dtype, "shape": shape}), name=name))


def constant(value: Any, name: str | None = None) -> Expression:
    """A copy of an array, kept in the graph. It needs a name only to be asked for by name."""
    entry = as_array(value).copy() if values.is_tensor(value) else values.plain(value)
    return Expression(_Step("constants", entry, name=name))


def op(name: str, /, *inputs: Any, **args: Any) -> Expression:
    """An op's first output. Inputs are expressions, arrays, numbers or lists."""
    return op_outputs(1, name, *inputs, **args)[0]


def op_outputs(count: int, name: str, /, *inputs: Any, **args: Any) -> list[Expression]:
    """An op's first `count` outputs."""
    entry = {"op": name, "args": values.plain(args)}
    step = _Step("nodes", entry, tuple(map(_operand, inputs)), count)
    return [Expression(step, place) for place in range(count)]


def grad(of: Expression, wrt: Wanted, output_grad: Any = None) -> Any:
    """The gradient of the sum of `of` times `output_grad`, as expressions arranged like `wrt`."""
    sources = listed(wrt)
    step = _Step("nodes", {}, (of, _operand(output_grad), *sources), len(sources))
    return arranged_like(wrt, [Expression(step, place) for place in range(len(sources))])


def _operand(value: Any) -> Any:
    if isinstance(value, Expression):
        return value
    if isinstance(value, str):
        raise InvalidCallError(f"The input {brief(value)} is text; give arguments by name.")
    if values.is_list_of_tensors(value):
        raise InvalidCallError(values.LIST_OF_TENSORS)
    is_typed = values.is_tensor(value) or isinstance(value, Mapping)
    return constant(value) if is_typed else values.plain(value)


def listed(wanted: Wanted) -> list[Expression]:
    items = wanted.values() if isinstance(wanted, Mapping) else wanted
    expressions = list(items) if isinstance(items, Iterable) else [items]
    if not all(isinstance(item, Expression) for item in expressions):
        raise InvalidCallError("Give an expression, or a list or a map of expressions.")
    return expressions


def arranged_like(wanted: Wanted, results: list[Any]) -> Any:
    if isinstance(wanted, Mapping):
        return dict(zip(wanted, results, strict=True))
    return results[0] if isinstance(wanted, Expression) else results


def graph(outputs: Wanted) -> dict[str, Any]:
    """The document of the graph that gives `outputs`. A map names them."""
    expressions = listed(outputs)
    steps = _steps_behind(expressions)
    labels = list(outputs) if isinstance(outputs, Mapping) else []
    names = _names(steps, set(labels))

    def name_of(operand: Any) -> Any:
        return names[operand._step][operand._place] if isinstance(operand, Expression) else operand

    document: dict[str, Any] = {"inputs": {}, "constants": {}, "nodes": []}
    for step in steps:
        operands = [name_of(operand) for operand in step.operands]
        if step.section != "nodes":
            document[step.section][names[step][0]] = step.entry
        elif step.entry:
            document["nodes"].append(step.entry | {"inputs": operands, "outputs": names[step]})
        else:
            gradient = {"of": operands[0], "output_grad": operands[1], "wrt": operands[2:]}
            document["nodes"].append({"grad": gradient, "outputs": names[step]})
    for label, expression in zip(labels, expressions, strict=False):
        if label != name_of(expression):
            renaming = {"op": "identity", "inputs": [name_of(expression)], "outputs": [label]}
            document["nodes"].append(renaming)
    return document | {"outputs": labels or [name_of(x) for x in expressions]}


def _steps_behind(expressions: list[Expression]) -> list[_Step]:
    found: dict[_Step, None] = {}
    pending = [expression._step for expression in expressions]
    while pending:  # No recursion: a chain may be longer than Python's stack is deep.
        step = pending.pop()
        if step not in found:
            found[step] = None
            pending += [x._step for x in step.operands if isinstance(x, Expression)]
    return list(reversed(found))


def _names(steps: list[_Step], labels: set[str]) -> dict[_Step, list[str]]:
    """The same expression always gets the same names, so a server finds its plans again."""
    given: set[str] = set()
    for name in (step.name for step in steps if step.name):
        if name in given:
            raise InvalidCallError(f"Two placeholders or constants are named {brief(name)}.")
        given.add(name)
    taken = given | labels
    unused = (name for number in itertools.count() if (name := f"_{number}") not in taken)
    return {step: [step.name or next(unused) for _ in range(step.output_count)] for step in steps}


def evaluate(wanted: Wanted, inputs: Mapping[str, Any] | None = None) -> Any:
    """The values of expressions, computed in this process and arranged like `wanted`."""
    return arranged_like(wanted, _runner(*listed(wanted))(inputs or {}))


@functools.lru_cache(maxsize=8)
def _runner(*expressions: Expression) -> Callable[[Mapping[str, Any]], list[Array]]:
    from ops_core.graph import Graph, GraphCall  # This loads the catalogue.

    checked = Graph(graph(expressions))
    return lambda inputs: GraphCall(checked, inputs).run()
