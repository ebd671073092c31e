"""The kinds of constraint that many ops share. A label such as [pad_c2] is a number in the StableHLO specification."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from hloreduce.ir.attributes import Dense
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op, Value
from hloreduce.ir.types import DYNAMIC, I64, ElementType, QuantizedType, TensorType, Type


def compatible(a: Sequence[int], b: Sequence[int]) -> bool:
    """Whether two shapes can turn out to be the same."""
    return a == b or (len(a) == len(b) and all(m == n or DYNAMIC in (m, n) for m, n in zip(a, b, strict=True)))


def alike(a: ElementType, b: ElementType) -> bool:
    """Whether two types are the same, but for how quantized ones are stored."""
    if isinstance(a, QuantizedType) and isinstance(b, QuantizedType):
        return a.expressed == b.expressed
    return a is b or a == b


def listed(items: Iterable[Value | Type]) -> str:
    """The types of some values, for a message."""
    return f"({', '.join(str(item.type if isinstance(item, Value) else item) for item in items)})"


def refusal(op: Op, message: str, label: str = "") -> Error:
    """`label` is such as "c2", or whole."""
    whole = label if "_" in label else f"{_short_name(op)}_{label}"
    return Error(f"'{op.name}' {message}{f' [{whole}]' if label else ''}", op.location)


def expect_result(op: Op, expected: Type, label: str = "", number: int = 0) -> None:
    found = op.results[number].type
    fits = found == expected
    if not fits and isinstance(expected, TensorType) and isinstance(found, TensorType):
        fits = compatible(expected.shape, found.shape) and alike(expected.element, found.element)
    if not fits:
        raise refusal(op, f"gives {expected}, but its result is declared as {found}", label)


def expect_axes(op: Op, what: str, axes: Sequence[int], type_: TensorType, in_range: str, distinct: str) -> None:
    """`axes` are axes of `type_`, each listed once. The last two arguments are the labels of these constraints."""
    if not all(0 <= axis < type_.rank for axis in axes):
        raise refusal(op, f"has {what} {list(axes)}, out of range for {type_}", in_range)
    if len(set(axes)) != len(axes):
        raise refusal(op, f"repeats an axis in its {what} {list(axes)}", distinct)


def positive_list(op: Op, name: str, length: int, number: int) -> tuple[int, ...]:
    """An attribute such as the strides of a window, which defaults to ones. It has the constraints from `number` on."""
    values: tuple[int, ...] = op.attributes.get(name, (1,) * length)
    if len(values) != length:
        problem = f"needs an entry for each axis of the window, not {list(values)}"
        raise Error(f"'{name}' {problem} [{_short_name(op)}_c{number}]", op.location)
    if min(values, default=1) < 1:
        raise Error(f"'{name}' must be positive, not {list(values)} [{_short_name(op)}_c{number + 1}]", op.location)
    return values


def padding_pairs(op: Op, length: int, number: int) -> list[list[int]]:
    """The low and the high padding of each axis that windows slide along."""
    type_ = TensorType((length, 2), I64)
    padding = op.attributes.get("padding", Dense.splat(0, type_))
    if padding.type != type_:
        raise Error(f"'padding' must be {type_}, not {padding.type} [{_short_name(op)}_c{number}]", op.location)
    pairs: list[list[int]] = padding.array.tolist()
    return pairs


def _short_name(op: Op) -> str:
    return op.name.partition(".")[2]
