"""The einsums that jaxlib cannot run, in ops that it can: it lacks the unary one, and sizes no `?` of the binary."""

from __future__ import annotations

import re
from collections.abc import Sequence

from hloreduce.ir.builder import Builder
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import DYNAMIC, Kind, TensorType

_CONFIG = re.compile(r"([a-zA-Z,]*)->([a-zA-Z]*)")


def expand_einsum(builder: Builder, op: Op) -> Sequence[Value]:
    """Append `op`, or what it stands for. One that is malformed, or has an ellipsis, is jaxlib's to judge."""
    is_unary, config = op.name == "stablehlo.unary_einsum", str(op.attributes.get("einsum_config"))
    types = [value.type for value in (*op.operands, *op.results) if isinstance(value.type, TensorType)]
    is_static = all(type_.is_static for type_ in types)
    if len(op.results) == 1 and len(types) == len(op.operands) + 1 == 3 - is_unary:
        match = _CONFIG.fullmatch(config.replace(" ", ""))
        if match and (is_unary or not is_static) and _is_plain([*match[1].split(","), match[2]], types):
            return [_contract(builder, op, match[1].split(","), match[2])]
        if is_unary and is_static:
            operands = builder.constant(1, types[0].element), *op.operands
            return builder.op("stablehlo.einsum", operands, types[1:], {"einsum_config": f",{config}"})
    builder.ops.append(op)
    return op.results


def _is_plain(terms: list[str], types: list[TensorType]) -> bool:
    """Whether the labels fit the types, with no diagonal, no quantization and no new axis."""
    if [(len(term), len(set(term))) for term in terms] != [(type_.rank, type_.rank) for type_ in types]:
        return False
    sized = {pair for term, t in zip(terms, types, strict=True) for pair in zip(term, t.shape, strict=True)}
    known = [label for label, size in sized if size != DYNAMIC]
    has_sources = set(terms[-1]) <= set("".join(terms[:-1]))
    return has_sources and len(known) == len(set(known)) and all(t.element.kind is not Kind.QUANTIZED for t in types)


def _contract(builder: Builder, op: Op, terms: list[str], output: str) -> Value:
    element = op.result.element
    values = [builder.convert(operand, element) for operand in op.operands]
    for i, (value, term) in enumerate(zip(values, terms, strict=True)):
        terms[i] = "".join(label for label in term if label in output or "".join(terms).count(label) > 1)
        if terms[i] != term:
            axes = [axis for axis, label in enumerate(term) if label not in terms[i]]
            (values[i],) = builder.reduce([value], [0], axes, "add")
    value, labels = (values[0], terms[0]) if len(values) == 1 else _dot(builder, values, terms, output)
    value = builder.transpose(value, map(labels.index, output))
    return value if value.type == op.result.type else builder.op("stablehlo.convert", [value], [op.result.type])[0]


def _dot(builder: Builder, values: list[Value], terms: list[str], output: str) -> tuple[Value, str]:
    """The product, and the labels of its axes."""

    shared = [label for label in terms[0] if label in terms[1]]
    batch, summed = [label for label in shared if label in output], [label for label in shared if label not in output]
    labels = "".join(batch + [label for label in "".join(terms) if label not in shared])
    numbers = [[list(map(term.index, group)) for term in terms] for group in (summed, batch)]
    return builder.dot_general(values[0], values[1], numbers), labels
