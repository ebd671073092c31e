"""Numbers and dense literals, from text and to text."""

from __future__ import annotations

import binascii
import re
from collections.abc import Sequence

import numpy as np

from hloreduce.ir.attributes import Dense
from hloreduce.ir.types import ELEMENT_TYPES, Array, ElementType, Kind, TensorType
from hloreduce.syntax.lexer import COMMENT, NUMBER

_ELEMENT = re.compile(r"(?:-\s*+)?[^\s,()\[\]]++")
#: Longer literals print in hexadecimal, as MLIR's do.
_LISTED_ELEMENTS = 100


class LiteralError(Exception):
    """What is wrong, and where: the number of the element, which `parse_list` turns into an offset in its text."""

    def __init__(self, message: str, place: int = 0) -> None:
        self.message = message
        self.place = place


def parse_elements(tokens: Sequence[str], element: ElementType) -> Array:
    """The flat array that `tokens` spell. A complex number takes two."""
    if element.kind is Kind.COMPLEX:
        return parse_elements(tokens, _part(element)).view(element.dtype)
    bits = np.zeros(len(tokens), f"u{element.dtype.itemsize}")
    decimals: dict[int, float] = {}
    is_float = element.kind is Kind.FLOAT
    # A signless integer may be written with either sign, and a float as its bits.
    least = 0 if is_float or element.kind is Kind.UNSIGNED else -(1 << element.bits - 1)
    for i, token in enumerate(tokens):
        if element.kind is Kind.BOOL and token in ("true", "false"):
            bits[i] = token == "true"
        elif not NUMBER.fullmatch(token):
            hint = "; write a float with a point, as 1.0e-5, or as its bits in hexadecimal" if is_float else ""
            raise LiteralError(f"expected an element of type {element}, found {token[:40]!r}{hint}", i)
        elif "." in token:
            if not is_float:
                raise LiteralError(f"expected an integer for type {element}, found {token[:40]}", i)
            decimals[i] = float(token)
        elif is_float and "x" not in token:
            raise LiteralError(f"expected a float for type {element}; write {token[:40]}.0", i)
        elif len(token) > 40 or not least <= (value := int(token, 16 if "x" in token else 10)) < 1 << element.bits:
            raise LiteralError(f"{token[:40]} is out of range for {element}", i)
        else:
            bits[i] = value % (1 << element.bits)
    array = bits.view(element.dtype)
    if decimals:
        array[list(decimals)] = _round(np.array(list(decimals.values())), element)
    return array


def _round(values: Array, element: ElementType) -> Array:
    with np.errstate(all="ignore"):
        if element.bits < 32:
            # ml_dtypes narrows by way of f32. Rounding that step to odd keeps it from making a tie.
            near = values.astype(np.float32)
            values = ((near.view(np.uint32) - (abs(near) > abs(values))) | (near != values)).view(np.float32)
        return values.astype(element.dtype)


def parse_list(body: str, type_: TensorType) -> Dense:
    """The literal `dense<body>`: one element for a splat, or nested lists."""
    body = re.sub(COMMENT, lambda comment: " " * len(comment[0]), body)
    one = "(.,.)" if type_.element.kind is Kind.COMPLEX else "."
    found = "".join(_ELEMENT.sub(".", body).split())
    if found != one and not _has_shape(found, one, type_):
        count = found.count(one)
        if count == type_.size or ("(" in found) != ("(" in one):
            raise LiteralError(f"the brackets of this literal do not match {type_}")
        raise LiteralError(f"this literal has {count} elements, but {type_} has {type_.size}")
    try:
        array = parse_elements(["".join(token.split()) for token in _ELEMENT.findall(body)], type_.element)
    except LiteralError as error:
        raise LiteralError(error.message, list(_ELEMENT.finditer(body))[error.place].start()) from None
    return Dense.splat(array, type_) if found == one else Dense.of(array.reshape(type_.shape), type_.element)


def _has_shape(skeleton: str, one: str, type_: TensorType) -> bool:
    if skeleton in ("", "[]") and type_.size == 0:
        return True
    expected = one
    for size in reversed(type_.shape[: type_.shape.index(0) + 1] if type_.size == 0 else type_.shape):
        if size * len(expected) > len(skeleton):
            return False
        expected = f"[{','.join([expected] * size)}]"
    return skeleton == expected


def parse_hex(digits: str, type_: TensorType) -> Dense:
    """The literal whose little-endian bytes are `digits`: every element, or one for a splat."""
    try:
        data: Array = np.frombuffer(binascii.a2b_hex(digits), np.uint8)
    except ValueError:
        raise LiteralError("expected pairs of hexadecimal digits after 0x") from None
    element, size = type_.element, type_.size
    if element.kind is Kind.BOOL:
        # Before 2026, eight elements shared a byte.
        is_splat = len(data) == 1 and data[0] in (0, 1, 255)
        if len(data) == (size + 7) // 8 != size and not is_splat:
            data = np.unpackbits(data, count=size, bitorder="little")
        data = data != 0
    elif element.bits < 8:
        data = data & (1 << element.bits) - 1
    if len(data) == element.dtype.itemsize:
        return Dense.splat(data.view(element.dtype), type_)
    if len(data) != type_.nbytes:
        raise LiteralError(f"this literal has {len(data)} bytes, but {type_} has {type_.nbytes}")
    return Dense.of(data.view(element.dtype).reshape(type_.shape), element)


def format_elements(array: Array, element: ElementType) -> list[str]:
    """The text of each element of a flat array, which reads back to the same bits."""
    if element.kind is Kind.BOOL:
        return ["true" if value else "false" for value in array.tolist()]
    if element.kind is Kind.COMPLEX:
        parts = format_elements(array.view(_part(element).dtype), _part(element))
        return [f"({real}, {imaginary})" for real, imaginary in zip(parts[::2], parts[1::2], strict=True)]
    if element.kind is not Kind.FLOAT:
        return [str(int(value)) for value in array.tolist()]
    width = element.dtype.itemsize
    with np.errstate(invalid="ignore"):
        values = array.astype(np.float64)
    texts = [f"{value:.6e}" for value in values]
    for i in np.flatnonzero(_round(np.array([float(text) for text in texts]), element) != array):
        texts[i] = np.format_float_scientific(values[i], precision=16 if width == 8 else 8, trim="0")
    for i in np.flatnonzero(~np.isfinite(values)):
        texts[i] = f"0x{int(array.view(f'u{width}')[i]):0{2 * width}X}"
    return texts


def format_dense(literal: Dense) -> str:
    """A quantized literal prints as its codes, which MLIR holds in signless integers."""
    element = literal.type.element
    element = ELEMENT_TYPES[f"i{element.bits}"] if element.kind is Kind.QUANTIZED else element
    elements = literal.elements.view(element.dtype)
    if len(elements) > _LISTED_ELEMENTS and element.bits >= 8:
        body = f'"0x{literal.data.hex().upper()}"'
    else:
        items = format_elements(elements, element)
        for size in reversed(literal.type.shape if len(items) > 1 else ()):
            items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), size)]
        body = "".join(items)
    return f"dense<{body}> : {TensorType(literal.type.shape, element)}"


def _part(complex_type: ElementType) -> ElementType:
    return ELEMENT_TYPES[f"f{complex_type.bits // 2}"]
