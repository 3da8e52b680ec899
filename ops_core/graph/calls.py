"""Running a graph: its outputs, and gradients through it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ops_core.control import Control, current
from ops_core.declare.binding import typed
from ops_core.dtypes import NAMES, Array
from ops_core.errors import InvalidCallError, brief, nearest
from ops_core.graph.document import Wishes, parsed
from ops_core.graph.model import NODE_WORK, Graph
from ops_core.graph.tracing import Values
from ops_core.trace import Tensor
from ops_core.trace.folding import fold_constants
from ops_core.trace.invocation import Invocation
from ops_core.trace.plan import Plan
from ops_core.trace.recording import Trace
from ops_core.trace.upgrades import prepare_upgrade


class GraphCall(Invocation):
    """Gives the outputs, and then the gradients."""

    __slots__ = ("grad", "graph", "input_names", "plans", "wanted")
    keeps_ops_apart = True

    def __init__(
        self, graph: Graph, inputs: Mapping[str, Any], outputs: Any = None, grad: Any = None
    ) -> None:
        self.graph, self.plans = graph, graph.plans
        self.wanted, self.grad = graph.outputs, None
        if outputs is not None or grad is not None:
            wishes = parsed(Wishes, {"outputs": outputs, "grad": grad}, "The call")
            self.wanted = graph.outputs if wishes.outputs is None else wishes.outputs
            self.grad = wishes.grad
        if not isinstance(inputs, Mapping):
            raise InvalidCallError("A graph's inputs must be a map by name.", ("inputs",))
        self.input_names = tuple(name for name, given in inputs.items() if given is not None)
        self.arrays = [self._input(name, inputs[name]) for name in self.input_names]
        gradient = None
        if self.grad:
            gradient = (self.grad.of, *self.grad.wrt)
            graph.check_names(gradient, ("grad",))
            graph.check_differentiable(gradient, ("grad",))
            if self.grad.output_grad is not None:
                dtype = graph.dtypes[self.grad.of]
                self.arrays.append(typed(self.grad.output_grad, dtype, ("grad", "output_grad")))
        specs = [(array.dtype, array.shape) for array in self.arrays]
        self.signature = (self.input_names, tuple(self.wanted), gradient, *specs)

    def build(self, inputs: list[Tensor]) -> tuple[Sequence[str], Sequence[Tensor | None]]:
        graph, grad = self.graph, self.grad
        given = dict(zip(self.input_names, inputs, strict=False))
        _check_against_declarations(graph, given)
        graph.check_names(self.wanted, ("outputs",))
        sources = grad.wrt if grad else []
        values = Values(graph, given, sources)
        nodes = graph.nodes_for([*self.wanted, *sources, *([grad.of] if grad else [])])
        current.get().admit((len(nodes) + len(self.wanted)) * NODE_WORK)
        for node in nodes:
            values.run(node)
        outputs = [values.of(name) for name in self.wanted]
        if grad:
            outputs += values.gradients(grad, inputs[-1] if len(inputs) > len(given) else None)
        return [*self.wanted, *sources], outputs

    def plan(self, trace: Trace, outputs: Sequence[Tensor | None]) -> Plan:
        """The fused plan if its kernels exist; otherwise one on the ops' own, for the meantime."""
        fold_constants(trace, outputs, self.graph.derived_bytes)
        fused = trace.plan(outputs)
        if fused.is_compiled():
            return fused
        unfused = trace.plan(outputs, trace.op_of)
        unfused.upgrade = fused
        return unfused

    def run(
        self,
        control: Control | None = None,
        donate: bool = False,
        out: Sequence[Array | None] | None = None,
    ) -> list[Any]:
        results = super().run(control, donate, out)
        if self.last_plan.upgrade:
            prepare_upgrade(self.last_plan)
        return results

    def _input(self, name: str, given: Any) -> Array:
        declared = self.graph.inputs.get(name)
        if declared is None:
            offer = nearest(str(name), self.graph.inputs)
            takes = offer or f"; it takes {brief(list(self.graph.inputs))}"
            raise InvalidCallError(f"The graph has no input {brief(name)}{takes}.", ("inputs",))
        array: Array = typed(given, declared.dtype, ("inputs", name))
        return array


def _check_against_declarations(graph: Graph, given: Mapping[str, Tensor]) -> None:
    named_extents: dict[str, int] = {}
    for name, x in given.items():
        declared = graph.inputs[name]
        shape = x.shape if declared.shape is None else declared.shape
        wanted = [
            named_extents.setdefault(extent, actual) if isinstance(extent, str) else extent
            for extent, actual in zip(shape, x.shape, strict=False)
        ]
        if x.dtype != declared.dtype:
            cause = f"is {NAMES[x.dtype]}, but the graph declares {NAMES[declared.dtype]}"
        elif len(shape) != x.ndim:
            cause = f"has shape {brief(x.shape)}, but the graph declares {brief(shape)}"
        elif any(extent not in (None, x.shape[axis]) for axis, extent in enumerate(wanted)):
            here = f", here {brief(wanted)}" if wanted != list(shape) else ""
            cause = f"has shape {brief(x.shape)}, but the graph declares {brief(shape)}{here}"
        else:
            continue
        raise InvalidCallError(f"The input {brief(name)} {cause}.", ("inputs", name))


def run(
    graph: Graph,
    inputs: Mapping[str, Any],
    *,
    outputs: Sequence[str] | None = None,
    grad: Mapping[str, Any] | None = None,
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The outputs and the gradients, by name. `grad` has `of`, `wrt` and maybe `output_grad`."""
    call = GraphCall(graph, inputs, outputs, grad)
    results = call.run()
    named = list(zip(call.output_names, results, strict=True))
    return dict(named[: len(call.wanted)]), dict(named[len(call.wanted) :])
