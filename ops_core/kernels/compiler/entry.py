"""A kernel's entry point: `status = entry(arguments, start, stop, worker)`.

It reads the Python tuple of arguments where it lies, with no GIL and no reference counting, which
is sound because the caller holds the tuple until every thread is done.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from ops_core.kernels.compiler.emit import I32, I64, call
from ops_core.kernels.compiler.vectors import array_on, element_type
from ops_core.kernels.runtime.loader import BAD_ARGUMENT, ENTRY
from ops_core.kernels.runtime.signature import FLAT, Scratch, Signature

# Offsets in NumPy's public PyArrayObject, which every compiled extension relies on.
_DATA, _RANK, _EXTENTS, _FLAGS = (object.__basicsize__ + offset for offset in (0, 8, 16, 48))
_C_ORDER_AND_ALIGNED = 0x101
_SCALAR_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}


def argument_type(entry: Any) -> Any:
    if isinstance(entry, type):
        return _SCALAR_TYPES[entry]
    head, *rest = entry
    if isinstance(head, np.dtype):
        return types.Array(element_type(head), 1 if rest[0] == FLAT else rest[0], "C")
    if head is Scratch:
        return argument_type((rest[0][0], 1))
    return types.BaseTuple.from_types([argument_type(item) for item in rest], head)


def entry_module(compiled: Any, signature: Signature) -> Any:
    context = compiled.target_context
    module = context.create_module("entry")
    function = ir.Function(module, ir.FunctionType(I32, [I64] * 4), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments, start, stop, worker = function.args
    values = Reader(context, builder, worker).items(arguments, signature)
    returns = compiled.signature.return_type
    status, result = context.call_conv.call_function(
        builder,
        context.declare_function(module, compiled.fndesc),
        returns,
        compiled.signature.args,
        [start, stop, *values],
    )
    own_status = builder.trunc(result, I32) if returns == types.int64 else I32(0)
    builder.ret(builder.select(status.is_error, I32(1), own_status))
    return module


class Reader:
    def __init__(self, context: Any, builder: Any, worker: Any) -> None:
        self.context, self.builder, self.worker = context, builder, worker

    def items(self, holder: Any, entries: Any) -> list[Any]:
        return [
            self._value(self._item(holder, place), entry) for place, entry in enumerate(entries)
        ]

    def _item(self, holder: Any, place: int) -> Any:
        return self._field(holder, tuple.__basicsize__ + 8 * place)

    def _value(self, item: Any, entry: Any) -> Any:
        if entry is float:
            return call(self.builder, "PyFloat_AsDouble", ir.DoubleType(), item)
        if entry is int:
            return self._integer(item)
        if entry is bool:
            return self.builder.trunc(self._integer(item), ir.IntType(1))
        head, *rest = entry
        kind = argument_type(entry)
        if isinstance(head, np.dtype):
            shape = [self._size(item)] if rest[0] == FLAT else self._shape(item, rest[0])
            return self._array(kind, item, shape, I64(0))
        if head is Scratch:
            rows = self._item(item, 0)
            _, length = self._shape(rows, 2)
            return self._array(kind, rows, [length], self.builder.mul(self.worker, length))
        return self.context.make_tuple(self.builder, kind, self.items(item, rest))

    def _integer(self, item: Any) -> Any:
        overflow = cgutils.alloca_once(self.builder, I32)
        value = call(self.builder, "PyLong_AsLongLongAndOverflow", I64, item, overflow)
        self._require(self.builder.icmp_signed("==", self.builder.load(overflow), I32(0)))
        return value

    def _shape(self, array: Any, rank: int) -> list[Any]:
        extents = self._field(array, _EXTENTS)
        return [self._field(extents, 8 * axis) for axis in range(rank)]

    def _size(self, array: Any) -> Any:
        builder = self.builder
        size = cgutils.alloca_once_value(builder, I64(1))
        extents = builder.inttoptr(self._field(array, _EXTENTS), I64.as_pointer())
        with cgutils.for_range(builder, self._field(array, _RANK, I32)) as loop:
            extent = builder.load(builder.gep(extents, [loop.index]))
            builder.store(builder.mul(builder.load(size), extent), size)
        return builder.load(size)

    def _array(self, kind: Any, array: Any, shape: list[Any], first: Any) -> Any:
        builder = self.builder
        flags = builder.and_(self._field(array, _FLAGS, I32), I32(_C_ORDER_AND_ALIGNED))
        self._require(builder.icmp_signed("==", flags, I32(_C_ORDER_AND_ALIGNED)))
        element = self.context.get_data_type(kind.dtype)
        data = builder.inttoptr(self._field(array, _DATA), element.as_pointer())
        return array_on(self.context, builder, kind, builder.gep(data, [first]), shape)

    def _require(self, condition: Any) -> None:
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            self.builder.ret(I32(BAD_ARGUMENT))

    def _field(self, address: Any, offset: int, kind: Any = I64) -> Any:
        place = self.builder.add(address, I64(offset))
        return self.builder.load(self.builder.inttoptr(place, kind.as_pointer()))
