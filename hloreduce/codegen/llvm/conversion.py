"""How kernels hold each element type, and the conversions among them.

f16 and bf16 are held as their 16 bits. Arithmetic widens them to f32 and rounds its result.
"""

from __future__ import annotations

import math

from hloreduce.codegen.llvm.code import Code, Type, Var, constant
from hloreduce.ir.attributes import Dense
from hloreduce.ir.types import BF16, F16, F32, F64, I1, ElementType, Kind


def register_scalar(element: ElementType) -> str:
    return "float" if element == F32 else "double" if element == F64 else f"i{element.bits}"


def memory_scalar(element: ElementType) -> str:
    return "i8" if element == I1 else register_scalar(element)


def literal(code: Code, value: Dense, lanes: int) -> Var:
    """A scalar literal in every lane, with its very bits."""
    element = value.type.element
    if element in (F32, F64) and not math.isnan(value.elements[0]):
        return constant(Type(register_scalar(element), lanes), float(value.elements[0]))
    bits = constant(Type(f"i{element.bits}", lanes), int(value.elements.view(f"u{element.dtype.itemsize}")[0]))
    return code.cast("bitcast", bits, register_scalar(element))


def widen(code: Code, value: Var, element: ElementType) -> Var:
    """A value that LLVM can compute with: f16 and bf16 become f32."""
    if element == F16:
        return code.cast("fpext", code.cast("bitcast", value, "half"), "float")
    if element == BF16:
        return code.cast("bitcast", code.binary("shl", code.cast("zext", value, "i32"), 16), "float")
    return value


def round_to(code: Code, value: Var, element: ElementType) -> Var:
    """An f32 or f64 as the nearest value of a float type."""
    if element in (F32, F64):
        return code.cast("fpext" if element == F64 else "fptrunc", value, register_scalar(element))
    if value.type.scalar == "double":
        value = _round_to_odd(code, value)
    if element == F16:
        return code.cast("bitcast", code.cast("fptrunc", value, "half"), "i16")
    bits = code.cast("bitcast", value, "i32")
    odd = code.binary("and", code.binary("lshr", bits, 16), 1)
    nearest = code.binary("add", code.binary("add", bits, 0x7FFF), odd)
    bits = code.select(code.compare("uno", value, value), code.binary("or", bits, 0x400000), nearest)
    return code.cast("trunc", code.binary("lshr", bits, 16), "i16")


def _round_to_odd(code: Code, value: Var) -> Var:
    """An f64 as an f32 whose last bit records any loss, so that rounding it again is as good as rounding once."""
    nearest = code.cast("fptrunc", value, "float")
    back = code.cast("fpext", nearest, "double")
    overshot = code.compare("ogt", code.intrinsic("fabs", back), code.intrinsic("fabs", value))
    bits = code.binary("sub", code.cast("bitcast", nearest, "i32"), code.cast("zext", overshot, "i32"))
    bits = code.binary("or", bits, code.cast("zext", code.compare("one", back, value), "i32"))
    return code.cast("bitcast", bits, "float")


def convert(code: Code, value: Var, source: ElementType, target: ElementType) -> Var:
    """`stablehlo.convert`. Floats saturate on their way to an integer, and NaN gives 0."""
    if source == target:
        return value
    value, scalar = widen(code, value, source), register_scalar(target)
    if target == I1:
        return code.compare("une" if source.kind is Kind.FLOAT else "ne", value, 0)
    if source.kind is Kind.FLOAT:
        return round_to(code, value, target) if target.kind is Kind.FLOAT else _saturate(code, value, target)
    signed = source.kind is Kind.SIGNED
    if target.kind is not Kind.FLOAT:
        return code.resize(value, scalar, signed=signed)
    if target == BF16 and source.bits == 64:
        # Gather the bits that an f64 would round away into one that it keeps, so that bf16 rounds once.
        sticky = code.binary("add", code.binary("and", value, 0xFFF), 0xFFF)
        jammed = code.binary("and", code.binary("or", value, sticky), ~0xFFF)
        magnitude = code.intrinsic("abs", value, constant(Type("i1"), 0)) if signed else value
        value = code.select(code.compare("ugt", magnitude, 1 << 53), jammed, value)
    through = "double" if target == F64 or (target == BF16 and source.bits > 16) else "float"
    return round_to(code, code.cast("sitofp" if signed else "uitofp", value, through), target)


def _saturate(code: Code, value: Var, target: ElementType) -> Var:
    # LLVM's own saturating conversion is split into scalars on x86.
    low, high = target.bounds
    too_high = code.compare("oge", value, high + 1)
    inside = code.select(code.compare("olt", value, low), low, value)
    inside = code.select(code.compare("uge", value, high + 1), 0, inside)
    result = code.cast("fptosi" if target.kind is Kind.SIGNED else "fptoui", inside, register_scalar(target))
    return code.select(too_high, high, result)
