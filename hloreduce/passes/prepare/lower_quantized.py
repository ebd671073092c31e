"""The `lower-quantized` pass: each quantized tensor becomes its codes, and each computation on it a float one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import numpy.typing as npt

from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Module, Op, Value
from hloreduce.ir.ops import is_elementwise
from hloreduce.ir.tensors import rounded_to_bf16
from hloreduce.ir.types import BF16, F32, F64, I1, I32, I64, ElementType, QuantizedType, TensorType, TupleType, Type
from hloreduce.passes.prepare.retype import Retyping

# Any other op that is not elementwise only moves codes about.
_COMPUTING = frozenset(
    f"stablehlo.{name}"
    for name in (
        *("dot", "dot_general", "convolution", "dynamic_conv", "cholesky", "triangular_solve", "iota"),
        *("batch_norm_grad", "batch_norm_inference", "batch_norm_training", "reduce_precision"),
    )
)
_CONVERSIONS = ("stablehlo.uniform_quantize", "stablehlo.uniform_dequantize", "stablehlo.convert")


def lower_quantized(module: Module) -> Module:
    functions = []
    for function in module.functions:
        values = (*function.body.arguments, *(result for op in function.body.walk() for result in op.results))
        if any(_is_quantized(value.type) for value in values):
            function = replace(function, body=_lowering().region(function.body, {}))
        functions.append(function)
    return replace(module, functions=tuple(functions))


def _is_quantized(type_: Type) -> bool:
    if isinstance(type_, TupleType):
        return any(map(_is_quantized, type_.members))
    return isinstance(type_, TensorType) and isinstance(type_.element, QuantizedType)


def _lowering() -> Retyping:
    return Retyping(lambda element: element.storage if isinstance(element, QuantizedType) else element, _on_codes)


def _on_codes(builder: Builder, op: Op, uses: Sequence[Value]) -> Sequence[Value] | None:
    if not any(_is_quantized(value.type) for value in (*op.operands, *op.results)):
        return None
    if op.name == "stablehlo.constant":
        return [builder.literal(_codes(op))]
    if op.name == "stablehlo.is_finite" and op.result.tensor.is_static:
        return [builder.constant(True, I1, op.result.shape)]
    is_reduction = op.name in ("stablehlo.reduce", "stablehlo.reduce_window")
    computes = is_reduction or is_elementwise(op) or op.name in _COMPUTING or op.name.startswith("chlo.")
    if op.name == "stablehlo.bitcast_convert" or not computes:
        return None
    if not all(value.tensor.is_static for value in (*op.operands, *op.results)):
        raise Error("a quantized computation needs static shapes", op.location)

    def real(element: ElementType) -> ElementType:
        """A reduction rounds only once, at its end, so its body runs on the widest floats."""
        return element if not isinstance(element, QuantizedType) else F64 if is_reduction else element.expressed

    pairs = zip(op.uses(), uses, strict=True)
    values = {old: _dequantize(builder, new, old.element, real(old.element)) for old, new in pairs}
    in_floats = Retyping(real, _on_reals)
    reals, regions = [values[old] for old in op.operands], [in_floats.region(each, values) for each in op.regions]
    if op.name in _CONVERSIONS:
        results: Sequence[Value] = [builder.convert(reals[0], real(op.result.element))]
    elif op.name == "stablehlo.compare":
        results = [builder.compare(op.attributes["comparison_direction"], *reals)]
    else:
        results = builder.op(op.name, reals, [in_floats.type(x.type) for x in op.results], op.attributes, regions)
    return [_quantize(builder, value, old.element) for value, old in zip(results, op.results, strict=True)]


def _on_reals(builder: Builder, op: Op, operands: Sequence[Value]) -> Sequence[Value] | None:
    element = op.results[0].element if op.results and isinstance(op.results[0].type, TensorType) else None
    if op.name in _CONVERSIONS and element is not None:
        return [builder.convert(operands[0], F64 if isinstance(element, QuantizedType) else element)]
    if op.name == "stablehlo.constant" and isinstance(element, QuantizedType):
        return [_dequantize(builder, builder.literal(_codes(op)), element, F64)]
    if op.name == "stablehlo.compare" and _is_quantized(op.operands[0].type):
        return [builder.compare(op.attributes["comparison_direction"], *operands)]
    if op.name == "stablehlo.is_finite" and _is_quantized(op.operands[0].type):
        return [builder.constant(True, I1, op.result.shape)]
    return None


def _codes(constant: Op) -> Dense:
    type_ = _lowering().type(constant.result.type)
    assert isinstance(type_, TensorType)
    return Dense(type_, constant.attributes["value"].data)


def _dequantize(builder: Builder, codes: Value, type_: ElementType, real: ElementType) -> Value:
    if not isinstance(type_, QuantizedType):
        return codes
    wide = I32 if type_.bits < 32 else I64
    zero_point = _spread(builder, _literal(builder, type_.zero_points, type_, wide), type_, codes)
    centred = builder.convert(builder.apply("subtract", builder.convert(codes, wide), zero_point), real)
    scales = _spread(builder, _scales(builder, type_, real), type_, codes)
    return _rounded(builder, builder.apply("multiply", _rounded(builder, centred), scales))


def _quantize(builder: Builder, value: Value, type_: ElementType) -> Value:
    if not isinstance(type_, QuantizedType):
        return value
    zero_point = _spread(builder, _literal(builder, type_.zero_points, type_, value.element), type_, value)
    scales = _spread(builder, _scales(builder, type_, value.element), type_, value)
    # XLA would multiply by the rounded reciprocal of a constant or a broadcast, even past a barrier, and miss ties.
    scales = builder.select(builder.compare("NE", value, value), value, scales)
    steps = builder.apply("divide", _rounded(builder, value), scales)
    exact = _rounded(builder, builder.apply("add", _rounded(builder, steps), zero_point))
    exact = builder.convert(exact, F64 if type_.bits > 16 or value.element == F64 else F32)
    exact = builder.select(builder.compare("NE", exact, exact), 0.0, exact)
    low, high = type_.storage_range
    return builder.convert(builder.apply("round_nearest_even", builder.apply("clamp", low, exact, high)), type_.storage)


def _rounded(builder: Builder, value: Value) -> Value:
    """The specification rounds each step to the expressed type, where XLA would go on in f32."""
    return rounded_to_bf16(builder, value) if value.element == BF16 else value


def _scales(builder: Builder, type_: QuantizedType, real: ElementType) -> Value:
    return _literal(builder, np.array(type_.scales).astype(type_.expressed.dtype), type_, real)


def _literal(builder: Builder, values: npt.ArrayLike, type_: QuantizedType, element: ElementType) -> Value:
    return builder.literal(Dense.of(np.reshape(values, () if type_.axis is None else -1), element))


def _spread(builder: Builder, parameters: Value, type_: QuantizedType, like: Value) -> Value:
    return builder.broadcast(parameters, like.shape, () if type_.axis is None else (type_.axis,))
