"""A graph's nodes as tensors in a trace."""

from collections.abc import Iterable, Mapping
from typing import Any

from ops_core import control
from ops_core.declare.backward import check_grad_shape
from ops_core.dtypes import FLOAT64, DType
from ops_core.errors import InvalidCallError, brief
from ops_core.graph.document import Gradient
from ops_core.graph.model import Graph, check_output_count
from ops_core.graph.nodes import GradientNode, Node, OpNode
from ops_core.trace import Tensor, constant, full, gradients
from ops_core.trace.autodiff import alias
from ops_core.trace.recording import current_trace


class Values:
    """The tensor of each name. `sources` are the names that gradients will be taken for."""

    def __init__(
        self, graph: Graph, inputs: Mapping[str, Tensor], sources: Iterable[str] = ()
    ) -> None:
        self.graph = graph
        self.tensors = dict(inputs)
        self._sources = set(sources)
        for node in graph.nodes:
            if isinstance(node, GradientNode):
                self._sources.update(node.gradient.wrt)
        self._done: dict[object, list[Tensor]] = {}
        self._bare: dict[object, Tensor] = {}

    def of(self, given: Any, dtype: DType = FLOAT64) -> Tensor:
        """A name's tensor, or that of a bare value in `dtype`."""
        graph = self.graph
        if graph.dtype_of(given) is None:
            array = graph.literal(given, dtype)
            key = (dtype, array.shape, array.tobytes()) if array.size < 64 else id(array)
            return self._bare.setdefault(key, constant(array))
        if given not in self.tensors:
            if given in graph.inputs:
                raise InvalidCallError(f"The input {brief(given)} is missing.", ("inputs",))
            self.tensors[given] = constant(graph.constants[given])
        return self.tensors[given]

    def run(self, node: Node) -> None:
        control.current.get().check()
        with node.blamed():
            if isinstance(node, GradientNode):
                wish = node.gradient
                upstream = wish.output_grad
                dtype = self.graph.dtypes[wish.of]
                outputs = self.gradients(
                    wish, None if upstream is None else self.of(upstream, dtype)
                )
            else:
                assert isinstance(node, OpNode)
                outputs = self._outputs(node)
        for name, tensor in zip(node.outputs, outputs, strict=False):
            # Equal nodes share a tensor, as do an identity and its input; a source needs its own.
            if name:
                self.tensors[name] = alias(tensor) if name in self._sources else tensor

    def gradients(self, wish: Gradient, upstream: Tensor | None) -> list[Tensor]:
        output = self.of(wish.of)
        if upstream is None:
            upstream = full(output.shape, 1, output.dtype)
        check_grad_shape(upstream, output)
        return gradients([output], [upstream], [self.of(name) for name in wish.wrt])

    def _outputs(self, node: OpNode) -> list[Tensor]:
        dtypes = self.graph.input_dtypes(node)
        inputs = [self.of(given, dtype) for given, dtype in zip(node.inputs, dtypes, strict=True)]
        work = (node.op, node.layout, repr(node.args), *map(id, inputs))
        if work not in self._done:
            with current_trace().as_one_op():
                named = node.op.apply(inputs, node.layout, node.args)
            self._done[work] = [tensor for _, tensor in named]
        check_output_count(node, len(self._done[work]))
        return self._done[work]
