"""Deciding whether a check holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from hloreduce.ir.check_ops import Check
from hloreduce.ir.diagnostics import Error
from hloreduce.ir.nodes import Op
from hloreduce.ir.types import ELEMENT_OF_DTYPE, Array, Kind
from hloreduce.reference.conversions import bit_patterns, compact, native


def require_check(op: Op, actual: Array, expected: Array) -> bool:
    """The verdict of the check `op` on these values: true, since a failure raises its diagnostic."""
    if (check := Check.of(op)) and (failure := check_failure(check, actual, expected)):
        raise Error(f"check failed: {failure}", op.location)
    return True


def check_failure(check: Check, actual: Array, expected: Array) -> str | None:
    """Why `check` fails, with the first differing index and both values; None if it holds."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return f"got {actual.dtype}{list(actual.shape)}, expected {expected.dtype}{list(expected.shape)}"
    wrong = mismatches(check, actual, expected)
    if not compact(wrong).any():
        return None
    index = tuple(map(int, np.unravel_index(compact(wrong).argmax(), compact(wrong).shape)))
    demand = {
        "bits": " bit for bit",
        "near": f" within {check.atol:g}" + (f" + {check.rtol:g} * |expected|" if check.rtol else ""),
        "ulp": f" within {f'{check.min_ulp} to ' if check.min_ulp else ''}{check.max_ulp} ULP",
    }.get(check.comparison, "")
    if ELEMENT_OF_DTYPE[actual.dtype].kind not in Kind.FLOAT | Kind.COMPLEX:
        demand = ""
    got, wanted = format_element(actual[index]), format_element(expected[index])
    return f"at index {list(index)}: got {got}, expected {wanted}{demand}"


def mismatches(check: Check, actual: Array, expected: Array) -> Array:
    """The elements at which `check` fails, for arrays of one type."""
    with np.errstate(all="ignore"):
        return np.broadcast_to(~_matches(check, compact(actual), compact(expected)), actual.shape)


def format_element(x: Any) -> str:
    """One element, with enough digits to tell it from any other."""
    return str(native(np.asarray(x))[()]).lower()


def _matches(check: Check, actual: Array, expected: Array) -> Array:
    element = ELEMENT_OF_DTYPE[actual.dtype]
    if element.kind is Kind.COMPLEX:
        return np.asarray(_matches(check, actual.real, expected.real) & _matches(check, actual.imag, expected.imag))
    if element.kind is not Kind.FLOAT or check.comparison == "value":
        return np.asarray(native(actual) == native(expected))
    if check.comparison == "bits":
        return np.asarray(bit_patterns(actual, element.bits) == bit_patterns(expected, element.bits))
    x, y = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(x) & np.isfinite(y)
    alike = (x == y) | (np.isnan(x) & np.isnan(y))
    if check.comparison == "near":
        return np.where(finite, np.abs(x - y) <= check.atol + check.rtol * np.abs(y), alike)
    # The bits of a magnitude count the values between it and zero.
    steps, other_steps = (
        bit_patterns(np.asarray(np.abs(z)), element.bits).astype(np.uint64) for z in (actual, expected)
    )
    apart = np.maximum(steps, other_steps) - np.minimum(steps, other_steps)
    distance = np.where(finite, np.where(np.signbit(x) == np.signbit(y), apart, steps + other_steps), 0)
    return np.asarray((finite | alike) & (check.min_ulp <= distance) & (distance <= check.max_ulp))
