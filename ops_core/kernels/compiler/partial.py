"""The first few lanes of a vector, where the processor's masked access is slow or missing."""

from typing import Any

from ops_core.kernels.compiler.emit import I64, call, lanes_of, pieces

_PAGE = 4096


def store_first(builder: Any, first: Any, vector: Any, count: Any, itemsize: int) -> None:
    """A piece for each bit of the count, which is below the vector's length."""
    count = call(builder, "llvm.smax.i64", I64, count, I64(0))
    while (size := lanes_of(vector) // 2) > 0:
        low, high = pieces(builder, vector, size)
        is_due = builder.icmp_unsigned("!=", builder.and_(count, I64(size)), I64(0))
        before = builder.block
        with builder.if_then(is_due):
            at = builder.gep(first, [builder.and_(count, I64(-2 * size))])
            builder.store(low, builder.bitcast(at, low.type.as_pointer()), align=itemsize)
            stored = builder.block
        vector = builder.phi(low.type)
        vector.add_incoming(low, before)
        vector.add_incoming(high, stored)


def may_overread(builder: Any, pointer: Any, count: Any, nbytes: int) -> Any:
    """Whether a whole vector lies on one page with an element that is to be read."""
    within = builder.and_(builder.ptrtoint(pointer, I64), I64(_PAGE - 1))
    fits = builder.icmp_unsigned("<=", within, I64(_PAGE - nbytes))
    return builder.and_(fits, builder.icmp_signed(">", count, I64(0)))
