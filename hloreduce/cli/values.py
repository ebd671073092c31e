"""Tensors as IREE's tools spell them: `2x3xf32=[4 8 12][16 20 24]`."""

from __future__ import annotations

import math
import re

import numpy as np

from hloreduce.ir.diagnostics import Error, suggestion
from hloreduce.ir.limits import check_tensor
from hloreduce.ir.types import ELEMENT_OF_DTYPE, ELEMENT_TYPES, Array, ElementType, Kind, TensorType

_NAMES = {
    element: f"cf{element.bits}" if element.kind is Kind.COMPLEX else name for name, element in ELEMENT_TYPES.items()
}
_ELEMENTS = {
    **ELEMENT_TYPES,
    **{name: element for element, name in _NAMES.items()},
    **{f"s{name}": element for name, element in ELEMENT_TYPES.items() if element.kind is Kind.SIGNED},
    **{f"u{element.bits}": element for element in ELEMENT_TYPES.values() if element.kind is Kind.UNSIGNED},
}
_BOOLEANS = {"0": False, "00": False, "false": False, "1": True, "01": True, "true": True}

#: Past so many, the rows that show no element get no brackets either.
_MOST_CUT_ROWS = 1 << 20

_TYPE = re.compile(r"\s*((?:[0-9]{1,19}x)*)(.*?)\s*", re.DOTALL)
_WORD = re.compile(r"[^\s,\[\]]+")
_INTEGER = re.compile(r"[-+]?(?:(0x[0-9a-f]{1,40})|(0[0-7]{0,40})|[1-9][0-9]{0,40})", re.IGNORECASE)
_FLOAT = re.compile(r"[-+]?(?:inf|infinity|nan|(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?)", re.IGNORECASE)
_HEX_FLOAT = re.compile(r"[-+]?0x[0-9a-f]+(?:\.[0-9a-f]*)?(?:p[-+]?[0-9]+)?", re.IGNORECASE)


def parse_type(text: str) -> TensorType:
    """Read `2x3xf32`."""
    match = _TYPE.fullmatch(text)
    assert match is not None
    sizes, name = match.groups()
    if name not in _ELEMENTS:
        hint = suggestion(name, _ELEMENTS) or "; a value looks like '2x3xf32=[1 2 3][4 5 6]' or '@file.npy'"
        raise Error(f"unknown element type {abridge(name)}{hint}")
    type_ = TensorType(tuple(map(int, sizes.split("x")[:-1])), _ELEMENTS[name])
    check_tensor(type_)
    return type_


def parse_elements(text: str, type_: TensorType, *, signless: bool = False) -> Array:
    """Read what follows the `=`. Brackets and commas only separate. No element means zeros, and one fills it all.

    A `signless` integer may be spelt as signed or as unsigned.
    """
    words = _WORD.findall(text)
    if len(words) not in (0, 1, type_.size):
        raise Error(
            f"{format_type(type_)} takes {type_.size} elements, or one for them all, but {len(words)} are given"
        )
    dtype = type_.element.dtype
    elements = (
        np.array([_parse_element(w, type_.element, signless) for w in words], dtype) if words else np.zeros(1, dtype)
    )
    return elements.reshape(type_.shape) if len(words) > 1 else np.broadcast_to(elements.reshape(()), type_.shape)


def is_number(text: str) -> bool:
    return bool(_FLOAT.fullmatch(text) or _INTEGER.fullmatch(text)) or text in _BOOLEANS


def _parse_element(word: str, element: ElementType, signless: bool) -> object:
    try:
        if element.kind is Kind.BOOL:
            return _BOOLEANS[word]
        if element.kind in Kind.INTEGER:
            return _parse_integer(word, element, signless)
        if element.kind is Kind.FLOAT:
            return _parse_float(word, element)
        return _parse_complex(word, element)
    except (KeyError, ValueError):
        raise Error(f"{abridge(word)} is not a value of type {_NAMES[element]}") from None
    except (OverflowError, FloatingPointError):
        raise Error(f"{abridge(word)} is out of range for {_NAMES[element]}") from None


def _parse_integer(word: str, element: ElementType, signless: bool) -> int:
    """As C reads it: `010` is 8."""
    match = _INTEGER.fullmatch(word)
    if match is None:
        raise ValueError(word)
    value = int(word, 16 if match[1] else 8 if match[2] else 10)
    (low, high), count = element.bounds, 1 << element.bits
    if not (-count // 2 <= value < count if signless else low <= value <= high):
        raise OverflowError(word)
    return (value - int(low)) % count + int(low)


def _parse_float(word: str, element: ElementType) -> Array:
    if _HEX_FLOAT.fullmatch(word):
        value = float.fromhex(word)
    elif _FLOAT.fullmatch(word):
        value = float(word)
    else:
        raise ValueError(word)
    rounded = _round(value, element)
    meant = word.lstrip("+-")[:3].lower()
    if (math.isnan(rounded), math.isinf(rounded)) != (meant == "nan", meant == "inf"):
        raise OverflowError(word)
    return rounded


def _parse_complex(word: str, element: ElementType) -> object:
    """IREE's hexadecimal bytes, or Python's `1+2j`."""
    if re.fullmatch(f"[0-9A-Fa-f]{{{element.bits // 4}}}", word):
        return np.frombuffer(bytes.fromhex(word), element.dtype)[0]
    with np.errstate(over="raise"):
        return np.array(complex(word)).astype(element.dtype)


def _round(value: float, element: ElementType) -> Array:
    with np.errstate(all="ignore"):
        return np.array(value).astype(element.dtype)


def abridge(text: str) -> str:
    """A user's text, quoted and short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def type_of(array: Array) -> TensorType:
    return TensorType(array.shape, ELEMENT_OF_DTYPE[array.dtype])


def format_type(type_: TensorType) -> str:
    return "".join(f"{size}x" for size in type_.shape) + _NAMES[type_.element]


def format_value(array: Array, *, all_digits: bool, limit: int) -> str:
    """After `limit` elements each row is cut short with `...`."""
    type_ = type_of(array)
    words = [format_element(value, type_.element, all_digits) for value in array.flat[:limit]]

    def nest(shape: tuple[int, ...], start: int) -> str:
        if len(shape) == 1:
            row = words[start : start + shape[0]]
            return " ".join(row) + ("..." if len(row) < shape[0] else "")
        step = math.prod(shape[1:])
        shown = min(shape[0], max(0, -((start - len(words)) // step))) if step else 0
        text = "".join(f"[{nest(shape[1:], start + i * step)}]" for i in range(shown))
        if (shape[0] - shown) * math.prod(max(size, 1) for size in shape[1:-1]) > _MOST_CUT_ROWS:
            return text + "..."
        return text + (f"[{nest(shape[1:], len(words))}]" * (shape[0] - shown) if shown < shape[0] else "")

    return f"{format_type(type_)}={nest(type_.shape or (1,), 0)}"


def format_element(value: np.generic, element: ElementType, all_digits: bool) -> str:
    if element.kind is Kind.BOOL:
        return "01" if value else "00"
    if element.kind in Kind.INTEGER:
        return str(int(value.item()))
    if element.kind is Kind.FLOAT:
        return _format_float(float(value.item()), element, all_digits)
    if not all_digits:
        return value.tobytes().hex().upper()
    part = ELEMENT_TYPES[f"f{element.bits // 2}"]
    real, imaginary = (_format_float(float(each), part, True) for each in np.frombuffer(value.tobytes(), part.dtype))
    return f"{real}{'' if imaginary.startswith('-') else '+'}{imaginary}j"


def _format_float(value: float, element: ElementType, all_digits: bool) -> str:
    if math.isnan(value):
        return "-NAN" if math.copysign(1, value) < 0 else "NAN"
    if not all_digits:
        return f"{value:G}"
    spellings = (f"{value:.{digits}G}" for digits in range(1, 18))
    text = next(each for each in spellings if float(_round(float(each), element)) == value)
    # The bf16 9984 reads back from 1E+04 too, but its own digits are as short and do not mislead.
    whole = f"{value:.0f}"
    return whole if value.is_integer() and (abs(value) < 1e6 or len(whole) <= len(text)) else text
