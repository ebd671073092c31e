"""A reduction by name: the `hloreduce.reduce` op, which docs/reference/reduce.md describes.

    %r = "hloreduce.reduce"(%x, %mask) {kind = "mean", dimensions = array<i64: 1>, operands = ["where"]}
        : (tensor<4x8xf16>, tensor<8xi1>) -> tensor<4xf32>

`operands` names the operands after the input. The result types say the rest: the type of the result, whether the
reduced axes stay as ones, and whether indices come too.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from hloreduce.ir.attributes import ArrayAttr, Attribute, Number
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import ELEMENT_TYPES, I1, I8, UI8, ElementType, Kind, QuantizedType, TensorType

NAMED = "hloreduce.reduce"

EXTREMES = ("min", "max", "absmax")
POSITIONS = ("argmin", "argmax")
TOTALS = ("sum", "prod", "norm1", "sum_square")
STATISTICS = ("mean", "norm2", "var", "std", "logsumexp")
TRUTHS = ("any", "all")
QUANTILES = ("median", "quantile")
#: The kinds that combine their elements two at a time.
COMBINING = TOTALS + STATISTICS + EXTREMES + POSITIONS + TRUTHS
KINDS = COMBINING + QUANTILES
#: The kinds that give a complex number for complex input.
KEEP_COMPLEX = ("sum", "prod", "mean", "min", "max")

_NUMERIC = TOTALS + STATISTICS + EXTREMES
#: Each optional operand, with the kinds that take it.
OPERANDS = {
    "where": KINDS,
    "initial": TOTALS + EXTREMES + TRUTHS,
    **dict.fromkeys(("alpha", "beta", "prior"), _NUMERIC),
    **dict.fromkeys(("scale", "zero_point"), COMBINING),
    **dict.fromkeys(("out_scale", "out_zero_point"), _NUMERIC),
    "q": ("quantile",),
}
_PAIRS = ("beta", "prior"), ("scale", "zero_point"), ("out_scale", "out_zero_point")
_ATTRIBUTES = "kind", "dimensions", "operands", "nan", "ddof", "compute_type"
_REAL = Kind.BOOL | Kind.INTEGER | Kind.FLOAT


@dataclass(frozen=True)
class NamedReduction:
    """A `hloreduce.reduce` op, taken apart. `dimensions` ascend."""

    kind: str
    input: Value
    dimensions: tuple[int, ...]
    result_types: tuple[TensorType, ...]
    operands: Mapping[str, Value] = field(default_factory=dict)
    nan: str = "propagate"
    ddof: float = 0
    compute_type: ElementType | None = None

    @staticmethod
    def of(op: Op) -> NamedReduction:
        """Read an op, or raise an `Error` at its location."""
        try:
            named = _read(op)
            named.verify()
        except Error as error:
            raise Error(error.message, op.location) from None
        return named

    def build(self, builder: Builder) -> tuple[Value, ...]:
        """Append the op and return its results."""
        self.verify()
        attributes: dict[str, Attribute] = {"kind": self.kind, "dimensions": self.dimensions}
        if self.operands:
            attributes["operands"] = ArrayAttr(tuple(self.operands))
        if self.nan != "propagate":
            attributes["nan"] = self.nan
        if self.ddof:
            attributes["ddof"] = self.ddof
        if self.compute_type is not None:
            attributes["compute_type"] = self.compute_type.name
        return builder.op(NAMED, [self.input, *self.operands.values()], self.result_types, attributes)

    @property
    def length(self) -> int:
        """How many elements each result stands for."""
        return math.prod(self.input.shape[axis] for axis in self.dimensions)

    def verify(self) -> None:
        """Raise an `Error` unless the parts make sense together."""
        require_one_of("kind", self.kind, KINDS)
        require_one_of("nan", self.nan, ("propagate", "omit"))
        if self.ddof and self.kind not in ("var", "std"):
            raise Error(f"ddof is only for var and std, not for {self.kind}")
        if self.compute_type is not None and self.compute_type.kind not in Kind.INTEGER | Kind.FLOAT:
            raise Error(f"the compute type is {self.compute_type}; expected an integer or float type")
        for element in (self.input.element, *(type_.element for type_ in self.result_types)):
            if isinstance(element, QuantizedType) and (element.axis is not None or self.kind in QUANTILES):
                codes = "" if self.kind in QUANTILES else " or one scale's codes"
                raise Error(f"{self.kind} takes and gives booleans, integers, floats{codes}, not {element}")
        if self.kind == "quantile" and "q" not in self.operands:
            raise Error("quantile needs q, a number or a sequence of numbers from 0 to 1")
        self._verify_results()
        self._verify_complex()
        self._verify_operands()
        if self.kind in ("min", "max", *POSITIONS) and "initial" not in self.operands:
            remedy = "; give initial" if self.kind in EXTREMES else ""
            if self.length == 0:
                raise Error(f"{self.kind} has no identity, so it cannot reduce an axis of size 0{remedy}")
            if remedy and "where" in self.operands:
                raise Error(f"{self.kind} has no identity, so where could leave it with no value{remedy}")

    @property
    def leading(self) -> tuple[int, ...]:
        """The axes that the results have in front, one for each of `q`."""
        return self.operands["q"].shape if "q" in self.operands else ()

    def _verify_complex(self) -> None:
        source, result = self.input.element, self.result_types[0].element
        is_complex = source.kind is Kind.COMPLEX
        if is_complex and self.kind in ("logsumexp", *QUANTILES):
            raise Error(f"{self.kind} takes real numbers, not {source}")
        if (result.kind is Kind.COMPLEX) != (is_complex and self.kind in KEEP_COMPLEX):
            raise Error(f"{self.kind} of {source} cannot give {result}")
        allowed = ("where", "initial") if self.kind in ("sum", "prod") else ("where",)
        others = [name for name in self.operands if name not in allowed] + ["indices"] * (len(self.result_types) > 1)
        if is_complex and (others or result.kind is Kind.QUANTIZED):
            raise Error(f"{self.kind} of {source} takes no {[*others, 'quantized result'][0]}")

    def _verify_results(self) -> None:
        rank = self.input.tensor.rank
        if not all(0 <= axis < rank for axis in self.dimensions) or len(set(self.dimensions)) < len(self.dimensions):
            raise Error(f"dimensions are {list(self.dimensions)}; expected distinct axes of {self.input.type}")
        if len(self.result_types) == 2 and self.kind not in EXTREMES:
            raise Error(f"indices are only for min, max and absmax, not for {self.kind}")
        if len(self.result_types) not in (1, 2):
            raise Error(f"{self.kind} has {len(self.result_types)} results; expected 1, or 2 with indices")
        dropped, kept = (
            self.leading + reduced_shape(self.input.shape, self.dimensions, keep) for keep in (False, True)
        )
        first, last = self.result_types[0], self.result_types[-1]
        if first.shape not in (dropped, kept) or last.shape != first.shape:
            found = " and ".join(map(str, self.result_types))
            raise Error(f"{self.kind} gives {found}; expected the shape {dropped}, or {kept} to keep the axes")
        has_indices = self.kind in POSITIONS or len(self.result_types) == 2
        if has_indices and (last.element.kind is not Kind.SIGNED or last.element.bounds[1] < self.length):
            raise Error(f"the indices have type {last.element}; expected a signed integer that holds {self.length}")
        if first.element.kind is Kind.QUANTIZED and self.kind in TRUTHS:
            raise Error(f"{self.kind} cannot give a quantized result")

    def _verify_operands(self) -> None:
        result = self.result_types[0]
        for name, value in self.operands.items():
            require_one_of("an operand's name", name, OPERANDS)
            if self.kind not in OPERANDS[name]:
                raise Error(f"{name} is only for {', '.join(OPERANDS[name])}, not for {self.kind}")
            is_fit = value.element.kind in _REAL or (name == "initial" and value.element.kind is result.element.kind)
            if not is_fit or value.element.kind is Kind.QUANTIZED or (name == "where" and value.element != I1):
                raise Error(f"{name} has type {value.element}; expected {'booleans' if name == 'where' else 'reals'}")
            if name == "q":
                if value.tensor.rank > 1:
                    raise Error(f"q has shape {value.shape}; expected a number or a sequence of numbers")
                continue
            whose, shape = ("input", self.input.shape) if name == "where" else ("result", result.shape)
            sizes = zip(reversed(value.shape), reversed(shape), strict=False)
            if value.tensor.rank > len(shape) or any(size not in (1, whole) for size, whole in sizes):
                raise Error(f"{name} has shape {value.shape}, which does not broadcast to the {whose}'s {shape}")
        for pair in _PAIRS:
            if sum(name in self.operands for name in pair) == 1:
                raise Error(f"{' and '.join(pair)} must be given together")
        element = self.input.element
        if "scale" in self.operands and element not in (I8, UI8):
            raise Error(f"a scale and zero point (quant) are for ui8 or i8 data, not for {element}")
        if isinstance(element, QuantizedType) and element.bits > 8:
            raise Error(f"quantized data has {element.bits} bits; expected at most 8")
        if "out_scale" in self.operands and result.element.kind not in Kind.INTEGER:
            raise Error(f"an output scale and zero point (out_quant) are for integer results, not for {result.element}")


def reduced_shape(shape: Sequence[int], dimensions: Sequence[int], keep: bool) -> tuple[int, ...]:
    """`shape` without `dimensions`, or with ones in their place."""
    return tuple(1 if axis in dimensions else n for axis, n in enumerate(shape) if keep or axis not in dimensions)


def require_one_of(name: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")


def _read(op: Op) -> NamedReduction:
    for name in op.attributes:
        if "." not in name:  # a dotted name belongs to some dialect, and may be dropped
            require_one_of("an attribute's name", name, _ATTRIBUTES)
    if op.regions or not op.operands or not all(isinstance(v.type, TensorType) for v in op.operands + op.results):
        raise Error(f"{NAMED} takes one or more tensors and no region, and gives tensors")
    names = op.attributes.get("operands", ArrayAttr(()))
    count = len(op.operands) - 1
    if not isinstance(names, ArrayAttr) or not len(names.items) == len(set(names.items)) == count:
        raise Error(f'operands must name each of the {count} operands after the input once, as in ["where"]')
    ddof = op.attributes.get("ddof", 0)
    ddof = ddof.value if isinstance(ddof, Number) else ddof
    if not isinstance(ddof, int | float):
        raise Error("ddof must be a number")
    compute_type = op.attributes.get("compute_type")
    if compute_type is not None:
        require_one_of("compute_type", compute_type, ELEMENT_TYPES)
    return NamedReduction(
        op.attributes["kind"],
        op.operands[0],
        tuple(sorted(op.attributes["dimensions"])),
        tuple(result.tensor for result in op.results),
        dict(zip(map(str, names.items), op.operands[1:], strict=True)),
        op.attributes.get("nan", "propagate"),
        ddof,
        ELEMENT_TYPES.get(compute_type or ""),
    )
