"""The table of owned ops. Any op without a row here is foreign: it is carried as it is, and XLA runs it."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field

from hloreduce.ir.attributes import ArrayAttr, Dense, Symbol
from hloreduce.ir.nodes import Op
from hloreduce.ir.records import (
    ConvDimensionNumbers,
    DotAlgorithm,
    DotDimensionNumbers,
    GatherDimensionNumbers,
    ScatterDimensionNumbers,
)
from hloreduce.ir.types import KERNEL_TYPES, Kind, TensorType

_BITS = Kind.BOOL | Kind.INTEGER
_REAL = Kind.FLOAT | Kind.QUANTIZED
_INEXACT = _REAL | Kind.COMPLEX
_NUMBER = Kind.INTEGER | _INEXACT
_ANY = Kind.BOOL | _NUMBER

#: Up to this many elements, a window is folded as StableHLO's own interpreter does, rounding at every step.
SHORT_WINDOW = 16
#: From this many elements, XLA on a CPU hands a simple reduction, with its producers, to a library.
LEAST_FOR_YNNPACK = 4096


class KernelCode(enum.Enum):
    """What a kernel makes of an elementwise op."""

    VECTOR = enum.auto()
    SCALAR = enum.auto()  # one call to the C library for each float, so not worth fusing into a map
    NONE = enum.auto()


@dataclass(frozen=True)
class OpDef:
    """One owned op.

    `arity` is None for a variadic op, and `kinds` are the element kinds that its operands may have. `required` and
    `optional` give the Python type of each attribute. `numpy` names the ufunc that evaluates the op; without one,
    the interpreter has a rule under the op's name.
    """

    name: str
    arity: int | None
    kinds: Kind = _ANY
    elementwise: bool = False
    monoid: bool = False  # commutative, and associative at least up to rounding
    rounds: bool = False  # float arithmetic, as against ops that choose, move or convert floats
    numpy: str | None = None
    code: KernelCode = KernelCode.NONE
    required: Mapping[str, type] = field(default_factory=dict)
    optional: Mapping[str, type] = field(default_factory=dict)


def _map(
    name: str,
    arity: int,
    kinds: Kind,
    numpy: str | None = None,
    *,
    monoid: bool = False,
    rounds: bool = True,
    code: KernelCode = KernelCode.VECTOR,
) -> OpDef:
    return OpDef(f"stablehlo.{name}", arity, kinds, True, monoid, rounds, numpy, code)


_VIEW = {"offset": int, "strides": tuple}

_ROWS = (
    _map("add", 2, _ANY, "add", monoid=True),
    _map("multiply", 2, _ANY, "multiply", monoid=True),
    _map("maximum", 2, _ANY, monoid=True, rounds=False),
    _map("minimum", 2, _ANY, monoid=True, rounds=False),
    _map("and", 2, _BITS, "bitwise_and", monoid=True),
    _map("or", 2, _BITS, "bitwise_or", monoid=True),
    _map("xor", 2, _BITS, "bitwise_xor", monoid=True),
    _map("subtract", 2, _NUMBER, "subtract"),
    _map("divide", 2, _NUMBER),
    _map("remainder", 2, Kind.INTEGER | _REAL, code=KernelCode.SCALAR),  # the specification has no complex one yet
    _map("power", 2, _NUMBER),
    _map("atan2", 2, _INEXACT, "arctan2"),
    _map("shift_left", 2, Kind.INTEGER),
    _map("shift_right_arithmetic", 2, Kind.INTEGER),
    _map("shift_right_logical", 2, Kind.INTEGER),
    _map("not", 1, _BITS, "invert"),
    _map("popcnt", 1, Kind.INTEGER),
    _map("count_leading_zeros", 1, Kind.INTEGER),
    _map("negate", 1, _NUMBER, "negative", rounds=False),
    _map("abs", 1, Kind.SIGNED | _INEXACT, "absolute", rounds=False),
    _map("sign", 1, Kind.SIGNED | _INEXACT, rounds=False),
    _map("floor", 1, _REAL, "floor"),
    _map("ceil", 1, _REAL, "ceil"),
    _map("round_nearest_even", 1, _REAL, "rint"),
    _map("round_nearest_afz", 1, _REAL),
    _map("is_finite", 1, _REAL, "isfinite"),
    _map("sqrt", 1, _INEXACT, "sqrt"),
    _map("rsqrt", 1, _INEXACT),
    _map("cbrt", 1, _INEXACT, "cbrt"),
    _map("exponential", 1, _INEXACT, "exp"),
    _map("exponential_minus_one", 1, _INEXACT, "expm1"),
    _map("log", 1, _INEXACT, "log"),
    _map("log_plus_one", 1, _INEXACT, "log1p"),
    _map("logistic", 1, _INEXACT),
    _map("tanh", 1, _INEXACT, "tanh"),
    _map("sine", 1, _INEXACT, "sin"),
    _map("cosine", 1, _INEXACT, "cos"),
    _map("tan", 1, _INEXACT, "tan"),
    _map("convert", 1, _ANY, rounds=False),
    _map("bitcast_convert", 1, _ANY, rounds=False),  # elementwise only between types of one width
    _map("select", 3, _ANY, rounds=False),  # the predicate may be a scalar
    _map("clamp", 3, _ANY, rounds=False),  # (low, x, high); either bound may be a scalar
    OpDef(
        "stablehlo.compare",
        2,
        elementwise=True,
        code=KernelCode.VECTOR,
        required={"comparison_direction": str},  # EQ NE GE GT LE LT
        optional={"compare_type": str},  # FLOAT TOTALORDER SIGNED UNSIGNED NOTYPE
    ),
    OpDef("chlo.square", 1, _NUMBER, True, rounds=True, numpy="square", code=KernelCode.VECTOR),
    OpDef("stablehlo.complex", 2, Kind.FLOAT, True),
    OpDef("stablehlo.real", 1, Kind.FLOAT | Kind.COMPLEX, True, numpy="real"),
    OpDef("stablehlo.imag", 1, Kind.FLOAT | Kind.COMPLEX, True, numpy="imag"),
    OpDef("stablehlo.uniform_quantize", 1, _REAL, True),
    OpDef("stablehlo.uniform_dequantize", 1, Kind.QUANTIZED, True),
    OpDef("stablehlo.constant", 0, code=KernelCode.VECTOR, required={"value": Dense}),
    OpDef("stablehlo.iota", 0, rounds=True, required={"iota_dimension": int}),
    OpDef("stablehlo.reshape", 1),
    OpDef("stablehlo.broadcast_in_dim", 1, required={"broadcast_dimensions": tuple}),
    OpDef("stablehlo.transpose", 1, required={"permutation": tuple}),
    OpDef("stablehlo.slice", 1, required={"start_indices": tuple, "limit_indices": tuple, "strides": tuple}),
    OpDef("stablehlo.concatenate", None, required={"dimension": int}),
    OpDef(
        "stablehlo.pad", 2, required={"edge_padding_low": tuple, "edge_padding_high": tuple, "interior_padding": tuple}
    ),
    OpDef("stablehlo.dynamic_slice", None, required={"slice_sizes": tuple}),
    OpDef("stablehlo.dynamic_update_slice", None),
    OpDef("stablehlo.sort", None, optional={"dimension": int, "is_stable": bool}),
    OpDef(
        "stablehlo.gather",
        2,
        required={"dimension_numbers": GatherDimensionNumbers, "slice_sizes": tuple},
        optional={"indices_are_sorted": bool},
    ),
    OpDef(
        "stablehlo.scatter",
        None,
        rounds=True,
        required={"scatter_dimension_numbers": ScatterDimensionNumbers},
        optional={"indices_are_sorted": bool, "unique_indices": bool},
    ),
    OpDef(
        "stablehlo.select_and_scatter",
        3,
        rounds=True,
        optional={"window_dimensions": tuple, "window_strides": tuple, "padding": Dense},
    ),
    OpDef(
        "stablehlo.dot_general",
        2,
        rounds=True,
        required={"dot_dimension_numbers": DotDimensionNumbers},
        optional={"precision_config": ArrayAttr, "algorithm": DotAlgorithm},  # DEFAULT HIGH HIGHEST
    ),
    OpDef(
        "stablehlo.convolution",
        2,
        rounds=True,
        required={"dimension_numbers": ConvDimensionNumbers, "feature_group_count": int, "batch_group_count": int},
        optional={
            **dict.fromkeys(("window_strides", "lhs_dilation", "rhs_dilation", "window_reversal"), tuple),
            "padding": Dense,
            "precision_config": ArrayAttr,
        },
    ),
    OpDef("stablehlo.optimization_barrier", None),
    OpDef("stablehlo.tuple", None),
    OpDef("stablehlo.get_tuple_element", 1),  # index = Number(n, I32)
    OpDef("stablehlo.reduce", None, rounds=True, required={"dimensions": tuple}),
    OpDef(
        "stablehlo.reduce_window",
        None,
        rounds=True,
        required={"window_dimensions": tuple},
        optional={"window_strides": tuple, "base_dilations": tuple, "window_dilations": tuple, "padding": Dense},
    ),
    OpDef("stablehlo.custom_call", None, rounds=True, required={"call_target_name": str}),
    OpDef("func.call", None, rounds=True, required={"callee": Symbol}),
    OpDef("hloreduce.reduce", None, rounds=True, required={"kind": str, "dimensions": tuple}),  # see hloreduce.library
    OpDef(
        "hloreduce.reduction", 0, rounds=True, required={"sizes": tuple, "dimensions": tuple}
    ),  # see hloreduce.ir.reduction
    OpDef("hloreduce.segments", 1, rounds=True, required={"sizes": tuple, "dimensions": tuple}),
    OpDef("hloreduce.selection", None, rounds=True, required={"sizes": tuple, "reverse": bool}),
    OpDef(
        "hloreduce.sort",
        None,
        rounds=True,
        required={"sizes": tuple, "dimension": int, "directions": tuple, "reverse": bool},
    ),
    OpDef("hloreduce.program", None, rounds=True),  # see ir/program.py
    OpDef("hloreduce.lookup", 3, code=KernelCode.VECTOR, required={"last": int, "step": int}),  # see ir/indexing.py
    OpDef(
        "hloreduce.padded_load",
        None,
        code=KernelCode.VECTOR,
        required=dict.fromkeys(("extents", "padding_low", "base_dilations", "steps"), tuple),
    ),  # see ir/padding.py
    OpDef("hloreduce.load", 1, code=KernelCode.VECTOR, required=_VIEW),
    OpDef("hloreduce.index", 0, code=KernelCode.VECTOR, required=_VIEW),
)

OPS = {row.name: row for row in _ROWS}
_KERNEL_TYPE_NAMES = {element.name for element in KERNEL_TYPES}

#: An attribute of an `add` in a reduction's region: a kernel does not round the `multiply` that is its second operand.
FUSED = "hloreduce.fused"

#: Ops that only choose and move elements, other than those that a view can stand for.
MOVERS = frozenset(
    [
        "stablehlo.concatenate",
        "stablehlo.dynamic_slice",
        "stablehlo.dynamic_update_slice",
        "stablehlo.gather",
        "stablehlo.pad",
        "stablehlo.reverse",
        "stablehlo.sort",
        "chlo.top_k",
        "sdy.sharding_constraint",
        "sdy.reshard",
    ]
)


def is_static(op: Op) -> bool:
    """Whether all operands and results are tensors of static shape."""
    return all(isinstance(value.type, TensorType) and value.type.is_static for value in op.operands + op.results)


def is_elementwise(op: Op) -> bool:
    """Whether each element of the result depends on the operands' elements at that place alone."""
    if op.name == "stablehlo.bitcast_convert":
        return op.operands[0].element.bits == op.result.element.bits
    return op.name in OPS and OPS[op.name].elementwise


def kernel_code(op: Op) -> KernelCode:
    """What a kernel would make of `op`, or of its scalar form, in a region."""
    if op.name not in OPS:
        return KernelCode.NONE
    for value in op.operands + op.results:
        if not isinstance(value.type, TensorType) or value.type.element.name not in _KERNEL_TYPE_NAMES:
            return KernelCode.NONE
    if OPS[op.name].elementwise and not is_elementwise(op):
        return KernelCode.NONE
    code = OPS[op.name].code
    return KernelCode.VECTOR if code is KernelCode.SCALAR and op.result.element.kind in Kind.INTEGER else code


def is_vector_op(op: Op) -> bool:
    """Whether `op` is elementwise, and a kernel computes it a whole vector at a time."""
    return is_elementwise(op) and kernel_code(op) is KernelCode.VECTOR and op.result.tensor.is_static


def rounds(op: Op) -> bool:
    """Whether `op` is float arithmetic, whose laws hold only up to rounding. A foreign op may be."""
    return (op.name not in OPS or OPS[op.name].rounds) and any(
        isinstance(result.type, TensorType) and result.element.kind in _INEXACT for result in op.results
    )


def may_differ(op: Op) -> bool:
    """Whether two compilers may give `op` other bits. XLA also skips a rounding between conversions, where it can."""
    if op.name != "stablehlo.convert" or op.result.element.kind not in _INEXACT:
        return rounds(op) and op.name not in MOVERS
    source, result = op.operands[0].element, op.result.element
    is_widening = source.kind is Kind.BOOL or (source.bits < result.bits and (result.bits >= 32 or source.bits <= 8))
    return not is_widening
