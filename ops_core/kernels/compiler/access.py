"""Reading and writing an array's elements, one at a time or a vector at a time."""

from typing import Any

from llvmlite import ir
from numba import types

from ops_core.dtypes import BOOL, INT64, DType
from ops_core.kernels.compiler.emit import (
    I32,
    I64,
    Emitter,
    call,
    lane_numbers,
    scalar_type,
    splat,
    suffix,
)
from ops_core.kernels.compiler.vectors import VectorType, dtype_of
from ops_core.kernels.compiler.windows import load_spaced
from ops_core.kernels.target import HAS_AVX512, LANES, QUICK_MASKED_LOADS, WIDEST_PICKED_STEP

_MASK = ir.VectorType(ir.IntType(1), LANES)


class Value:
    """An argument of an intrinsic: its LLVM value and its Numba type."""

    def __init__(self, context: Any, builder: Any, kind: Any, llvm: Any) -> None:
        self.context, self.builder, self.kind, self.llvm = context, builder, kind, llvm

    @property
    def is_vector(self) -> bool:
        return isinstance(self.kind, VectorType)

    @property
    def integer(self) -> Any:
        return self.to(INT64)

    def to(self, dtype: DType) -> Any:
        emitter = Emitter(self.builder, self.is_vector)
        return emitter.convert(self.llvm, dtype_of(self.kind), dtype)

    def vector(self, dtype: DType) -> Any:
        return self.to(dtype) if self.is_vector else splat(self.builder, self.to(dtype))

    def mask(self) -> Any:
        """A mask as it is, or the lanes below a count."""
        return self.llvm if self.is_vector else lanes_below(self.builder, self.integer)

    def items(self) -> list[Value]:
        return [
            Value(self.context, self.builder, kind, self.builder.extract_value(self.llvm, place))
            for place, kind in enumerate(self.kind)
        ]


def lanes_below(builder: Any, count: Any) -> Any:
    at_most = call(builder, "llvm.smin.i64", I64, count, I64(LANES))
    clamped = builder.trunc(call(builder, "llvm.smax.i64", I64, at_most, I64(0)), I32)
    mask = builder.icmp_signed("<", lane_numbers(), splat(builder, clamped))
    mask.lane_count = count  # so that a whole vector need not build its mask to know it
    return mask


def _is_full(builder: Any, mask: Any) -> Any:
    if (count := getattr(mask, "lane_count", None)) is not None:
        return builder.icmp_signed(">=", count, I64(LANES))
    bits = builder.bitcast(mask, ir.IntType(LANES))
    return builder.icmp_signed("==", bits, bits.type(-1))


def first_that_holds(builder: Any, *branches: tuple[Any, Any]) -> Any:
    """Each branch is a condition, or None for the last, and what computes its value."""
    done, arrivals = builder.append_basic_block(), []
    for condition, compute in branches:
        following = done
        if condition is not None:
            taken, following = builder.append_basic_block(), builder.append_basic_block()
            builder.cbranch(condition, taken, following).set_weights([20, 1])
            builder.position_at_end(taken)
        arrivals.append((compute(), builder.block))
        builder.branch(done)
        builder.position_at_end(following)
    result = builder.phi(arrivals[0][0].type)
    for value, block in arrivals:
        result.add_incoming(value, block)
    return result


class Elements:
    """Values go in and come out in the array's stored dtype."""

    def __init__(self, array: Value) -> None:
        if not isinstance(array.kind, types.Array) or array.kind.layout != "C":
            raise TypeError(f"Flat indices need a C-order array, not {array.kind}.")
        self.context, self.builder = array.context, array.builder
        self.dtype = dtype_of(array.kind)
        self._fields = self.context.make_array(array.kind)(self.context, self.builder, array.llvm)
        self._element = ir.IntType(8) if self.dtype == BOOL else scalar_type(self.dtype)
        self._vector = ir.VectorType(self._element, LANES)
        self._alignment = I32(self.dtype.itemsize)

    def pointer(self, index: Any) -> Any:
        data = self.builder.bitcast(self._fields.data, self._element.as_pointer())
        return self.builder.gep(data, [index])

    def get(self, index: Any) -> Any:
        self._check(splat(self.builder, index))
        return self._from_memory(self.builder.load(self.pointer(index)))

    def put(self, index: Any, value: Any) -> None:
        self._check(splat(self.builder, index))
        self.builder.store(self._to_memory(value, self._element), self.pointer(index))

    def load(self, index: Any, mask: Any = None) -> Any:
        pointer = self._vector_pointer(index, mask)
        name = f"llvm.masked.load.{suffix(self._vector)}.p0"

        def whole() -> Any:
            return self._from_memory(self.builder.load(pointer, align=self.dtype.itemsize))

        if mask is None:
            return whole()
        if self.dtype.itemsize in QUICK_MASKED_LOADS:
            return self._masked_read(name, pointer, mask)
        return first_that_holds(
            self.builder,
            (_is_full(self.builder, mask), whole),
            (None, lambda: self._masked_read(name, pointer, mask)),
        )

    def store(self, index: Any, value: Any, mask: Any = None) -> None:
        pointer, stored = self._vector_pointer(index, mask), self._to_memory(value, self._vector)
        builder, name = self.builder, f"llvm.masked.store.{suffix(self._vector)}.p0"
        if mask is None:
            builder.store(stored, pointer, align=self.dtype.itemsize)
        elif HAS_AVX512:
            call(builder, name, ir.VoidType(), stored, pointer, self._alignment, mask)
        else:  # a masked store takes up to ten times as long, whatever its mask
            with builder.if_else(_is_full(builder, mask), likely=True) as (full, partial):
                with full:
                    builder.store(stored, pointer, align=self.dtype.itemsize)
                with partial:
                    call(builder, name, ir.VoidType(), stored, pointer, self._alignment, mask)

    def stream(self, index: Any, value: Any) -> None:
        pointer, stored = self._vector_pointer(index, None), self._to_memory(value, self._vector)
        write = self.builder.store(stored, pointer, align=min(64, LANES * self.dtype.itemsize))
        write.set_metadata("nontemporal", self.builder.module.add_metadata([I32(1)]))

    def gather(self, base: Any, offsets: Any, mask: Any = None) -> Any:
        builder = self.builder
        self._check(builder.add(splat(builder, base), offsets), mask)
        start = splat(builder, builder.ptrtoint(self.pointer(base), I64))
        distances = builder.mul(offsets, splat(builder, I64(self.dtype.itemsize)))
        pointer_vector = ir.VectorType(self._element.as_pointer(), LANES)
        pointers = builder.inttoptr(builder.add(start, distances), pointer_vector)
        name = f"llvm.masked.gather.{suffix(self._vector)}.v{LANES}p0"
        return self._masked_read(name, pointers, _MASK([1] * LANES) if mask is None else mask)

    def row_at(self, origin: Any, step: Any) -> tuple[Any, Any]:
        """The address and the length of what `rows_at` gives."""
        builder = self.builder
        with builder.goto_entry_block():
            copies = builder.alloca(self._vector)
        self._check(splat(builder, origin))
        builder.store(splat(builder, builder.load(self.pointer(origin))), copies)
        is_broadcast = builder.icmp_signed("==", step, I64(0))
        first = builder.bitcast(copies, self._element.as_pointer())
        data = builder.select(is_broadcast, first, self.pointer(I64(0)))
        length = builder.select(is_broadcast, I64(LANES), self._fields.nitems)
        return builder.bitcast(data, self._fields.data.type), length

    def load_strided(self, index: Any, step: Any, count: Any) -> Any:
        """Chooses at run time, so that one kernel serves every broadcast and view."""
        builder = self.builder
        is_dense = builder.icmp_signed("==", step, I64(1))
        is_whole = builder.icmp_signed(">=", count, I64(LANES))
        is_near = builder.icmp_unsigned("<=", step, I64(WIDEST_PICKED_STEP))

        def offsets() -> Any:
            return builder.mul(lane_numbers(I64), splat(builder, step))

        def picked() -> Any:
            self._check(builder.add(splat(builder, index), offsets()))
            first = self.pointer(index)
            return self._from_memory(load_spaced(builder, first, self.dtype.itemsize, step))

        branches = [
            (builder.and_(is_dense, is_whole), lambda: self.load(index)),
            (builder.icmp_signed("==", step, I64(0)), lambda: splat(builder, self.get(index))),
            (is_dense, lambda: self.load(index, lanes_below(builder, count))),
        ]
        if WIDEST_PICKED_STEP > 1:
            branches.append((builder.and_(is_near, is_whole), picked))
        branches.append((None, lambda: self.gather(index, offsets(), lanes_below(builder, count))))
        return first_that_holds(builder, *branches)

    def _masked_read(self, name: str, pointer: Any, mask: Any) -> Any:
        zeros = self._vector(None)
        read = call(self.builder, name, self._vector, pointer, self._alignment, mask, zeros)
        return self._from_memory(read)

    def _vector_pointer(self, index: Any, mask: Any) -> Any:
        if self.context.enable_boundscheck:
            self._check(self.builder.add(splat(self.builder, index), lane_numbers(I64)), mask)
        return self.builder.bitcast(self.pointer(index), self._vector.as_pointer())

    def _check(self, indices: Any, mask: Any = None) -> None:
        if not self.context.enable_boundscheck:
            return
        builder = self.builder
        outside = builder.icmp_unsigned(">=", indices, splat(builder, self._fields.nitems))
        outside = outside if mask is None else builder.and_(outside, mask)
        bits = builder.bitcast(outside, ir.IntType(LANES))
        with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely=False):
            self.context.call_conv.return_user_exc(builder, IndexError, ("out of bounds",))

    def _from_memory(self, value: Any) -> Any:
        if self.dtype != BOOL:
            return value
        return self.builder.icmp_unsigned("!=", value, value.type(None))

    def _to_memory(self, value: Any, kind: Any) -> Any:
        return self.builder.zext(value, kind) if self.dtype == BOOL else value
