"""Reading and writing an array's elements, one at a time or a vector at a time."""

from typing import Any, NamedTuple, Self

from llvmlite import ir
from numba import types

from ops_core.dtypes import BOOL, INT64, DType
from ops_core.kernels.compiler.emit import (
    I32,
    I64,
    Emitter,
    call,
    lane_numbers,
    lanes_of,
    opaque,
    pieces,
    scalar_type,
    splat,
    suffix,
)
from ops_core.kernels.compiler.partial import may_overread, store_first
from ops_core.kernels.compiler.vectors import VectorType, dtype_of
from ops_core.kernels.compiler.windows import load_spaced
from ops_core.kernels.target import HAS_AVX512, LANES, QUICK_MASKED_LOADS, WIDEST_PICKED_STEP


class Mask(NamedTuple):
    lanes: Any
    length: Any = None  # if they are the lanes below it: then a whole vector need not build them

    @classmethod
    def below(cls, builder: Any, count: Any) -> Self:
        at_most = call(builder, "llvm.smin.i64", I64, count, I64(LANES))
        clamped = builder.trunc(call(builder, "llvm.smax.i64", I64, at_most, I64(0)), I32)
        return cls(builder.icmp_signed("<", lane_numbers(), splat(builder, clamped)), count)

    def is_full(self, builder: Any) -> Any:
        if self.length is not None:
            return builder.icmp_signed(">=", self.length, I64(LANES))
        bits = builder.bitcast(self.lanes, ir.IntType(LANES))
        return builder.icmp_signed("==", bits, bits.type(-1))


_EVERY_LANE = Mask(ir.VectorType(ir.IntType(1), LANES)([1] * LANES))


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
        emitter = Emitter(self.builder, lanes_of(self.llvm))
        return emitter.convert(self.llvm, dtype_of(self.kind), dtype)

    def vector(self, dtype: DType) -> Any:
        return self.to(dtype) if self.is_vector else splat(self.builder, self.to(dtype))

    def mask(self) -> Mask:
        """A mask as it is, or the lanes below a count."""
        return Mask(self.llvm) if self.is_vector else Mask.below(self.builder, self.integer)

    def items(self) -> list[Value]:
        return [
            Value(self.context, self.builder, kind, self.builder.extract_value(self.llvm, place))
            for place, kind in enumerate(self.kind)
        ]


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
    """Values go in and come out in the array's stored dtype. Only `LANES` lanes take a mask."""

    def __init__(self, array: Value, lanes: int = LANES) -> None:
        if not isinstance(array.kind, types.Array) or array.kind.layout != "C":
            raise TypeError(f"Flat indices need a C-order array, not {array.kind}.")
        self.context, self.builder = array.context, array.builder
        self.dtype = dtype_of(array.kind)
        self._fields = self.context.make_array(array.kind)(self.context, self.builder, array.llvm)
        self._element = ir.IntType(8) if self.dtype == BOOL else scalar_type(self.dtype)
        self._vector = ir.VectorType(self._element, lanes)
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

    def load(self, index: Any, mask: Mask | None = None) -> Any:
        pointer = self._vector_pointer(index, mask)
        name = f"llvm.masked.load.{suffix(self._vector)}.p0"

        def whole() -> Any:
            return self._from_memory(self.builder.load(pointer, align=self.dtype.itemsize))

        if mask is None:
            return whole()
        if self.dtype.itemsize in QUICK_MASKED_LOADS:
            return self._masked_read(name, pointer, mask)
        builder = self.builder

        def overread() -> Any:
            vector = builder.load(opaque(builder, pointer), align=self.dtype.itemsize)
            return self._from_memory(builder.select(mask.lanes, vector, self._vector(None)))

        branches = [(mask.is_full(builder), whole)]
        if mask.length is not None:
            nbytes = LANES * self.dtype.itemsize
            branches.append((may_overread(builder, pointer, mask.length, nbytes), overread))
        branches.append((None, lambda: self._masked_read(name, pointer, mask)))
        return first_that_holds(builder, *branches)

    def store(self, index: Any, value: Any, mask: Mask | None = None) -> None:
        pointer, stored = self._vector_pointer(index, mask), self._to_memory(value, self._vector)
        builder, name = self.builder, f"llvm.masked.store.{suffix(self._vector)}.p0"

        def whole() -> None:
            builder.store(stored, pointer, align=self.dtype.itemsize)

        def masked(lanes: Any) -> None:
            call(builder, name, ir.VoidType(), stored, pointer, self._alignment, lanes)

        if mask is None:
            whole()
        elif HAS_AVX512:
            masked(mask.lanes)
        else:  # a masked store takes up to ten times as long, whatever its mask
            with builder.if_else(mask.is_full(builder), likely=True) as (full, partial):
                with full:
                    whole()
                with partial:
                    if mask.length is None:
                        masked(mask.lanes)
                    else:
                        first = self.pointer(index)
                        store_first(builder, first, stored, mask.length, self.dtype.itemsize)

    def stream(self, index: Any, value: Any) -> None:
        """The address need only be aligned to `LANES` elements."""
        builder, first = self.builder, self._vector_pointer(index, None)
        for place, part in enumerate(pieces(builder, self._to_memory(value, self._vector), LANES)):
            pointer = builder.gep(builder.bitcast(first, part.type.as_pointer()), [I64(place)])
            write = builder.store(part, pointer, align=min(64, LANES * self.dtype.itemsize))
            write.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    def gather(self, base: Any, offsets: Any, mask: Mask | None = None) -> Any:
        builder = self.builder
        self._check(builder.add(splat(builder, base), offsets), mask)
        start = splat(builder, builder.ptrtoint(self.pointer(base), I64))
        distances = builder.mul(offsets, splat(builder, I64(self.dtype.itemsize)))
        pointer_vector = ir.VectorType(self._element.as_pointer(), LANES)
        pointers = builder.inttoptr(builder.add(start, distances), pointer_vector)
        name = f"llvm.masked.gather.{suffix(self._vector)}.v{LANES}p0"
        return self._masked_read(name, pointers, mask or _EVERY_LANE)

    def row_at(self, origin: Any, step: Any) -> tuple[Any, Any]:
        """The address and the length of what `rows_at` gives."""
        builder = self.builder
        with builder.goto_entry_block():
            copies = builder.alloca(self._vector)
            copies.align = 64
        self._check(splat(builder, origin))
        lanes = self._vector.count
        builder.store(splat(builder, builder.load(self.pointer(origin)), lanes), copies, align=64)
        is_broadcast = builder.icmp_signed("==", step, I64(0))
        first = builder.bitcast(copies, self._element.as_pointer())
        data = builder.select(is_broadcast, first, self.pointer(I64(0)))
        length = builder.select(is_broadcast, I64(lanes), self._fields.nitems)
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
            (is_dense, lambda: self.load(index, Mask.below(builder, count))),
        ]
        if WIDEST_PICKED_STEP > 1:
            branches.append((builder.and_(is_near, is_whole), picked))
        branches.append((None, lambda: self.gather(index, offsets(), Mask.below(builder, count))))
        return first_that_holds(builder, *branches)

    def _masked_read(self, name: str, pointer: Any, mask: Mask) -> Any:
        zeros = self._vector(None)
        read = call(self.builder, name, self._vector, pointer, self._alignment, mask.lanes, zeros)
        return self._from_memory(read)

    def _vector_pointer(self, index: Any, mask: Mask | None) -> Any:
        if self.context.enable_boundscheck:
            lanes = self._vector.count
            first = splat(self.builder, index, lanes)
            self._check(self.builder.add(first, lane_numbers(I64, lanes)), mask)
        return self.builder.bitcast(self.pointer(index), self._vector.as_pointer())

    def _check(self, indices: Any, mask: Mask | None = None) -> None:
        if not self.context.enable_boundscheck:
            return
        builder, lanes = self.builder, lanes_of(indices)
        outside = builder.icmp_unsigned(">=", indices, splat(builder, self._fields.nitems, lanes))
        outside = outside if mask is None else builder.and_(outside, mask.lanes)
        bits = builder.bitcast(outside, ir.IntType(lanes))
        with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely=False):
            self.context.call_conv.return_user_exc(builder, IndexError, ("out of bounds",))

    def _from_memory(self, value: Any) -> Any:
        if self.dtype != BOOL:
            return value
        return self.builder.icmp_unsigned("!=", value, value.type(None))

    def _to_memory(self, value: Any, kind: Any) -> Any:
        return self.builder.zext(value, kind) if self.dtype == BOOL else value
