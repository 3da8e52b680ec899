"""The code behind the declarations in `kernels.simd`."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ops_core.dtypes import INT32, INT64, is_float, widened
from ops_core.kernels import simd
from ops_core.kernels.compiler.access import Elements, Mask, Value, first_that_holds
from ops_core.kernels.compiler.emit import (
    I32,
    I64,
    Emitter,
    call,
    lanes_of,
    opaque,
    pieces,
    resized,
    scalar_type,
    splat,
)
from ops_core.kernels.compiler.entry import Reader
from ops_core.kernels.compiler.vectors import (
    VectorType,
    array_on,
    define_global,
    dtype_of,
    element_type,
)
from ops_core.kernels.runtime.signature import FLAT
from ops_core.kernels.target import HAS_AVX512, LANES, PERMUTES

_Code = Callable[..., Any]
_DEFINITIONS: list[tuple[Any, _Code, _Code]] = []


def _defines(declaration: Any, returns: _Code) -> Callable[[_Code], _Code]:
    """`returns` maps argument types to the result type; the code takes a builder and `Value`s."""

    def record(code: _Code) -> _Code:
        _DEFINITIONS.append((declaration, returns, code))
        return code

    return record


def register() -> None:
    for declaration, returns, code in _DEFINITIONS:

        def definition(*kinds: Any, returns: _Code = returns, code: _Code = code) -> Any:
            def generate(context: Any, builder: Any, *values: Any) -> Any:
                typed = zip(kinds, values, strict=True)
                return code(builder, *(Value(context, builder, *arg) for arg in typed))

            return returns(*kinds), generate

        define_global(declaration, definition)


def _nothing(*_: Any) -> Any:
    return types.none


def _integer(*_: Any) -> Any:
    return types.int64


def _scalar_like_first(model: Any, *_: Any) -> Any:
    return element_type(widened(dtype_of(model)))


def _vector_like_first(model: Any, *_: Any) -> Any:
    return VectorType(widened(dtype_of(model)))


def _mask(count: Value | None) -> Mask | None:
    return count.mask() if count else None


def _widen(elements: Elements, value: Any) -> Any:
    emitter = Emitter(elements.builder, lanes_of(value))
    return emitter.convert(value, elements.dtype, widened(elements.dtype))


@_defines(simd.get, _scalar_like_first)
def _get(builder: Any, array: Value, index: Value) -> Any:
    elements = Elements(array)
    return _widen(elements, elements.get(index.integer))


@_defines(simd.put, _nothing)
def _put(builder: Any, array: Value, index: Value, value: Value) -> None:
    elements = Elements(array)
    elements.put(index.integer, value.to(elements.dtype))


@_defines(simd.load, _vector_like_first)
def _load(
    builder: Any, array: Value, index: Value, count: Value | None = None, fill: Value | None = None
) -> Any:
    elements, mask = Elements(array), _mask(count)
    vector = _widen(elements, elements.load(index.integer, mask))
    if mask and fill:
        return builder.select(mask.lanes, vector, fill.vector(widened(elements.dtype)))
    return vector


@_defines(simd.store, _nothing)
def _store(
    builder: Any, array: Value, index: Value, value: Value, count: Value | None = None
) -> None:
    elements = Elements(array)
    elements.store(index.integer, value.vector(elements.dtype), _mask(count))


@_defines(simd.stream, _nothing)
def _stream(builder: Any, array: Value, index: Value, value: Value) -> None:
    elements = Elements(array)
    elements.stream(index.integer, value.vector(elements.dtype))


@_defines(simd.fence, _nothing)
def _fence(builder: Any) -> None:
    builder.fence("seq_cst")


@_defines(simd.load_strided, _vector_like_first)
def _load_strided(builder: Any, array: Value, index: Value, step: Value, count: Value) -> Any:
    elements = Elements(array)
    return _widen(elements, elements.load_strided(index.integer, step.integer, count.integer))


@_defines(simd.gather, _vector_like_first)
def _gather(
    builder: Any, array: Value, base: Value, offsets: Value, count: Value | None = None
) -> Any:
    elements = Elements(array)
    return _widen(elements, elements.gather(base.integer, offsets.integer, _mask(count)))


def _stored_vectors(arrays: Any, *_: Any) -> Any:
    return types.BaseTuple.from_types([VectorType(dtype_of(array)) for array in arrays])


@_defines(simd.load_each, _stored_vectors)
def _load_each(
    builder: Any, arrays: Value, origins: Value, steps: Value, index: Value, count: Value
) -> Any:
    sources = []
    for place, array in enumerate(arrays.items()):
        step = Elements(steps).get(I64(place))
        first = builder.add(Elements(origins).get(I64(place)), builder.mul(index.integer, step))
        sources.append((Elements(array), first, step))

    def each(load: _Code) -> _Code:
        kind = _stored_vectors(arrays.kind)
        return lambda: arrays.context.make_tuple(builder, kind, [load(*x) for x in sources])

    strided = each(lambda array, first, step: array.load_strided(first, step, count.integer))
    if len(sources) < 2:
        return strided()
    # One test for all, which LLVM can move out of a loop.
    tests = (builder.icmp_signed("==", step, I64(1)) for _, _, step in sources)
    are_dense = functools.reduce(builder.and_, tests)
    is_whole = builder.icmp_signed(">=", count.integer, I64(LANES))
    return first_that_holds(
        builder,
        (builder.and_(are_dense, is_whole), each(lambda array, first, _: array.load(first))),
        (are_dense, each(lambda array, first, _: array.load(first, count.mask()))),
        (None, strided),
    )


@_defines(simd.rows_at, lambda arrays, *_: arrays)
def _rows_at(builder: Any, arrays: Value, origins: Value, steps: Value, lanes: Value) -> Any:
    rows = []
    for place, array in enumerate(arrays.items()):
        origin, step = (Elements(table).get(I64(place)) for table in (origins, steps))
        data, length = Elements(array, lanes.kind.literal_value).row_at(origin, step)
        rows.append(array_on(array.context, builder, array.kind, data, [length]))
    return arrays.context.make_tuple(builder, arrays.kind, rows)


def _stored_bursts(arrays: Any, _: Any, lanes: Any) -> Any:
    kinds = [VectorType(dtype_of(array), lanes.literal_value) for array in arrays]
    return types.BaseTuple.from_types(kinds)


@_defines(simd.load_burst, _stored_bursts)
def _load_burst(builder: Any, arrays: Value, origins: Value, lanes: Value) -> Any:
    vectors = [
        Elements(array, lanes.kind.literal_value).load(Elements(origins).get(I64(place)))
        for place, array in enumerate(arrays.items())
    ]
    return arrays.context.make_tuple(builder, _stored_bursts(arrays.kind, 0, lanes.kind), vectors)


def _cut_bursts(bursts: Any) -> Any:
    vectors = types.BaseTuple.from_types([VectorType(burst.element) for burst in bursts])
    return types.UniTuple(vectors, bursts[0].lanes // LANES)


@_defines(simd.vectors_of, _cut_bursts)
def _vectors_of(builder: Any, bursts: Value) -> Any:
    kind, make = _cut_bursts(bursts.kind), functools.partial(bursts.context.make_tuple, builder)
    cut = zip(*(pieces(builder, burst.llvm, LANES) for burst in bursts.items()), strict=True)
    return make(kind, [make(kind.dtype, vectors) for vectors in cut])


def _targets(arrays: Value, values: Value) -> list[tuple[Elements, Any]]:
    pairs = zip(arrays.items(), values.items(), strict=True)
    vectors = [(array, value.vector(dtype_of(array.kind))) for array, value in pairs]
    return [(Elements(array, lanes_of(vector)), vector) for array, vector in vectors]


@_defines(simd.store_burst, _nothing)
def _store_burst(builder: Any, arrays: Value, index: Value, values: Value, streams: Value) -> None:
    targets = _targets(arrays, values)
    with builder.if_else(streams.llvm) as (streamed, cached):
        with streamed:
            for target, vector in targets:
                target.stream(index.integer, vector)
        with cached:
            for target, vector in targets:
                target.store(index.integer, vector)


@_defines(simd.store_each, _nothing)
def _store_each(
    builder: Any, arrays: Value, index: Value, values: Value, count: Value, streams: Value
) -> None:
    is_whole = builder.icmp_signed(">=", count.integer, I64(LANES))
    with builder.if_else(is_whole, likely=True) as (whole, partial):
        with whole:
            _store_burst(builder, arrays, index, values, streams)
        with partial:
            for target, vector in _targets(arrays, values):
                target.store(index.integer, vector, count.mask())


def _rows_like_first(model: Any, *_: Any) -> Any:
    return types.UniTuple(_vector_like_first(model), LANES)


@_defines(simd.load_rows, _rows_like_first)
def _load_rows(
    builder: Any,
    array: Value,
    index: Value,
    pitch: Value,
    rows: Value | None = None,
    count: Value | None = None,
) -> Any:
    elements, mask, at = Elements(array), _mask(count), index.integer
    vectors = []
    for row in range(1, LANES + 1):
        vectors.append(_widen(elements, elements.load(at, mask)))
        following = builder.add(at, pitch.integer)
        has_more = rows and builder.icmp_signed(">", rows.integer, I64(row))
        at = builder.select(has_more, following, at) if rows else following
    return array.context.make_tuple(builder, _rows_like_first(array.kind), vectors)


def _scattered(builder: Any, index: Value, offsets: Value) -> list[Any]:
    return [builder.add(index.integer, Elements(offsets).get(I64(k))) for k in range(LANES)]


@_defines(simd.load_scattered, _rows_like_first)
def _load_scattered(
    builder: Any, array: Value, index: Value, offsets: Value, count: Value | None = None
) -> Any:
    elements, mask = Elements(array), _mask(count)
    places = _scattered(builder, index, offsets)
    vectors = [_widen(elements, elements.load(at, mask)) for at in places]
    return array.context.make_tuple(builder, _rows_like_first(array.kind), vectors)


@_defines(simd.store_scattered, _nothing)
def _store_scattered(
    builder: Any,
    array: Value,
    index: Value,
    offsets: Value,
    values: Value,
    count: Value | None = None,
) -> None:
    elements, mask = Elements(array), _mask(count)
    for at, value in zip(_scattered(builder, index, offsets), values.items(), strict=True):
        elements.store(at, value.vector(elements.dtype), mask)


@_defines(simd.store_rows, _nothing)
def _store_rows(
    builder: Any,
    array: Value,
    index: Value,
    pitch: Value,
    values: Value,
    rows: Value | None = None,
    count: Value | None = None,
) -> None:
    elements, mask, at = Elements(array), _mask(count), index.integer
    done = builder.append_basic_block()
    for row, value in enumerate(values.items()):
        if rows:
            wanted = builder.append_basic_block()
            builder.cbranch(builder.icmp_signed(">", rows.integer, I64(row)), wanted, done)
            builder.position_at_end(wanted)
        elements.store(at, value.vector(elements.dtype), mask)
        at = builder.add(at, pitch.integer)
    builder.branch(done)
    builder.position_at_end(done)


def _permute_bytes(builder: Any, name: str, vector: Any, lanes: Any) -> Any:
    """Of eight lanes, with one or two bytes each."""
    kind, register = vector.type, ir.VectorType(ir.IntType(8), 16)
    places = builder.and_(lanes, kind([LANES - 1] * LANES))
    if kind.element.width == 8:
        operands = (resized(builder, each, 16) for each in (vector, places))
        return resized(builder, call(builder, name, register, *operands), LANES)
    places = builder.add(builder.mul(places, kind([0x0202] * LANES)), kind([0x0100] * LANES))
    operands = (builder.bitcast(each, register) for each in (vector, places))
    return builder.bitcast(call(builder, name, register, *operands), kind)


@_defines(simd.permute, lambda vector, _: vector)
def _permute(builder: Any, vector: Value, lanes: Value) -> Any:
    if isinstance(vector.kind, types.BaseTuple):
        each = [_permute(builder, item, lanes) for item in vector.items()]
        return vector.context.make_tuple(builder, vector.kind, each)
    if not is_float(dtype_of(vector.kind)):
        itemsize = dtype_of(vector.kind).itemsize
        name, kind = f"llvm.x86.{PERMUTES[itemsize]}", vector.llvm.type
        if itemsize < 4 and not HAS_AVX512:
            return _permute_bytes(builder, name, vector.llvm, lanes.llvm)
        return call(builder, name, kind, vector.llvm, lanes.llvm)
    # LLVM knows this pattern as one instruction, where the processor has it.
    numbers = builder.and_(lanes.llvm, lanes.llvm.type([LANES - 1] * LANES))
    result = vector.llvm
    for place in map(I32, range(LANES)):
        element = builder.extract_element(vector.llvm, builder.extract_element(numbers, place))
        result = builder.insert_element(result, element, place)
    return result


@_defines(simd.array_among, lambda _, __, model: types.Array(model.dtype, 1, "C"))
def _array_among(builder: Any, arrays: Value, place: Value, model: Value) -> Any:
    first, bases = (word.integer for word in arrays.items())
    holder = builder.add(first, builder.mul(place.integer, I64(8)))
    reader = Reader(arrays.context, builder, None, bases)
    return reader.items(holder, [(dtype_of(model.kind), FLAT)])[0]


def _field_places(builder: Any, index: Value, pitch: Value, size: int) -> list[Any]:
    return [builder.add(index.integer, builder.mul(pitch.integer, I64(k))) for k in range(size)]


def _lane_count(lanes: Value | None) -> int:
    return int(lanes.kind.literal_value) if lanes else LANES


def _define_field_reader(declaration: Any, item_type: _Code, read: _Code) -> None:
    def returns(array: Any, index: Any, pitch: Any, size: Any, *_: Any) -> Any:
        return types.BaseTuple.from_types([item_type(array)] * size.literal_value)

    @_defines(declaration, returns)
    def code(
        builder: Any,
        array: Value,
        index: Value,
        pitch: Value,
        size: Value,
        lanes: Value | None = None,
    ) -> Any:
        elements = Elements(array, _lane_count(lanes))
        places = _field_places(builder, index, pitch, size.kind.literal_value)
        items = [_widen(elements, read(elements, place)) for place in places]
        return array.context.make_tuple(builder, returns(array.kind, 0, 0, size.kind), items)


def _padded_load(elements: Elements, index: Any) -> Any:
    return resized(elements.builder, elements.load(index), LANES)


_define_field_reader(simd.load_fields, _vector_like_first, _padded_load)
_define_field_reader(simd.get_fields, _scalar_like_first, Elements.get)


@_defines(simd.store_fields, _nothing)
def _store_fields(
    builder: Any,
    array: Value,
    index: Value,
    pitch: Value,
    values: Value,
    lanes: Value | None = None,
) -> None:
    count, items = _lane_count(lanes), values.items()
    elements = Elements(array, count)
    for place, value in zip(_field_places(builder, index, pitch, len(items)), items, strict=True):
        elements.store(place, resized(builder, value.vector(elements.dtype), count))


@_defines(simd.prefetch, _nothing)
def _prefetch(builder: Any, array: Value, index: Value) -> None:
    pointer = builder.bitcast(Elements(array).pointer(index.integer), cgutils.voidptr_t)
    for_reading, into_every_level, of_data = I32(0), I32(3), I32(1)
    call(
        builder, "llvm.prefetch.p0", ir.VoidType(), pointer, for_reading, into_every_level, of_data
    )


@_defines(simd.prefetch_each, _nothing)
def _prefetch_each(builder: Any, arrays: Value, index: Value) -> None:
    for array in arrays.items():
        _prefetch(builder, array, index)


@_defines(simd.opaque, _integer)
def _opaque(builder: Any, value: Value) -> Any:
    return opaque(builder, value.integer)


@_defines(simd.splat, _vector_like_first)
def _splat(builder: Any, value: Value) -> Any:
    return splat(builder, value.llvm)


@_defines(simd.lane, _scalar_like_first)
def _lane(builder: Any, vector: Value, index: Value) -> Any:
    return builder.extract_element(vector.to(widened(dtype_of(vector.kind))), index.to(INT32))


@_defines(simd.mask_bits, _integer)
def _mask_bits(builder: Any, mask: Value) -> Any:
    return builder.zext(builder.bitcast(mask.llvm, ir.IntType(LANES)), I64)


@_defines(simd.scalar_like, _scalar_like_first)
def _scalar_like(builder: Any, model: Value, value: Value) -> Any:
    return value.to(widened(dtype_of(model.kind)))


def _stack_array(size: Any, model: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        raise TypeError("The size of a stack array must be a constant.")
    return types.Array(_scalar_like_first(model), 1, "C")


@_defines(simd.stack, _stack_array)
def _stack(builder: Any, size: Value, model: Value) -> Any:
    kind, length = _stack_array(size.kind, model.kind), size.kind.literal_value
    element = size.context.get_data_type(kind.dtype)
    with builder.goto_entry_block():
        memory = builder.alloca(ir.ArrayType(element, max(length, 1)))
        memory.align = 64
    data = builder.bitcast(memory, element.as_pointer())
    return array_on(size.context, builder, kind, data, [I64(length)])


@_defines(simd.address, _integer)
def _address(builder: Any, array: Value, index: Value) -> Any:
    return builder.ptrtoint(Elements(array).pointer(index.integer), I64)


@_defines(simd.call_native, _integer)
def _call_native(builder: Any, function: Value, *args: Value) -> Any:
    dtypes = [dtype_of(arg.kind) if is_float(dtype_of(arg.kind)) else INT64 for arg in args]
    values = [arg.to(dtype) for arg, dtype in zip(args, dtypes, strict=True)]
    if isinstance(function.kind, types.StringLiteral):
        return builder.sext(call(builder, function.kind.literal_value, I32, *values), I64)
    prototype = ir.FunctionType(I32, [scalar_type(dtype) for dtype in dtypes])
    pointer = builder.inttoptr(function.integer, prototype.as_pointer())
    return builder.sext(builder.call(pointer, values), I64)


@_defines(simd.atomic_load, _integer)
def _atomic_load(builder: Any, array: Value, index: Value) -> Any:
    return builder.load_atomic(Elements(array).pointer(index.integer), "seq_cst", 8)


@_defines(simd.atomic_exchange, _integer)
def _atomic_exchange(builder: Any, array: Value, index: Value, value: Value) -> Any:
    pointer = Elements(array).pointer(index.integer)
    return builder.atomic_rmw("xchg", pointer, value.integer, "seq_cst")


@_defines(simd.atomic_add, _integer)
def _atomic_add(builder: Any, array: Value, index: Value, value: Value) -> Any:
    pointer = Elements(array).pointer(index.integer)
    return builder.atomic_rmw("add", pointer, value.integer, "seq_cst")
