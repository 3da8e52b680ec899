"""Calling one op: its outputs, its gradients, or its output shapes."""

import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ops_core.declare.arguments import Args
from ops_core.declare.backward import check_grad_shape
from ops_core.declare.binding import typed, typed_inputs
from ops_core.declare.op import Layout, Op
from ops_core.declare.outputs import listed_outputs
from ops_core.dtypes import Array, DType, Shape, is_float, native_dtype
from ops_core.errors import InvalidCallError
from ops_core.trace import Tensor, gradients
from ops_core.trace.invocation import Invocation, plain
from ops_core.trace.recording import NeedsValuesError, Trace

Named = Mapping[str, Any] | None
Inputs = Sequence[Any] | Mapping[str, Any]

_MOST_FORMS = 2048
_LONGEST_FORM_KEY = 512


class _Form:
    """An op with its parsed arguments and layout. Calls that spell them alike share one."""

    __slots__ = ("args", "key", "layout", "op")

    def __init__(self, op: Op, args: Args, layout: Layout) -> None:
        self.op, self.args, self.layout = op, args, layout
        # The repr tells -0.0 from 0.0, which equality does not, and NaN equals itself in it.
        self.key = f"{op.name}{layout}{args!r}"


_forms: dict[tuple[Op, int, bytes], _Form] = {}


class Call(Invocation):
    __slots__ = ("form",)

    def __init__(self, form: _Form, arrays: list[Array]) -> None:
        self.form, self.arrays = form, arrays
        self.signature = (form.key, *[(array.dtype, array.shape) for array in arrays])

    def build(self, inputs: list[Tensor]) -> tuple[Sequence[str], Sequence[Tensor | None]]:
        named = self.form.op.apply(inputs, self.form.layout, self.form.args)
        return [name for name, _ in named], [tensor for _, tensor in named]


class GradientCall(Call):
    """Gives one gradient for each place in the caller's list of inputs, or None."""

    __slots__ = ("has_grad", "is_given")

    def __init__(self, call: Call, is_given: list[bool], output_grads: Sequence[Any]) -> None:
        form, op = call.form, call.form.op
        if not op.differentiable:
            raise InvalidCallError(f"{op.name} is not differentiable, so it has no gradient.")
        if not isinstance(output_grads, list | tuple):
            raise InvalidCallError("output_grads must be a list of tensors.", ("output_grads",))
        known = op.known([native_dtype(array) for array in call.arrays], form.layout, form.args)
        listed = listed_outputs(op.outputs, known, len(output_grads))
        _check_grad_count(op, len(output_grads), len(listed))
        grads = [
            typed(grad, listed[place][1], ("output_grads", place))
            for place, grad in enumerate(output_grads)
            if grad is not None
        ]
        super().__init__(form, call.arrays + grads)
        self.is_given = is_given
        self.has_grad = [grad is not None for grad in output_grads]
        self.signature = ("grad", self.signature, tuple(is_given), tuple(self.has_grad))

    def build(self, inputs: list[Tensor]) -> tuple[Sequence[str], Sequence[Tensor | None]]:
        op, layout = self.form.op, self.form.layout
        sources, given = inputs[: len(layout)], iter(inputs[len(layout) :])
        outputs = [tensor for _, tensor in op.apply(sources, layout, self.form.args)]
        _check_grad_count(op, len(self.has_grad), len(outputs))
        upstream = [next(given) if has_grad else None for has_grad in self.has_grad]
        for grad, output in zip(upstream, outputs, strict=True):
            if grad is not None:
                check_grad_shape(grad, output)
        specs = [op.inputs[place] for place in layout]
        names = [
            f"{spec.name}_{k - layout.index(layout[k])}" if spec.variadic else spec.name
            for k, spec in enumerate(specs)
        ]
        grads = gradients(outputs, upstream, sources)
        found = iter(
            (name, grad if is_float(grad.dtype) and spec.role.converted_to is None else None)
            for name, spec, grad in zip(names, specs, grads, strict=True)
        )
        named = [next(found) if is_given else ("", None) for is_given in self.is_given]
        return [name for name, _ in named], [grad for _, grad in named]


def _check_grad_count(op: Op, given: int, outputs: int) -> None:
    if given != outputs:
        raise InvalidCallError(
            f"output_grads has {given} tensors, but {op.name} has {outputs} outputs.",
            ("output_grads",),
        )


def bind(
    op: Op,
    inputs: Inputs,
    args: Named = None,
    i_args: Sequence[Any] = (),
    t_args: Sequence[Any] = (),
    b_args: Sequence[Any] = (),
    d_args: Sequence[Any] = (),
    output_grads: Sequence[Any] | None = None,
) -> Call:
    """Check the arguments and type the inputs. Shapes are checked when the call runs."""
    spelling = (args, i_args, t_args, b_args, d_args)
    call = _bind_arrays(op, inputs, spelling) or Call(*_bind_any(op, inputs, spelling))
    if output_grads is None:
        return call
    given = call.arrays if isinstance(inputs, Mapping) else inputs
    return GradientCall(call, [item is not None for item in given], output_grads)


def _bind_arrays(op: Op, inputs: Any, spelling: tuple[Any, ...]) -> Call | None:
    """The usual call, a list of arrays with arguments seen before, needs only a look-up."""
    if type(inputs) is not list:
        return None
    for item in inputs:
        if type(item) is not np.ndarray:
            return None
    try:
        key = (op, len(inputs), pickle.dumps(spelling))
    except TypeError, AttributeError, pickle.PicklingError, RecursionError:
        return None
    form = _forms.get(key)
    if form is None:
        form, _ = _bind_any(op, inputs, spelling)
        if len(_forms) >= _MOST_FORMS:
            _forms.clear()
        if len(key[2]) <= _LONGEST_FORM_KEY:
            _forms[key] = form
    return Call(form, inputs)


def _bind_any(op: Op, inputs: Inputs, spelling: tuple[Any, ...]) -> tuple[_Form, list[Any]]:
    named, *lists = spelling
    positional = dict(zip(("iArgs", "tArgs", "bArgs", "dArgs"), lists, strict=True))
    parsed = op.args_model.parse(op.name, named, positional)
    items, layout = op.arrange(inputs, parsed)
    return _Form(op, parsed, layout), typed_inputs(op, items, layout)


def infer(
    op: Op,
    inputs: Inputs,
    args: Named = None,
    i_args: Sequence[Any] = (),
    t_args: Sequence[Any] = (),
    b_args: Sequence[Any] = (),
    d_args: Sequence[Any] = (),
) -> list[tuple[str, DType, Shape | None]]:
    """Each output's name, dtype and shape. An input may be a `Spec`, or a dtype alone."""
    form, items = _bind_any(op, inputs, (args, i_args, t_args, b_args, d_args))
    known = op.known([native_dtype(item) for item in items], form.layout, form.args)
    if not any(isinstance(item, np.dtype) for item in items):
        try:
            with Trace([plain(x) if isinstance(x, np.ndarray) else x for x in items]) as trace:
                outputs = op.apply(trace.inputs, form.layout, form.args)
            return [(name, tensor.dtype, tensor.shape) for name, tensor in outputs]
        except NeedsValuesError:
            pass
    return [(name, dtype, None) for name, dtype in listed_outputs(op.outputs, known)]
