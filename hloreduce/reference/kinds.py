"""`hloreduce.reduce`, straight from the definitions, in the widest types that NumPy has."""

from __future__ import annotations

from typing import Any

import numpy as np

from hloreduce.ir.diagnostics import Error
from hloreduce.ir.named_op import EXTREMES, POSITIONS, QUANTILES, TOTALS, TRUTHS, NamedReduction
from hloreduce.ir.nodes import Op
from hloreduce.ir.types import ELEMENT_OF_DTYPE, F16, F32, F64, I64, UI64, Array, ElementType, Kind, QuantizedType
from hloreduce.reference.conversions import convert, native
from hloreduce.reference.exact import exact_sum
from hloreduce.reference.products import product
from hloreduce.reference.rows import run_row_by_row


def run_named(op: Op, operands: list[Array], exact: bool) -> list[Array]:
    named = NamedReduction.of(op)
    if named.kind in QUANTILES or named.input.element.kind is Kind.COMPLEX:
        return [run_row_by_row(op, named, operands, exact)]
    rows = _Rows(named, operands, exact)
    if exact and named.kind == "prod" and rows.x.dtype.kind == "f":
        raise Error("a float product cannot be made exact: its result depends on the order", op.location)
    results = rows.extremes() if named.kind in EXTREMES + POSITIONS else [rows.value()]
    if named.kind in POSITIONS:
        results = results[1:]
    elif named.kind not in TRUTHS:
        results[0] = rows.finish(results[0])
    return [convert(x, _stored(t.element)).reshape(t.shape) for x, t in zip(results, named.result_types, strict=False)]


def _stored(element: ElementType) -> ElementType:
    return element.storage if isinstance(element, QuantizedType) else element


class _Rows:
    """The input with one row for each result, and each other operand as a column beside it.

    Quantized data is held as `code - zero_point`, and values are in steps of the output's scale, so that a result that
    is halfway between two codes is exactly that.
    """

    def __init__(self, named: NamedReduction, operands: list[Array], exact: bool) -> None:
        self.kind, self.named, self.exact = named.kind, named, exact
        shape, result = named.input.shape, named.result_types[0]
        given = dict(zip(named.operands, map(native, operands[1:]), strict=True))
        for prefix, element in (("", named.input.element), ("out_", result.element)):
            if isinstance(element, QuantizedType):
                given[f"{prefix}scale"] = convert(np.array(element.scales[0]), element.expressed)
                given[f"{prefix}zero_point"] = np.array(element.zero_points[0])

        def as_rows(x: Array) -> Array:
            moved = np.moveaxis(x, named.dimensions, range(-len(named.dimensions), 0))
            return np.ascontiguousarray(moved).reshape(result.size, named.length)

        x = native(as_rows(operands[0]))
        self.mask = self.chosen = as_rows(np.broadcast_to(given.pop("where", np.array(True)), shape))
        self.omits = named.nan == "omit" and x.dtype.kind == "f"
        if self.omits:
            self.mask = self.mask & (x == x)
        self.count = self.mask.sum(1, keepdims=True)
        self.given = {name: np.broadcast_to(value, result.shape).reshape(-1, 1) for name, value in given.items()}
        self.scale, self.step = (self._real(name, 1.0) for name in ("scale", "out_scale"))
        if named.kind in TOTALS and result.element.kind is Kind.BOOL and not {"scale", "out_scale"} & set(given):
            x = convert(x, result.element)
        self.x = convert(x, self._domain())
        if "scale" in given:
            self.x = self.x - self._real("zero_point", 0.0)

    def _real(self, name: str, default: float) -> Any:
        return self.given[name].astype(np.float64) if name in self.given else default

    def _domain(self) -> ElementType:
        source, result = self.named.input.element, self.named.result_types[0].element
        integers = UI64 if source == UI64 else I64
        if "scale" in self.given or self.kind in TRUTHS:
            return F64
        if self.kind in EXTREMES + POSITIONS:
            return F64 if source.kind is Kind.FLOAT else integers
        floats = any(type_ and type_.kind is Kind.FLOAT for type_ in (result, self.named.compute_type))
        if self.kind not in TOTALS or floats or "out_scale" in self.given or result.kind is Kind.BOOL:
            return F64
        return integers

    def _accumulator(self) -> ElementType:
        """What `exact` rounds a sum to, on every back end."""
        source = self.named.input.element
        if F64 in (source, self.named.result_types[0].element, self.named.compute_type) or "out_scale" in self.given:
            return F64
        if self.kind in ("var", "std"):
            return F64
        return F32 if source == F16 or (source.kind is Kind.FLOAT and self.kind in ("sum", "norm1")) else F64

    def _sum(self, terms: Array, first: Array | float = 0, into: ElementType | None = None) -> Array:
        if terms.dtype.kind != "f":
            return np.asarray(first + np.where(self.mask, terms, 0).sum(1, keepdims=True))
        terms = np.where(self.mask, terms, -0.0)
        if self.exact:
            return exact_sum(terms, np.asarray(first, np.float64), [1], into or self._accumulator()).astype(np.float64)
        return np.asarray(first + terms.sum(1, keepdims=True, initial=-0.0))

    def _magnitude(self) -> Array:
        """The exponent of the largest element of each row. Scaling by it keeps sums in range, and is exact."""
        largest = np.abs(self.x).max(1, keepdims=True, initial=0, where=self.mask & np.isfinite(self.x))
        return np.asarray(np.frexp(largest)[1])

    def _mean(self) -> Array:
        plain, shift = self._sum(self.x) / self.count, self._magnitude()
        return np.asarray(
            np.where(np.isfinite(plain), plain, np.ldexp(self._sum(np.ldexp(self.x, -shift)) / self.count, shift))
        )

    def value(self) -> Array:
        """Any kind that has no index."""
        x, kind, ratio = self.x, self.kind, self.scale / self.step
        initial = self.given.get("initial", np.array(kind in ("prod", "all")))
        if kind == "any":
            return np.asarray((initial != 0) | ((x != 0) & self.mask).any(1, keepdims=True))
        if kind == "all":
            return np.asarray((initial != 0) & ((x != 0) | ~self.mask).all(1, keepdims=True))
        if kind in TOTALS:
            return self._total(convert(initial, ELEMENT_OF_DTYPE[x.dtype]))
        if kind == "mean":
            return np.asarray(self._mean() * ratio)
        if kind == "norm2":
            shift = self._magnitude()
            return np.asarray(np.ldexp(np.sqrt(self._sum(np.ldexp(x, -shift) ** 2)), shift) * ratio)
        if kind in ("var", "std"):
            return np.asarray(self._variance() * (ratio if kind == "std" else self.scale * ratio))
        x = x * self.scale
        top = x.max(1, keepdims=True, initial=-np.inf, where=self.mask & np.isfinite(x))
        top = np.where(np.isfinite(top), top, 0)
        return np.asarray((np.log(self._sum(np.exp(x - top))) + top) / self.step)

    def _variance(self) -> Array:
        """var or std. The deviations of 64-bit data have a mean of their own, which is the error of the first."""
        shift, freedom = self._magnitude(), np.maximum(self.count - self.named.ddof, 0)
        deviations = np.ldexp(self.x, -shift) - np.ldexp(self._mean(), -shift)
        squares = self._sum(deviations**2)
        if self.named.input.element.bits == 64:
            drift = self._sum(deviations)
            squares = np.maximum(squares - drift / np.maximum(self.count, 1) * drift, 0)
        variance = np.where((freedom == 0) & self.omits, np.nan, squares / freedom)
        return np.asarray(np.ldexp(np.sqrt(variance), shift) if self.kind == "std" else np.ldexp(variance, 2 * shift))

    def _total(self, initial: Array) -> Array:
        x, scaled = self.x, "scale" in self.given or "out_scale" in self.given
        if self.kind == "prod":
            factors = np.where(self.mask, x * self.scale if scaled else x, 1)
            total = product(np.hstack([factors, np.broadcast_to(initial, self.count.shape)]))
            return np.asarray(total / self.step if scaled else total)
        terms = x if self.kind == "sum" else np.abs(x) if self.kind == "norm1" else x * x
        if scaled:
            unit = self.scale / self.step * (self.scale if self.kind == "sum_square" else 1)
            return np.asarray(initial / self.step + self._sum(terms) * unit)
        result = self.named.result_types[0].element
        once = result.kind is Kind.FLOAT and not {"alpha", "beta"} & set(self.given)
        return self._sum(terms, initial, result if once else None)

    def extremes(self) -> list[Array]:
        """The value and the index of the first winner in each row."""
        x, mask, least = self.x, self.mask, self.kind in ("min", "argmin")
        if "scale" in self.given or "out_scale" in self.given:
            x = x * (self.scale / self.step)
        # A column in front, at index -1, holds the initial value, or the value for a row with nothing in it.
        nothing = np.where(self.chosen.any(1, keepdims=True), np.nan, 0) if self.omits else np.array(0)
        initial = self.given.get("initial", nothing)
        initial = initial / self.step if "out_scale" in self.given else initial
        if x.dtype.kind != "f" and self.named.result_types[0].element.kind is Kind.FLOAT and "initial" in self.given:
            x = x.astype(np.float64)
        front = np.broadcast_to(convert(initial, ELEMENT_OF_DTYPE[x.dtype]), self.count.shape)
        counts = ("initial" in self.given) & ((front == front) | (not self.omits))
        x, mask = np.hstack([front, x]), np.hstack([counts, mask])
        if self.kind == "absmax":
            x = np.abs(x).astype(np.uint64 if x.dtype.kind == "i" else x.dtype)

        low, high = ELEMENT_OF_DTYPE[x.dtype].bounds
        best = (np.min if least else np.max)(x, 1, keepdims=True, initial=high if least else low, where=mask)
        winners = mask & ((x == best) | (x != x))
        if len(self.named.result_types) == 1 and self.kind in EXTREMES and x.dtype.kind == "f":
            signed = winners & (np.signbit(x) == least)  # -0 is below +0, unless an index must point at the value
            winners = np.where(signed.any(1, keepdims=True), signed, winners)
        index = winners.argmax(1, keepdims=True)
        value, result = np.take_along_axis(x, index, 1), self.named.result_types[0].element
        if self.kind == "absmax" and value.dtype.kind == "u" and result.kind in Kind.INTEGER:
            value = np.minimum(value, np.uint64(result.bounds[1]))
        return [value, index - 1]

    def finish(self, value: Array) -> Array:
        """`alpha * value + beta * prior`, as a code if the result is quantized."""
        terms = [value, *(self.given[name] for name in ("alpha", "beta", "prior") if name in self.given)]
        result = self.named.result_types[0].element
        quantized = "out_scale" in self.given
        if len(terms) > 1:
            domain = F64 if quantized or result.kind is Kind.FLOAT or any(t.dtype.kind == "f" for t in terms) else I64
            given = {name: convert(x, domain) for name, x in self.given.items()}
            value = convert(value, domain) * given.get("alpha", 1)
            if "beta" in given:
                prior = given["prior"] - given.get("out_zero_point", 0)
                value = np.where(given["beta"] == 0, value, value + given["beta"] * prior)
        if not quantized:
            return value
        limits = result.storage_range if isinstance(result, QuantizedType) else result.bounds
        return np.asarray(np.rint(np.clip(np.nan_to_num(value + self._real("out_zero_point", 0.0)), *limits)))
