"""Scalar regions as LLVM instructions on vectors. No instruction carries a fast-math flag."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from hloreduce.codegen.llvm.code import Code, Type, Var, Vars, constant
from hloreduce.codegen.llvm.conversion import convert, literal, register_scalar, round_to, widen
from hloreduce.codegen.llvm.functions import Function, function_of
from hloreduce.codegen.llvm.lanes import Lanes
from hloreduce.ir.nodes import Op, Region, Value
from hloreduce.ir.ops import FUSED
from hloreduce.ir.types import F32, F64, ElementType, Kind
from hloreduce.ir.views import INDEX, LOAD

_FALSE = constant(Type("i1"), 0)

#: What an op becomes for (i1, signed, unsigned, float): an opcode, or an intrinsic if it starts with a dot.
_INSTRUCTIONS = {
    "add": ("or", "add", "add", "fadd"),
    "subtract": (None, "sub", "sub", "fsub"),
    "multiply": ("and", "mul", "mul", "fmul"),
    "divide": (None, None, None, "fdiv"),
    "maximum": ("or", ".smax", ".umax", ".maximum"),
    "minimum": ("and", ".smin", ".umin", ".minimum"),
    "and": ("and", "and", "and", None),
    "or": ("or", "or", "or", None),
    "xor": ("xor", "xor", "xor", None),
    "popcnt": (None, ".ctpop", ".ctpop", None),
    "abs": (None, None, None, ".fabs"),
    "floor": (None, None, None, ".floor"),
    "ceil": (None, None, None, ".ceil"),
    "round_nearest_even": (None, None, None, ".roundeven"),
    "round_nearest_afz": (None, None, None, ".round"),
    "sqrt": (None, None, None, ".sqrt"),
}
_SHIFTS = {"shift_left": "shl", "shift_right_logical": "lshr", "shift_right_arithmetic": "ashr"}
_COLUMNS = (Kind.BOOL, Kind.SIGNED, Kind.UNSIGNED, Kind.FLOAT)


def emit_region(
    code: Code,
    region: Region,
    arguments: Vars,
    lanes: int,
    read: Callable[[Op], Var] | None = None,
    known: Mapping[Value, Var] | None = None,
) -> Vars:
    """What `region` returns. `read` gives the value of a load or an index; results in `known` are not computed."""
    given = {**dict(zip(region.arguments, arguments, strict=True)), **(known or {})}
    if read is not None:
        given |= {op.result: read(op) for op in region.ops if op.name in (LOAD, INDEX)}
    ops = [op for op in region.ops if op.result not in given]
    width = min(lanes, _best_lanes(code, ops) or lanes)
    pieces = [
        _emit_ops(code, ops, {value: code.part(whole, start, width) for value, whole in given.items()}, width)
        for start in range(0, lanes, width)
    ]
    return [given.get(value) or code.join([piece[value] for piece in pieces]) for value in region.returns]


def _best_lanes(code: Code, ops: Sequence[Op]) -> int | None:
    """Without mask registers, LLVM packs and unpacks each comparison that is wider than one register."""
    compared = [op.operands[0].element for op in ops if op.name == "stablehlo.compare"]
    if code.traits.mask_registers or not compared:
        return None
    return code.traits.vector_bytes // min(max(e.dtype.itemsize, 4 * (e.kind is Kind.FLOAT)) for e in compared)


def _emit_ops(code: Code, ops: Sequence[Op], values: dict[Value, Var], lanes: int) -> dict[Value, Var]:
    producers = {op.result: op for op in ops}
    for op in ops:
        if op.name == "stablehlo.constant":
            values[op.result] = literal(code, op.attributes["value"], lanes)
        elif factors := _fused_factors(op, producers):
            values[op.result] = code.intrinsic("fma", *(values[value] for value in (*factors, op.operands[0])))
        else:
            values[op.result] = emit_op(
                code, op, [values[operand] for operand in op.operands], function_of(op, producers)
            )
    return values


def _fused_factors(op: Op, producers: Mapping[Value, Op]) -> tuple[Value, ...]:
    is_fused = FUSED in op.attributes and op.name == "stablehlo.add" and op.result.element in (F32, F64)
    product = producers.get(op.operands[1]) if is_fused else None
    return product.operands if product and product.name == "stablehlo.multiply" else ()


def emit_op(code: Code, op: Op, operands: Vars, function: Function | None) -> Var:
    """An elementwise op on vectors or on scalars."""
    name, element, result = op.name.partition(".")[2], op.operands[-1].element, op.result.element
    if name == "select":
        return code.select(*operands)
    if name == "convert":
        return convert(code, operands[0], element, result)
    if name == "bitcast_convert":
        return code.cast("bitcast", operands[0], register_scalar(result))
    if name == "compare":
        return _compare(code, op, element, *operands)
    if name in ("abs", "negate") and element.kind is Kind.FLOAT and element.bits == 16:
        return code.binary("and", operands[0], 0x7FFF) if name == "abs" else code.binary("xor", operands[0], 0x8000)
    wide = [widen(code, operand, element) for operand in operands]
    if function is None:
        value = _arithmetic(code, name, element.kind, wide)
    else:
        value = function.emit(*(Lanes(code, operand) for operand in wide)).var
    return round_to(code, value, result) if result.kind is Kind.FLOAT else value


def _arithmetic(code: Code, name: str, kind: Kind, operands: Vars) -> Var:
    instruction = _INSTRUCTIONS[name][_COLUMNS.index(kind)] if name in _INSTRUCTIONS else None
    if instruction is not None:
        return (
            code.intrinsic(instruction[1:], *operands) if instruction[0] == "." else code.binary(instruction, *operands)
        )
    if name == "square":
        return _arithmetic(code, "multiply", kind, [operands[0]] * 2)
    if name == "clamp":
        return _arithmetic(code, "minimum", kind, [_arithmetic(code, "maximum", kind, operands[:2]), operands[2]])
    if kind is Kind.FLOAT:
        return _float_rule(code, name, *operands)
    return _integer_rule(code, name, kind is Kind.SIGNED, operands[0], operands[-1])


def _float_rule(code: Code, name: str, x: Var) -> Var:
    one = constant(x.type, 1)
    match name:
        case "negate":
            return code.pure(x.type, f"fneg {x}", x)
        case "sign":
            return code.select(code.compare("one", x, 0), code.intrinsic("copysign", one, x), x)
        case "is_finite":
            return code.compare("olt", code.intrinsic("fabs", x), float("inf"))
        case "rsqrt":
            return code.binary("fdiv", one, code.intrinsic("sqrt", x))
    raise AssertionError(f"no rule for {name} on floats")


def _integer_rule(code: Code, name: str, signed: bool, x: Var, y: Var) -> Var:
    zero, bits = constant(x.type, 0), x.type.bits
    if name in _SHIFTS and y in (constant(y.type, count) for count in range(bits)):
        return code.binary(_SHIFTS[name], x, y)  # a guard, once hoisted, would hide from LLVM that the count is known
    match name:
        case "not":
            return code.binary("xor", x, -1)
        case "negate":
            return code.binary("sub", zero, x)
        case "abs":
            return code.intrinsic("abs", x, _FALSE)
        case "sign":
            return code.intrinsic("smin", code.intrinsic("smax", x, -1), 1)
        case "count_leading_zeros":
            return code.intrinsic("ctlz", x, _FALSE)
        case "shift_left" | "shift_right_logical":
            shifted = code.binary(_SHIFTS[name], x, y)
            return code.select(code.compare("ult", y, bits), shifted, zero)
        case "shift_right_arithmetic":
            return code.binary("ashr", x, code.intrinsic("umin", y, bits - 1))
        case "divide" | "remainder":
            return _divide(code, name == "divide", signed, x, y)
        case "power":
            return _power(code, signed, x, y)
    raise AssertionError(f"no rule for {name} on integers")


def _divide(code: Code, quotient: bool, signed: bool, x: Var, y: Var) -> Var:
    """As XLA divides: x / 0 is all ones, x % 0 is x, and the least integer over -1 wraps."""
    opcode = ("s" if signed else "u") + ("div" if quotient else "rem")
    if y.is_constant and y not in (constant(y.type, 0), constant(y.type, -1)):
        return code.binary(opcode, x, y)  # LLVM makes a multiplication of it
    trap = by_zero = code.compare("eq", y, 0)
    if signed:
        overflow = code.binary("and", code.compare("eq", x, 1 << (x.type.bits - 1)), code.compare("eq", y, -1))
        trap = code.binary("or", trap, overflow)
    y = code.select(trap, 1, y)
    if x.type.bits > 32:
        result = code.binary(opcode, x, y)
    else:  # no CPU divides vectors of integers, and a float twice as wide never rounds up to the next one
        real = register_scalar(F64 if x.type.bits > 16 else F32)
        ratio = code.binary("fdiv", *(code.cast(f"{opcode[0]}itofp", each, real) for each in (x, y)))
        result = code.cast(f"fpto{opcode[0]}i", ratio, x.type.scalar)
        result = result if quotient else code.binary("sub", x, code.binary("mul", result, y))
    return code.select(by_zero, -1 if quotient else x, result)


def _power(code: Code, signed: bool, base: Var, exponent: Var) -> Var:
    """By squaring. With a negative exponent, only the powers of 1 and -1 are not 0."""

    def one_bit(values: Vars) -> tuple[Vars, Var]:
        result, square, rest = values
        result = code.select(code.cast("trunc", rest, "i1"), code.binary("mul", result, square), result)
        rest = code.binary("lshr", rest, 1)
        return [result, code.binary("mul", square, square), rest], code.any_lane(code.compare("ne", rest, 0))

    result = code.repeat([constant(base.type, 1), base, exponent], one_bit)[0]
    if not signed:
        return result
    not_unit = code.compare("ne", code.intrinsic("abs", base, _FALSE), 1)
    return code.select(code.binary("and", code.compare("slt", exponent, 0), not_unit), 0, result)


def _compare(code: Code, op: Op, element: ElementType, left: Var, right: Var) -> Var:
    direction = op.attributes["comparison_direction"].lower()
    if element.kind is Kind.FLOAT:
        if op.attributes.get("compare_type") != "TOTALORDER":
            predicate = "une" if direction == "ne" else f"o{direction}"
            return code.compare(predicate, widen(code, left, element), widen(code, right, element))
        left, right = (_total_order_key(code, value, element.bits) for value in (left, right))
    sign = "" if direction in ("eq", "ne") else "s" if element.kind in Kind.SIGNED | Kind.FLOAT else "u"
    return code.compare(sign + direction, left, right)


def _total_order_key(code: Code, value: Var, width: int) -> Var:
    bits = code.cast("bitcast", value, f"i{width}")
    return code.binary("xor", bits, code.binary("lshr", code.binary("ashr", bits, width - 1), 1))
