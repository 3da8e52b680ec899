"""What the ops that reduce over axes share: their arguments, inputs and `_bp` form."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, Unpack

from pydantic import Field

from ops_core.declare import Args, BArg, Example, Float, IArg, Index, Op, Sample, TArg, pull_back
from ops_core.declare.backward import check_grad_shape
from ops_core.declare.op import Details, named_after
from ops_core.declare.roles import Input, inputs_of, role_of
from ops_core.declare.values import Ints
from ops_core.dtypes import Shape
from ops_core.trace import Tensor
from ops_core.trace.reductions import sorted_axes
from ops_core.trace.shapes import without

# ND4J's callers send this one axis for all of them.
_ALL_AXES = (2**31 - 1,)
_AXES_DOC = (
    "The input `axes` overrides `dimensions`. Empty `axes` reduce nothing, as gradients of "
    "broadcasts need, where ND4J reduces all axes."
)
_AXES = Input("axes", role_of(Index), optional=True)
# A plain function of the operands, the sorted axes and the arguments. Its results keep the axes.
Rule = Callable[..., Any]


class Dimensions(Args):
    dimensions: Annotated[Ints, IArg(0, rest=True)] = Field(
        (), description="The axes to reduce; none for all."
    )
    keep_dims: Annotated[bool, BArg(0), TArg(0)] = Field(
        False, description="Whether reduced axes stay, with extent 1."
    )


def chosen_axes(rank: int, dimensions: Shape, axes: Tensor | None) -> Shape:
    listed = (dimensions or _ALL_AXES) if axes is None else axes.ints()
    return sorted_axes(None if listed == _ALL_AXES else listed, rank)


def squeezed(shape: Shape) -> Shape:
    return tuple(extent for extent in shape if extent != 1)


def reduction(
    args: type[Dimensions] = Dimensions, **details: Unpack[Details]
) -> Callable[[Rule], Op]:
    """Declare an op from `rule(*operands, over, args)`, whose results keep the reduced axes."""

    def declare(rule: Rule) -> Op:
        operands = inputs_of(rule, others=("over",))

        def function(*values: Any) -> list[Tensor]:
            *tensors, axes, parsed = values
            rank = max(tensors, key=lambda x: x.size).ndim
            over = chosen_axes(rank, parsed.dimensions, axes)
            results = rule(*tensors, over, *([] if args is Dimensions else [parsed]))
            listed = results if isinstance(results, list) else [results]
            return [y.reshape(without(y.shape, over, parsed.keep_dims)) for y in listed]

        defaults: Details = {"samples": [Sample([(3, 5, 37)] * len(operands), dimensions=[0, 2])]}
        return Op(
            function,
            (*operands, _AXES),
            args,
            doc=f"{inspect.cleandoc(rule.__doc__ or '')}\n\n{_AXES_DOC}",
            module=rule.__module__,
            details=defaults | named_after(rule, details),
        )

    return declare


def reduction_bp(forward: Op, java: str, example: Example, name: str | None = None) -> Op:
    """Declare ND4J's gradient op: the operands, `grad`, then the optional axes."""
    operands = [Input(spec.name, role_of(Float)) for spec in forward.inputs[:-1]]

    def function(*values: Any) -> list[Tensor]:
        *tensors, grad, axes, parsed = values
        (output,) = forward.function(*tensors, axes, parsed)
        if squeezed(grad.shape) != squeezed(output.shape):
            check_grad_shape(grad, output)
        upstream = grad.reshape(output.shape)
        return pull_back(lambda *xs: forward.function(*xs, axes, parsed), tensors, upstream)

    declared = Op(
        function,
        (*operands, Input("grad", role_of(Float)), _AXES),
        forward.args_model,
        doc=f"The gradient of `{forward.name}`, given the upstream gradient `grad`.\n\n"
        "`grad` may come with or without the reduced axes.",
        module="",
        details={
            "name": name or f"{forward.name}_bp",
            "family": forward.family,
            "java": java,
            "outputs": [f"{spec.name}_grad" for spec in operands],
            "widen": forward.widen,
            "examples": [example],
            "samples": [Sample([*[(3, 5, 37)] * len(operands), (5,)], dimensions=[0, 2])],
        },
    )
    declared.forward = forward
    return declared
