"""ND4J's `_bp` ops, as the derivative of their forward op."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

from ops_core.declare.arguments import Args
from ops_core.declare.op import Details, Op, present
from ops_core.declare.outputs import Known, Output
from ops_core.declare.roles import Float, Input, role_of
from ops_core.dtypes import is_float
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor, gradients
from ops_core.trace.autodiff import alias


def check_grad_shape(grad: Tensor, output: Tensor) -> None:
    if grad.shape != output.shape:
        raise InvalidCallError(
            f"The upstream gradient has shape {brief(grad.shape)}, but must have that of the "
            f"forward output, {brief(output.shape)}."
        )


def pull_back(
    function: Callable[..., Any], inputs: Sequence[Any], grads: Tensor | Sequence[Tensor]
) -> list[Tensor]:
    """The gradient of `function(*inputs)` for each float tensor in `inputs`, in order.

    Inputs may also be lists of tensors, or None. The forward pass runs only as far as needed.
    """
    sources = [_aliased(given) for given in inputs]
    outputs, upstream = present(function(*sources)), present(grads)
    if len(upstream) != len(outputs):
        raise InvalidCallError(
            f"There are {len(upstream)} upstream gradients for {len(outputs)} forward outputs."
        )
    for grad, output in zip(upstream, outputs, strict=True):
        check_grad_shape(grad, output)
    return gradients(outputs, upstream, [x for x in present(sources) if is_float(x.dtype)])


def _aliased(given: Any) -> Any:
    if isinstance(given, list):
        return [alias(x) for x in given]
    return None if given is None else alias(given)


def backward(
    forward: Op, doc: str = "", args: type[Args] | None = None, **details: Unpack[Details]
) -> Op:
    """Declare `<forward>_bp`: the forward op's inputs and then `grad`, to its operands' gradients.

    `args` may extend the forward op's. For any other form, write an `op` around `pull_back`.
    """
    float_role = role_of(Float)
    inputs = [replace(s, role=float_role) if s.role.promoted else s for s in forward.inputs]

    def function(*values: Any) -> list[Tensor]:
        *given, grad, parsed = values
        places = [place for place, spec in enumerate(inputs) if spec.role.promoted]

        def of_operands(*operands: Any) -> Any:
            replaced = dict(zip(places, operands, strict=True))
            return forward.function(*(replaced.get(k, x) for k, x in enumerate(given)), parsed)

        return pull_back(of_operands, [given[place] for place in places], grad)

    defaults: Details = {
        "name": f"{forward.name}_bp",
        "family": forward.family,
        "outputs": [_gradient_of(spec) for spec in inputs if spec.role.promoted],
        "widen": forward.widen,
        "in_place": forward.in_place,
        "differentiable": False,
    }
    declared = Op(
        function,
        (*inputs, Input("grad", float_role)),
        args or forward.args_model,
        doc=f"The gradient of `{forward.name}`, given the upstream gradient `grad`.\n\n{doc}",
        module="",
        details=defaults | details,
    )
    declared.forward = forward
    return declared


def _gradient_of(spec: Input) -> Output:
    def count(known: Known) -> int:
        return len(known.dtypes[spec.name])

    varies = spec.optional or spec.variadic
    return Output(f"{spec.name}_grad", count=count if varies else None, variadic=spec.variadic)
