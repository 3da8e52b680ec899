"""A kernel's entry point: `status = entry(arguments, start, stop, worker, bases)`.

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
from ops_core.kernels.runtime.loader import BAD_ARGUMENT, CALL, CALL_HOLDING_GIL, ENTRY
from ops_core.kernels.runtime.signature import FLAT, Opaque, Scratch, Signature

# Offsets in NumPy's public PyArrayObject, which every compiled extension relies on.
_DATA, _RANK, _EXTENTS, _FLAGS = (object.__basicsize__ + offset for offset in (0, 8, 16, 48))
_C_ORDER_AND_ALIGNED = 0x101
_TYPE, _BYTES = object.__basicsize__ - 8, bytes.__basicsize__ - 1
_PLAIN_TYPES = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    Opaque: types.UniTuple(types.int64, 2),
}


def argument_type(entry: Any) -> Any:
    if isinstance(entry, type):
        return _PLAIN_TYPES[entry]
    head, *rest = entry
    if isinstance(head, np.dtype):
        return types.Array(element_type(head), 1 if rest[0] == FLAT else rest[0], "C")
    if head is Scratch:
        return argument_type((rest[0][0], 1))
    return types.BaseTuple.from_types([argument_type(item) for item in rest], head)


def entry_module(compiled: Any, signature: Signature) -> Any:
    context = compiled.target_context
    module = context.create_module("entry")
    function = ir.Function(module, ir.FunctionType(I32, [I64] * 5), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments, start, stop, worker, bases = function.args
    values = Reader(context, builder, worker, bases).items(arguments, signature)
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
    _add_builtin(function, CALL, releases_gil=True)
    _add_builtin(function, CALL_HOLDING_GIL, releases_gil=False)
    return module


def _add_builtin(entry: Any, name: str, releases_gil: bool) -> None:
    """Python's `status = name(arguments, start, stop)`, by the METH_FASTCALL convention."""
    function = ir.Function(entry.module, ir.FunctionType(I64, [I64, I64.as_pointer(), I64]), name)
    builder = ir.IRBuilder(function.append_basic_block())
    arguments, *ends = (builder.load(builder.gep(function.args[1], [I64(k)])) for k in range(3))
    start, stop = (call(builder, "PyLong_AsLongLong", I64, end) for end in ends)
    thread = call(builder, "PyEval_SaveThread", I64) if releases_gil else None
    status = builder.call(entry, [arguments, start, stop, I64(0), I64(0)])
    if releases_gil:
        call(builder, "PyEval_RestoreThread", ir.VoidType(), thread)
    builder.ret(call(builder, "PyLong_FromLongLong", I64, builder.sext(status, I64)))


class Reader:
    def __init__(self, context: Any, builder: Any, worker: Any, bases: Any) -> None:
        self.context, self.builder, self.worker, self.bases = context, builder, worker, bases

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
        kind = argument_type(entry)
        if entry is Opaque:
            return self.context.make_tuple(self.builder, kind, [item, self.bases])
        head, *rest = entry
        if isinstance(head, np.dtype):
            data, rank, extents = self._located(item)
            shape = (
                [self._size(rank, extents)] if rest[0] == FLAT else self._words(extents, rest[0])
            )
            return self._array(kind, data, shape, I64(0))
        if head is Scratch:
            data, _, extents = self._located(self._item(item, 0))
            _, length = self._words(extents, 2)
            return self._array(kind, data, [length], self.builder.mul(self.worker, length))
        return self.context.make_tuple(self.builder, kind, self.items(item, rest))

    def _integer(self, item: Any) -> Any:
        overflow = cgutils.alloca_once(self.builder, I32)
        value = call(self.builder, "PyLong_AsLongLongAndOverflow", I64, item, overflow)
        self._require(self.builder.icmp_signed("==", self.builder.load(overflow), I32(0)))
        return value

    def _located(self, item: Any) -> list[Any]:
        """The data's address, the rank and the extents' address of an array, real or placed."""
        builder, module = self.builder, self.builder.module
        name = "PyBytes_Type"
        marker = module.globals.get(name) or ir.GlobalVariable(module, I64, name)
        is_placed = builder.icmp_unsigned("==", self._field(item, _TYPE), marker.ptrtoint(I64))
        with builder.if_else(is_placed) as (as_placed, as_real):
            with as_placed:
                base, offset, rank = self._words(builder.add(item, I64(_BYTES)), 3)
                start = self._field(builder.add(self.bases, builder.mul(base, I64(8))), 0)
                placed = builder.add(start, offset), rank, builder.add(item, I64(_BYTES + 24))
                after_placed = builder.block
            with as_real:
                flags = builder.and_(self._field(item, _FLAGS, I32), I32(_C_ORDER_AND_ALIGNED))
                self._require(builder.icmp_signed("==", flags, I32(_C_ORDER_AND_ALIGNED)))
                rank = builder.sext(self._field(item, _RANK, I32), I64)
                real = self._field(item, _DATA), rank, self._field(item, _EXTENTS)
                after_real = builder.block
        merged = [builder.phi(I64) for _ in real]
        for value, if_placed, if_real in zip(merged, placed, real, strict=True):
            value.add_incoming(if_placed, after_placed)
            value.add_incoming(if_real, after_real)
        return merged

    def _words(self, address: Any, count: int) -> list[Any]:
        return [self._field(address, 8 * place) for place in range(count)]

    def _size(self, rank: Any, extents: Any) -> Any:
        builder = self.builder
        size = cgutils.alloca_once_value(builder, I64(1))
        with cgutils.for_range(builder, rank) as loop:
            extent = self._field(builder.add(extents, builder.mul(loop.index, I64(8))), 0)
            builder.store(builder.mul(builder.load(size), extent), size)
        return builder.load(size)

    def _array(self, kind: Any, address: Any, shape: list[Any], first: Any) -> Any:
        builder = self.builder
        data = builder.inttoptr(address, self.context.get_data_type(kind.dtype).as_pointer())
        return array_on(self.context, builder, kind, builder.gep(data, [first]), shape)

    def _require(self, condition: Any) -> None:
        with self.builder.if_then(self.builder.not_(condition), likely=False):
            self.builder.ret(I32(BAD_ARGUMENT))

    def _field(self, address: Any, offset: int, kind: Any = I64) -> Any:
        place = self.builder.add(address, I64(offset))
        return self.builder.load(self.builder.inttoptr(place, kind.as_pointer()))
