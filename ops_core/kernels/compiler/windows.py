"""Elements that lie a few apart, picked from the vectors that they span: quicker than a gather."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from ops_core.kernels.compiler.emit import I32, I64, call, lane_numbers, opaque, splat
from ops_core.kernels.target import LANES, PERMUTES

_WORDS = ir.VectorType(I32, LANES)


def load_spaced(builder: Any, first: Any, itemsize: int, step: Any) -> Any:
    """`LANES` elements from the pointer `first` on, `step` (2 or more) apart."""
    element = first.type.pointee
    # So that LLVM spends no registers on this path in the loops that do not take it.
    first = opaque(builder, first)
    if itemsize <= 4:
        bits = ir.IntType(8 * itemsize)
        places = builder.mul(lane_numbers(), splat(builder, builder.trunc(step, I32)))
        span = builder.add(builder.mul(step, I64(LANES - 1)), I64(1))
        (words,) = _picked(builder, [builder.bitcast(first, bits.as_pointer())], places, span)
        narrowed = builder.trunc(words, ir.VectorType(bits, LANES))
        return builder.bitcast(narrowed, ir.VectorType(element, LANES))
    # Each half of the result is a vector of words, which come in pairs.
    pairs = _WORDS([lane - lane % 2 for lane in range(LANES)])
    places = builder.mul(pairs, splat(builder, builder.trunc(step, I32)))
    places = builder.add(places, _WORDS([lane % 2 for lane in range(LANES)]))
    span = builder.add(builder.mul(step, I64(LANES - 2)), I64(2))
    middle = builder.gep(first, [builder.mul(step, I64(LANES // 2))])
    starts = [builder.bitcast(start, I32.as_pointer()) for start in (first, middle)]
    both = ir.VectorType(I32, 2 * LANES)(list(range(2 * LANES)))
    words = builder.shuffle_vector(*_picked(builder, starts, places, span), both)
    return builder.bitcast(words, ir.VectorType(element, LANES))


def _picked(builder: Any, starts: Sequence[Any], places: Any, span: Any) -> list[Any]:
    """After each start, the integers at `places` as words.

    The last window is read first. It overlaps the others, so that it ends where `span` does.
    """

    def window(start: Any, offset: Any, lanes: Any) -> Any:
        vector = ir.VectorType(start.type.pointee, LANES)
        pointer = builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())
        words = builder.zext(builder.load(pointer, align=1), _WORDS)
        return call(builder, f"llvm.x86.{PERMUTES[4]}", _WORDS, words, lanes)

    last = builder.sub(span, I64(LANES))
    in_last = builder.sub(places, splat(builder, builder.trunc(last, I32)))
    is_before = builder.icmp_signed("<", in_last, _WORDS(None))
    initial = [I64(0), builder.select(is_before, places, _WORDS([-1] * LANES)), is_before]
    initial += [window(start, last, in_last) for start in starts]
    entry, loop, done = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    offset, lanes, is_due, *found = carried = [builder.phi(value.type) for value in initial]
    # A lane is written until its own window has passed.
    found = [
        builder.select(is_due, window(start, offset, lanes), earlier)
        for start, earlier in zip(starts, found, strict=True)
    ]
    offset, lanes = builder.add(offset, I64(LANES)), builder.sub(lanes, _WORDS([LANES] * LANES))
    is_due = builder.icmp_signed(">=", lanes, _WORDS(None))
    for phi, before, after in zip(carried, initial, [offset, lanes, is_due, *found], strict=True):
        phi.add_incoming(before, entry)
        phi.add_incoming(after, loop)
    # The lanes end the loop, and not a count, or LLVM would unroll its few rounds.
    remaining = builder.bitcast(is_due, ir.IntType(LANES))
    builder.cbranch(builder.icmp_unsigned("!=", remaining, remaining.type(0)), loop, done)
    builder.position_at_end(done)
    return found
