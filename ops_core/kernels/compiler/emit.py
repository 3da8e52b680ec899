"""Formulas to LLVM instructions, on scalars or on vectors."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ops_core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALVES,
    UINT16,
    DType,
    is_float,
)
from ops_core.kernels.lanes import floats, halves, quotients
from ops_core.kernels.lanes.basic import clamp
from ops_core.kernels.lanes.expr import Expr, cast, select
from ops_core.kernels.lanes.formula import Formula, Instruction, parameter
from ops_core.kernels.target import CONVERTS_FLOAT16, HAS_AVX512, HAS_FMA, LANES, VECTOR_REGISTERS

I32, I64 = ir.IntType(32), ir.IntType(64)
_FLOAT_TYPES = {FLOAT32: ir.FloatType(), FLOAT64: ir.DoubleType()}
_FLOAT_OPS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_BIT_OPS = {"and": "and_", "or": "or_", "xor": "xor", "not": "not_"}
# On bools, a sum is "or" and a product "and".
_BOOL_OPS = _BIT_OPS | {"add": "or_", "sub": "xor", "mul": "and_"}
_INTEGER_OPS = _BIT_OPS | {"add": "add", "sub": "sub", "mul": "mul", "shl": "shl"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
# Each is one instruction of AVX-512, with these immediate operands, and a rule anywhere else.
_EXPONENT_OPS: dict[str, tuple[str, tuple[int, ...], Callable[..., Expr]]] = {
    "scale": ("scalef", (), floats.scale_by_bits),
    "exponent": ("getexp", (), floats.exponent_by_bits),
    "significand": ("getmant", (0b1100,), floats.significand_by_bits),
}
_CURRENT_ROUNDING = 4


def scalar_type(dtype: DType) -> Any:
    """16-bit floats are carried as their bits."""
    return _FLOAT_TYPES.get(dtype) or ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    prototype = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), args)


def suffix(kind: Any) -> str:
    """How LLVM spells a type in the name of an intrinsic."""
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return str(kind.intrinsic_name)


def lanes_of(value: Any) -> int:
    """0 for a scalar."""
    return value.type.count if isinstance(value.type, ir.VectorType) else 0


def splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    undefined = ir.VectorType(value.type, lanes)(ir.Undefined)
    first = builder.insert_element(undefined, value, I32(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(I32, lanes)(None))


def lane_numbers(kind: Any = I32, lanes: int = LANES, first: int = 0) -> Any:
    return ir.VectorType(kind, lanes)(list(range(first, first + lanes)))


def opaque(builder: Any, value: Any) -> Any:
    """An integer or a pointer, of which LLVM then knows nothing."""
    return builder.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], True)


def pieces(builder: Any, vector: Any, lanes: int) -> list[Any]:
    numbers = (lane_numbers(I32, lanes, first) for first in range(0, lanes_of(vector), lanes))
    return [builder.shuffle_vector(vector, vector, each) for each in numbers]


def resized(builder: Any, vector: Any, lanes: int) -> Any:
    """Cut short, or filled up with zeros."""
    if lanes == lanes_of(vector):
        return vector
    numbers = [min(lane, lanes_of(vector)) for lane in range(lanes)]
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(I32, lanes)(numbers))


def _by_registers(builder: Any, lanes: int, emit: Callable[..., Any], *vectors: Any) -> Any:
    """For an instruction that LLVM cannot spread over several registers by itself."""
    parts = list(map(emit, *(pieces(builder, vector, lanes) for vector in vectors), strict=True))
    while len(parts) > 1:
        both = lane_numbers(I32, 2 * lanes_of(parts[0]))
        pairs = itertools.batched(parts, 2, strict=True)
        parts = [builder.shuffle_vector(*pair, both) for pair in pairs]
    return parts[0]


def _fenced(builder: Any, value: Any) -> Any:
    return call(builder, f"llvm.arithmetic.fence.{suffix(value.type)}", value.type, value)


def _pinned(builder: Any, vector: Any, dtype: DType) -> Any:
    """Through an empty instruction that keeps its place among loads and its like."""
    if VECTOR_REGISTERS > 16 or dtype.itemsize < 4:
        return vector

    def pin(part: Any) -> Any:
        result = builder.asm(ir.FunctionType(part.type, [part.type]), "", "=x,0", [part], True)
        result.attributes.add("readnone")  # so that equal work around it still merges
        return result

    return _by_registers(builder, 4 * LANES // dtype.itemsize, pin, vector)


class Emitter:
    def __init__(self, builder: Any, lanes: int) -> None:
        """With no lanes, it works on scalars."""
        self.builder, self.lanes = builder, lanes

    def formula(self, formula: Formula, args: Sequence[Any]) -> list[Any]:
        values, dtypes = list(args), list(formula.parameters)
        for condition, group in itertools.groupby(formula.instructions, _rare_condition):
            instructions = list(group)
            dtypes += [instruction.dtype for instruction in instructions]
            if condition is not None:
                choices = [[values[place] for place in each.args[1:]] for each in instructions]
                values += self._rarely(values[condition], choices)
                continue
            for op, dtype, places, detail in instructions:
                source = dtypes[places[-1]] if places else dtype
                operands = [values[place] for place in places]
                values.append(self._instruction(op, dtype, source, operands, detail))
        return [values[place] for place in formula.results]

    def convert(self, value: Any, source: DType, target: DType) -> Any:
        builder, kind = self.builder, self._type(target)
        if source == target:
            return value
        if source in HALVES:
            return self.convert(self._widen(value, source), FLOAT32, target)
        if target in HALVES:
            return self._narrow(value, source, target)
        if target == BOOL:
            return self._compare("ne", source, value, value.type(None))
        if is_float(source) and is_float(target):
            return (builder.fpext if target == FLOAT64 else builder.fptrunc)(value, kind)
        if is_float(source):
            return self._rule(_saturating(target), source, value)
        if is_float(target):
            return (builder.sitofp if source.kind == "i" else builder.uitofp)(value, kind)
        if scalar_type(source).width > scalar_type(target).width:
            return builder.trunc(value, kind)
        return (builder.sext if source.kind == "i" else builder.zext)(value, kind)

    def _instruction(
        self, op: str, dtype: DType, source: DType, operands: list[Any], detail: Any
    ) -> Any:
        builder = self.builder
        match op:
            case "constant":
                bits = ir.IntType(1 if dtype == BOOL else 8 * dtype.itemsize)(detail)
                value = builder.bitcast(bits, scalar_type(dtype))
                return splat(builder, value, self.lanes) if self.lanes else value
            case "lane_numbers":
                return lane_numbers()
            case "shuffle":
                return builder.shuffle_vector(*operands, ir.VectorType(I32, LANES)(list(detail)))
            case "pinned":
                return _pinned(builder, operands[0], dtype)
            case "unfolded":
                return _fenced(builder, operands[0]) if HAS_FMA else operands[0]
            case "lookup":
                return self._lookup(detail, operands[0])
            case "where":
                return builder.select(*operands)
            case "cast":
                return self.convert(operands[0], source, dtype)
            case "bitcast":
                return builder.bitcast(operands[0], self._type(dtype))
            case "to_integer":
                convert = builder.fptosi if dtype.kind == "i" else builder.fptoui
                return convert(operands[0], self._type(dtype))
        if source in HALVES:
            raise TypeError(f"{op} on {source} needs a cast to float32 first.")
        if op in _COMPARISONS:
            return self._compare(op, source, *operands)
        if op in ("libm", "libm_where"):
            name = detail + ("f" if dtype == FLOAT32 else "")
            if op == "libm":
                operands = [
                    self._instruction("constant", BOOL, BOOL, [], 1),
                    operands[0],
                    *operands,
                ]
            return self._libm(name, *operands)
        if op == "rem":
            return self._rule(quotients.remainder, dtype, *operands)
        if op in _EXPONENT_OPS:
            name, immediates, rule = _EXPONENT_OPS[op]
            if HAS_AVX512 and self.lanes:
                return self._avx512(name, dtype, operands, immediates)
            return self._rule(rule, dtype, *operands)
        if op == "fma" and is_float(dtype) and self.lanes > LANES:
            # Short of registers, LLVM would finish one before it began the next.
            return _pinned(builder, self._float(op, operands), dtype)
        return self._float(op, operands) if is_float(dtype) else self._integer(op, dtype, operands)

    def _float(self, op: str, operands: list[Any]) -> Any:
        if op in _FLOAT_OPS:
            return getattr(self.builder, _FLOAT_OPS[op])(*operands)
        if op == "neg":
            return self.builder.fneg(operands[0])
        kind = operands[0].type
        name = "fmuladd" if op == "fma" else op
        return call(self.builder, f"llvm.{name}.{suffix(kind)}", kind, *operands)

    def _integer(self, op: str, dtype: DType, operands: list[Any]) -> Any:
        builder, signed = self.builder, dtype.kind == "i"
        match op:
            case "div":
                return self._rule(quotients.integer_quotient, dtype, *operands)
            case "unchecked_div":
                return (builder.sdiv if signed else builder.udiv)(*operands)
            case "shr":
                return (builder.ashr if signed else builder.lshr)(*operands)
            case "neg":
                return builder.sub(operands[0].type(None), operands[0])
            case "fma":
                return builder.add(builder.mul(*operands[:2]), operands[2])
            case "floor" | "ceil" | "trunc" | "rint":
                return operands[0]
        return getattr(builder, (_BOOL_OPS if dtype == BOOL else _INTEGER_OPS)[op])(*operands)

    def _compare(self, op: str, dtype: DType, a: Any, b: Any) -> Any:
        builder = self.builder
        if is_float(dtype):
            compare = builder.fcmp_unordered if op == "ne" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if dtype.kind == "i" else builder.icmp_unsigned
        return compare(_COMPARISONS[op], a, b)

    def _libm(self, name: str, needed: Any, otherwise: Any, *operands: Any) -> Any:
        """A loop, laid out as the unlikely path, over the lanes that are `needed`."""
        builder, before = self.builder, self.builder.block
        lanes, loop, after = self._branch_if_any(needed)
        none = lanes.type(0)

        builder.position_at_end(loop)
        pending, partial = builder.phi(lanes.type), builder.phi(otherwise.type)
        if self.lanes:
            lane = builder.cttz(pending, ir.IntType(1)(1))
            scalars = [builder.extract_element(operand, lane) for operand in operands]
            value = call(builder, name, otherwise.type.element, *scalars)
            patched = builder.insert_element(partial, value, lane)
        else:
            patched = call(builder, name, otherwise.type, *operands)
        rest = builder.and_(pending, builder.sub(pending, lanes.type(1)))
        builder.cbranch(builder.icmp_unsigned("!=", rest, none), loop, after)

        builder.position_at_end(after)
        result = builder.phi(otherwise.type)
        merges = (pending, lanes, rest), (partial, otherwise, patched), (result, otherwise, patched)
        for phi, from_before, from_loop in merges:
            phi.add_incoming(from_before, before)
            phi.add_incoming(from_loop, loop)
        return result

    def _rarely(self, condition: Any, choices: list[list[Any]]) -> list[Any]:
        """LLVM moves what only the unlikely path needs into it."""
        builder, before = self.builder, self.builder.block
        _, rare, after = self._branch_if_any(condition)
        builder.position_at_end(rare)
        chosen = [builder.select(condition, *choice) for choice in choices]
        builder.branch(after)
        builder.position_at_end(after)
        results = [builder.phi(value.type) for value in chosen]
        for result, value, (_, usual) in zip(results, chosen, choices, strict=True):
            result.add_incoming(usual, before)
            result.add_incoming(value, rare)
        return results

    def _branch_if_any(self, condition: Any) -> tuple[Any, Any, Any]:
        """A bit for each lane, the unlikely block, and the one that follows."""
        builder = self.builder
        bits = builder.bitcast(condition, ir.IntType(self.lanes or 1))
        rare, after = builder.append_basic_block("rare"), builder.append_basic_block("after_rare")
        is_any = builder.icmp_unsigned("!=", bits, bits.type(0))
        builder.cbranch(is_any, rare, after).set_weights([1, 9999])
        return bits, rare, after

    def _avx512(
        self, name: str, dtype: DType, operands: list[Any], immediates: tuple[int, ...]
    ) -> Any:
        width = 64 // dtype.itemsize
        intrinsic = f"llvm.x86.avx512.mask.{name}.{'ps' if dtype == FLOAT32 else 'pd'}.512"

        def emit(*parts: Any) -> Any:
            unmasked = parts[0], ir.IntType(width)(-1), I32(_CURRENT_ROUNDING)
            args = *parts, *map(I32, immediates), *unmasked
            return call(self.builder, intrinsic, parts[0].type, *args)

        return _by_registers(self.builder, width, emit, *operands)

    def _lookup(self, table: Sequence[float], index: Any) -> Any:
        """One of 32 float32, by the last five bits of the index. Vectors need AVX-512."""
        if not self.lanes:
            values = ir.VectorType(ir.FloatType(), len(table))(list(table))
            return self.builder.extract_element(values, self.builder.and_(index, I32(31)))
        kind, name = ir.VectorType(ir.FloatType(), LANES), "llvm.x86.avx512.vpermi2var.ps.512"
        low, high = kind(list(table[:LANES])), kind(list(table[LANES:]))
        return _by_registers(
            self.builder, LANES, lambda part: call(self.builder, name, kind, low, part, high), index
        )

    def _widen(self, bits: Any, source: DType) -> Any:
        if source == BFLOAT16:
            return self._rule(halves.widen_bfloat16, UINT16, bits)
        if not CONVERTS_FLOAT16:
            return self._rule(halves.widen_float16, UINT16, bits)
        half = self.builder.bitcast(bits, self._shaped(ir.HalfType()))
        wide = self.builder.fpext(half, self._type(FLOAT32))
        # Without the fence LLVM narrows `floor` and its like to float16, one lane at a time.
        return _fenced(self.builder, wide)

    def _narrow(self, value: Any, source: DType, target: DType) -> Any:
        if source != FLOAT32:
            value = self._rule(halves.round_to_odd, FLOAT64, self.convert(value, source, FLOAT64))
        if target == BFLOAT16:
            return self._rule(halves.narrow_bfloat16, FLOAT32, value)
        if not CONVERTS_FLOAT16:
            return self._rule(halves.narrow_float16, FLOAT32, value)
        half = self.builder.fptrunc(value, self._shaped(ir.HalfType()))
        return self.builder.bitcast(half, self._type(FLOAT16))

    def _rule(self, rule: Callable[..., Expr], dtype: DType, *args: Any) -> Any:
        parameters = [parameter(dtype) for _ in args]
        return self.formula(Formula.of(parameters, [rule(*parameters)]), args)[0]

    def _type(self, dtype: DType) -> Any:
        return self._shaped(scalar_type(dtype))

    def _shaped(self, scalar: Any) -> Any:
        return ir.VectorType(scalar, self.lanes) if self.lanes else scalar


def _rare_condition(instruction: Instruction) -> int | None:
    return instruction.args[0] if instruction.op == "rarely" else None


@functools.cache
def _saturating(target: DType) -> Callable[[Expr], Expr]:
    """LLVM's own saturating conversion works one lane at a time on x86."""
    lowest, highest = np.iinfo(target).min, np.iinfo(target).max

    def rule(x: Expr) -> Expr:
        if target.itemsize < x.dtype.itemsize:  # then the float holds both bounds exactly
            clamped = clamp(select(x == x, x, 0.0), float(lowest), float(highest))
            return Expr("to_integer", target, (clamped,))
        too_high = x >= float(highest + 1)
        inside = select(x > float(lowest), x, select(x == x, float(lowest), 0.0))
        converted = Expr("to_integer", target, (select(too_high, 0.0, inside),))
        return select(too_high, cast(highest, target), converted)

    return rule
