"""Reverse mode. A pullback emits ordinary nodes, so its result can be differentiated in turn."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ops_core.dtypes import Spec, is_float
from ops_core.errors import InvalidCallError
from ops_core.trace import recording
from ops_core.trace.nodes import Blame, blame, serials
from ops_core.trace.tensor import Tensor, full

# Takes one gradient an output, and gives one an input; None stands for zero.
Pullback = Callable[..., Sequence[Tensor | None]]


class Origin(NamedTuple):
    serial: int
    inputs: tuple[Tensor, ...]
    outputs: tuple[Spec, ...]
    pullback: Pullback
    blame: Blame | None

    def pulled_back(self, grads: Iterable[Tensor]) -> Sequence[Tensor | None]:
        token = blame.set(self.blame)
        try:
            return self.pullback(*grads)
        finally:
            blame.reset(token)


def differentiable(output: Tensor, inputs: Sequence[Tensor], pullback: Pullback) -> Tensor:
    """`output`, with `pullback` as its derivative in place of that of the steps it was made by.

    Gradients that nobody asked for are dropped before they run, so give them all.
    """
    return differentiable_many([output], inputs, pullback)[0]


def differentiable_many(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], pullback: Pullback
) -> list[Tensor]:
    recording.current_trace().account(len(outputs))
    specs = tuple(output.spec for output in outputs)
    origin = Origin(next(serials), tuple(inputs), specs, pullback, blame.get())
    return [
        Tensor(output.view, origin if is_float(output.dtype) else None, place)
        for place, output in enumerate(outputs)
    ]


def no_derivative(*_: Tensor) -> Sequence[Tensor | None]:
    raise InvalidCallError(
        "The gradient passes through a step that has no derivative, such as the backward pass of "
        "an op whose second derivative is not offered."
    )


def detached(x: Tensor) -> Tensor:
    """The same values, as a constant to differentiation."""
    return Tensor(x.view)


def gradients(
    outputs: Sequence[Tensor], output_grads: Sequence[Tensor | None], sources: Sequence[Tensor]
) -> list[Tensor]:
    """For each source, the gradient of the sum of all `output * output_grad`."""
    origins, reached = _origins_between(outputs, sources)
    totals: dict[tuple[int, int], Tensor] = {}

    def accumulate(tensors: Iterable[Tensor], grads: Iterable[Tensor | None]) -> None:
        for tensor, grad in zip(tensors, grads, strict=True):
            key = _key(tensor)
            if grad is not None and key in reached and is_float(tensor.dtype):
                assert grad.shape == tensor.shape, (grad, tensor)
                grad = grad.astype(tensor.dtype)
                totals[key] = totals[key] + grad if key in totals else grad

    def total(key: tuple[int, int], spec: Spec) -> Tensor:
        return totals[key] if key in totals else full(spec.shape, 0, spec.dtype)

    accumulate(outputs, output_grads)
    for origin in reversed(origins):
        keys = [(origin.serial, place) for place in range(len(origin.outputs))]
        if any(key in totals for key in keys):
            upstream = map(total, keys, origin.outputs, strict=True)
            accumulate(origin.inputs, origin.pulled_back(upstream))
    return [total(_key(source), source.spec) for source in sources]


def _key(tensor: Tensor) -> tuple[int, int]:
    return (tensor.origin.serial, tensor.place) if tensor.origin else (-1, id(tensor))


def _origins_between(
    outputs: Sequence[Tensor], sources: Sequence[Tensor]
) -> tuple[list[Origin], set[tuple[int, int]]]:
    """The steps on a path from a source to an output, in order, and the tensors that they reach."""
    upstream: dict[int, Origin] = {}
    pending = list(outputs)
    while pending:
        origin = pending.pop().origin
        if origin and origin.serial not in upstream:
            upstream[origin.serial] = origin
            pending.extend(origin.inputs)
    reached, between = set(map(_key, sources)), []
    for _, origin in sorted(upstream.items()):
        if not reached.isdisjoint(map(_key, origin.inputs)):
            between.append(origin)
            reached.update((origin.serial, place) for place in range(len(origin.outputs)))
    return between, reached


def alias(x: Tensor) -> Tensor:
    """`x` under a new identity, so that a gradient can be taken for this one use of it."""
    return differentiable(x, [x], lambda grad: [grad])
