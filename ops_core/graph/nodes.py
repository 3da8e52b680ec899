"""The two kinds of node: an op, and the gradient of one value with respect to others."""

from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ops_core import catalogue
from ops_core.declare.arguments import Args
from ops_core.declare.binding import is_bare
from ops_core.declare.op import Layout, Op
from ops_core.errors import InvalidCallError, LimitError, NdopsError, brief
from ops_core.graph.document import Gradient, NodeDocument, parsed
from ops_core.trace.nodes import blame
from ops_core.wording import placed


@dataclass(frozen=True, slots=True)
class Node:
    place: int  # in the document
    label: str  # as messages name it
    name: str | None
    inputs: tuple[Any, ...]  # names of values, or bare numbers and lists
    outputs: tuple[str | None, ...]

    @property
    def input_names(self) -> list[str]:
        return [given for given in self.inputs if isinstance(given, str)]

    @contextmanager
    def blamed(self) -> Generator[None]:
        """Refusals from within, and later from the steps traced within, name this node."""
        token = blame.set(self._named_in)
        try:
            yield
        except (InvalidCallError, LimitError) as error:
            raise self._named_in(error) from None
        finally:
            blame.reset(token)

    def _named_in(self, error: NdopsError) -> NdopsError:
        """An earlier node keeps the blame, if it ran to give this one a shape."""
        is_named = error.errors[0][0][:1] == ("nodes",)
        return error if is_named else _at_node(type(error), error, self.label, self.place)

    def document(self) -> dict[str, Any]:
        """As it is stored: under the op's own name, with inputs and arguments by name."""
        return {"outputs": list(self.outputs)} | ({"name": self.name} if self.name else {})


@dataclass(frozen=True, slots=True)
class OpNode(Node):
    op: Op
    args: Args
    layout: Layout

    def document(self) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        for place, given in zip(self.layout, self.inputs, strict=True):
            spec = self.op.inputs[place]
            if spec.variadic:
                inputs.setdefault(spec.name, []).append(given)
            else:
                inputs[spec.name] = given
        args = self.args.model_dump(exclude_unset=True)
        return {"op": self.op.name, "inputs": inputs, "args": args} | Node.document(self)


@dataclass(frozen=True, slots=True)
class GradientNode(Node):
    gradient: Gradient

    def document(self) -> dict[str, Any]:
        return {"grad": self.gradient.model_dump(exclude_none=True)} | Node.document(self)


def read_node(place: int, given: Any) -> Node:
    document = parsed(NodeDocument, given, f"Node {place}", "nodes", place)
    known_as = document.name or next(filter(None, document.outputs), None)
    kind = "grad" if document.op is None else brief(document.op)
    label = f"node {place} ({kind}, {'named' if document.name else 'giving'} {brief(known_as)})"
    try:
        if document.grad:
            return _gradient_node(place, label, document, document.grad)
        return _op_node(place, label, document)
    except NdopsError as error:
        raise _at_node(InvalidCallError, error, label, place) from None


def _op_node(place: int, label: str, document: NodeDocument) -> OpNode:
    op = catalogue.find(document.op or "")
    positional = {name: getattr(document, name) for name in ("iArgs", "tArgs", "bArgs", "dArgs")}
    args = op.args_model.parse(op.name, document.args, positional)
    inputs, layout = op.arrange(document.inputs, args)
    _check_names_or_numbers(inputs)
    outputs = tuple(document.outputs)
    return OpNode(place, label, document.name, tuple(inputs), outputs, op, args, layout)


def _gradient_node(place: int, label: str, document: NodeDocument, grad: Gradient) -> GradientNode:
    if len(document.outputs) != len(grad.wrt):
        raise InvalidCallError(
            f"There are {len(document.outputs)} outputs, but wrt has {len(grad.wrt)} names."
        )
    upstream = [] if grad.output_grad is None else [grad.output_grad]
    _check_names_or_numbers(upstream)
    inputs = (grad.of, *grad.wrt, *upstream)
    return GradientNode(place, label, document.name, inputs, tuple(document.outputs), grad)


def _check_names_or_numbers(inputs: list[Any]) -> None:
    if not all(map(is_bare, inputs)):
        raise InvalidCallError(
            "An input must be a name, a number or a list; put a typed tensor in constants."
        )


def _at_node(kind: type[NdopsError], error: NdopsError, label: str, place: int) -> NdopsError:
    return kind(placed(label, error), ("nodes", place))


def producers_of(nodes: list[Node], taken: Mapping[str, object]) -> dict[str, Node]:
    """The node that gives each name, refusing a name that is given twice."""
    producers: dict[str, Node] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if name in producers or name in taken:
                with node.blamed():
                    raise InvalidCallError(f"The name {brief(name)} already has a value.")
            producers[name] = node
    return producers
