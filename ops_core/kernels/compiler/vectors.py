"""Numba's view of vectors, and of the lanewise functions that work on them."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model, typeof_impl
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from ops_core.dtypes import FLOAT64, HALVES, INT64, DType
from ops_core.kernels.compiler.emit import I64, Emitter, scalar_type, splat
from ops_core.kernels.lanes.formula import Formula, flattened, parameter
from ops_core.kernels.lanes.function import Lanewise
from ops_core.kernels.target import LANES

# (context, builder, *values) -> value
Generator = Callable[..., Any]
# (*argument types) -> the result type and how to generate it, or None if it does not apply
Definition = Callable[..., tuple[Any, Generator] | None]

# Records, so that a kernel cannot do integer arithmetic on the bits by mistake.
_HALF_TYPES = {half: numba.from_dtype(np.dtype([(half.name, "u2")])) for half in HALVES}
_HALF_DTYPES = {record: half for half, record in _HALF_TYPES.items()}
_BINARY = ("add", "sub", "mul", "truediv", "and", "or", "xor", "lshift", "rshift")


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: DType, lanes: int = LANES) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element.name}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(scalar_type(kind.element), kind.lanes))


def element_type(dtype: DType) -> Any:
    return _HALF_TYPES.get(dtype) or numba.from_dtype(dtype)


def dtype_of(kind: Any) -> DType:
    """Of an array's elements, a vector's lanes or a scalar."""
    if isinstance(kind, VectorType):
        return kind.element
    scalar = kind.dtype if isinstance(kind, types.Array) else types.unliteral(kind)
    return _HALF_DTYPES[scalar] if scalar in _HALF_DTYPES else as_dtype(scalar)


def template(key: Any, definition: Definition, *patterns: tuple[Any, ...]) -> Any:
    """Teach Numba a function whose code is emitted in place, with nothing compiled for it."""
    define = functools.cache(definition)

    def generic(_: Any, args: Any, keywords: Any) -> Any:
        defined = None if keywords else define(*args)
        return defined and defined[0](*args)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        defined = define(*signature.args)
        assert defined
        result = defined[1](context, builder, *values)
        return context.get_dummy_value() if result is None else result

    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(key, *pattern)(lower)
    members = {"key": staticmethod(key), "generic": generic, "prefer_literal": True}
    return type(f"Template{id(lower)}", (AbstractTemplate,), members)


def define_global(function: Any, definition: Definition, *patterns: tuple[Any, ...]) -> None:
    infer_global(function, types.Function(template(function, definition, *patterns)))


def _leaf_types(kind: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple | tuple):
        return [leaf for item in kind for leaf in _leaf_types(item)]
    return [kind]


def _leaf_values(builder: Any, kind: Any, value: Any) -> list[Any]:
    if not isinstance(kind, types.BaseTuple):
        return [value]
    items = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True)
    return [leaf for item in items for leaf in _leaf_values(builder, *item)]


def _nested(shape: Any, leaves: Iterator[Any], group: Callable[[Any, list[Any]], Any]) -> Any:
    """Leaves grouped as the items of `shape` are."""
    if isinstance(shape, types.BaseTuple | tuple | list):
        return group(shape, [_nested(item, leaves, group) for item in shape])
    return next(leaves)


def _traced(rule: Callable[..., Any], *kinds: Any) -> tuple[Any, Generator]:
    leaves = _leaf_types(kinds)
    lanes = next((leaf.lanes for leaf in leaves if isinstance(leaf, VectorType)), 0)
    # Beside a vector, Numba's default scalars behave as Python numbers do in a rule.
    is_scalar = [lanes > 0 and not isinstance(leaf, VectorType) for leaf in leaves]
    parameters = [
        parameter(dtype_of(leaf), weak=scalar and dtype_of(leaf) in (FLOAT64, INT64))
        for leaf, scalar in zip(leaves, is_scalar, strict=True)
    ]
    result = rule(*_nested(kinds, iter(parameters), lambda _, items: tuple(items)))
    formula = Formula.of(parameters, flattened(result))
    result_types = (
        VectorType(dtype, lanes) if lanes else element_type(dtype)
        for dtype in formula.result_dtypes
    )
    returns = _nested(result, result_types, lambda _, items: types.BaseTuple.from_types(items))

    def generate(context: Any, builder: Any, *values: Any) -> Any:
        typed = zip(kinds, values, strict=True)
        given = [leaf for kind, value in typed for leaf in _leaf_values(builder, kind, value)]
        args = [
            splat(builder, leaf, lanes) if is_scalar[k] else leaf for k, leaf in enumerate(given)
        ]
        results = Emitter(builder, lanes).formula(formula, args)
        return _nested(returns, iter(results), functools.partial(context.make_tuple, builder))

    return returns, generate


@functools.cache
def _function_type(function: Lanewise[Any] | Formula) -> Any:
    def key() -> None: ...

    return types.Function(template(key, functools.partial(_traced, function)))


def _define_operator(function: Any, rule: Any, *patterns: tuple[Any, ...]) -> None:
    def definition(*kinds: Any) -> tuple[Any, Generator] | None:
        applies = any(isinstance(kind, VectorType) for kind in kinds)
        return _traced(rule, *kinds) if applies else None

    define_global(function, definition, *patterns)


def register() -> None:
    register_model(VectorType)(_VectorModel)
    for callable_class in (Lanewise, Formula):
        typeof_impl.register(callable_class)(lambda function, _: _function_type(function))
    pairs = [(VectorType, VectorType), (VectorType, types.Any), (types.Any, VectorType)]
    for name in (*_BINARY, "lt", "le", "gt", "ge", "eq", "ne"):
        function = getattr(operator, f"__{name}__")
        _define_operator(function, function, *pairs)
        if name in _BINARY:
            _define_operator(getattr(operator, f"__i{name}__"), function, *pairs)
    for function in (operator.neg, operator.invert, abs):
        _define_operator(function, function, (VectorType,))


def array_on(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-order Numba array over memory that something else owns."""
    itemsize = I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [
        functools.reduce(builder.mul, shape[axis + 1 :], itemsize) for axis in range(len(shape))
    ]
    array = context.make_array(kind)(context, builder)
    populate_array(array, data, shape, strides, itemsize, meminfo=None)
    return array._getvalue()
