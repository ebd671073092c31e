"""`exp`, `log` and their kin on vectors of f32 or f64. LLVM would call the C library once for each lane.

`tanh` is within 3 ULP, and the others within 2.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from hloreduce.codegen.llvm import I32, Code, Type, Var, constant


class _Format(NamedTuple):
    integer: str
    mantissa: int
    bias: int
    ln2_high: float  # short enough that its product with any exponent is exact
    ln2_low: float
    largest_exp: float  # the greatest argument whose exponential is finite
    exp_polynomial: tuple[float, ...]
    expm1_degree: int
    log_terms: int


# Least greatest relative error (3e-9) for |r| <= ln 2 / 2. At the degree that f64 needs, Taylor's series is as good.
_EXP_F32 = (1, 1, 0.49999994, 0.16666521, 0.04166839, 0.008368717, 0.0013814599)
_EXP_F64 = tuple(1 / math.factorial(k) for k in range(14))

_FORMATS = {
    "float": _Format("i32", 23, 127, 0.693145751953125, 1.4286068203094173e-06, 88.72283172607422, _EXP_F32, 8, 4),
    "double": _Format("i64", 52, 1023, 0.6931471803691238, 1.9082149292705877e-10, 709.782712893384, _EXP_F64, 14, 10),
}


def _polynomial(code: Code, x: Var, coefficients: Sequence[float]) -> Var:
    result = constant(x.type, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = code.intrinsic("fma", result, x, coefficient)
    return result


def _clamp(code: Code, x: Var, low: float | None, high: float | None) -> Var:
    """NaN stays NaN."""
    x = x if low is None else code.select(code.compare("olt", x, low), low, x)
    return x if high is None else code.select(code.compare("ogt", x, high), high, x)


def _split(code: Code, x: Var, bias: int = 0) -> tuple[Var, Var, Var]:
    """For x = n * ln 2 + r: n, r, and n + `bias`, which is even, as an integer in the place of a float's exponent."""
    form = _FORMATS[x.type.scalar]
    # Adding this constant rounds to an integer, and leaves that integer in the low bits.
    rounder = 1.5 * 2.0**form.mantissa + bias
    shifted = code.intrinsic("fma", x, 1 / math.log(2), rounder)
    n = code.binary("fsub", shifted, rounder)
    r = code.intrinsic("fma", n, -form.ln2_low, code.intrinsic("fma", n, -form.ln2_high, x))
    return n, r, code.binary("shl", code.cast("bitcast", shifted, form.integer), form.mantissa)


def exp(code: Code, x: Var) -> Var:
    """2^n * e^r. Each way of scaling gives the same bits."""
    return (_exp_by_factors if code.traits.fast_subnormals else _exp_by_integers)(code, x)


def _exp_by_factors(code: Code, x: Var) -> Var:
    """2^n may be out of range, so it comes as two factors, of which only the second can round."""
    form, scalar, shift = _FORMATS[x.type.scalar], x.type.scalar, 64
    # At the lower bound the first factor is 0, so a mask of -inf does not pay for an underflow.
    x = _clamp(code, x, -(form.bias + shift) * math.log(2), form.largest_exp + 1)
    n, r, exponent = _split(code, x, 2 * form.bias)
    power = _polynomial(code, r, form.exp_polynomial)
    if code.traits.mask_registers and x.type == Type("float", 16):
        all_lanes, usual_rounding = constant(Type("i16"), -1), constant(I32, 4)
        return code.call(x.type, "llvm.x86.avx512.mask.scalef.ps.512", power, n, power, all_lanes, usual_rounding)
    is_negative = code.compare("slt", code.cast("bitcast", x, form.integer), 0)
    second = code.select(is_negative, 2.0**-shift, constant(x.type, 2.0**shift))
    first = code.cast("bitcast", code.binary("sub", exponent, code.cast("bitcast", second, form.integer)), scalar)
    return code.binary("fmul", code.binary("fmul", power, first), second)


def _exp_by_integers(code: Code, x: Var) -> Var:
    """Intel's CPUs are ten times slower to multiply into a subnormal, so this counts its units as an integer."""
    form, scalar = _FORMATS[x.type.scalar], x.type.scalar
    least_exponent = 1 - form.bias - form.mantissa
    _, r, exponent = _split(code, _clamp(code, x, (least_exponent - 2) * math.log(2), None))
    bits = code.binary("add", code.cast("bitcast", _polynomial(code, r, form.exp_polynomial), form.integer), exponent)
    units = code.cast("bitcast", code.binary("add", bits, -least_exponent << form.mantissa), scalar)
    rounded = code.cast("bitcast", code.binary("fadd", units, 2.0**form.mantissa), form.integer)
    subnormal = code.binary("sub", rounded, (form.bias + form.mantissa) << form.mantissa)
    bits = code.select(code.compare("slt", bits, 1 << form.mantissa), subnormal, bits)
    beyond = code.compare("ugt", x, form.largest_exp)
    return code.select(beyond, code.binary("fadd", x, math.inf), code.cast("bitcast", bits, scalar))


def log(code: Code, x: Var) -> Var:
    """n * ln 2 + log(1 + f), with 1 + f within a factor sqrt(2) of 1, and log(1 + f) = 2 atanh(f / (2 + f))."""
    form, scalar = _FORMATS[x.type.scalar], x.type.scalar
    tiny = code.compare("olt", x, 2.0 ** (1 - form.bias))
    bits = code.cast("bitcast", code.select(tiny, code.binary("fmul", x, 2.0**form.mantissa), x), form.integer)
    root_half = code.cast("bitcast", constant(x.type, math.sqrt(0.5)), form.integer)
    exponent = code.binary("ashr", code.binary("sub", bits, root_half), form.mantissa)
    mantissa = code.cast("bitcast", code.binary("sub", bits, code.binary("shl", exponent, form.mantissa)), scalar)
    n = code.cast("sitofp", code.resize(exponent, "i32"), scalar)
    n = code.select(tiny, code.binary("fsub", n, form.mantissa), n)
    f = code.binary("fsub", mantissa, 1)
    s = code.binary("fdiv", f, code.binary("fadd", f, 2))
    z = code.binary("fmul", s, s)
    half_square = code.binary("fmul", code.binary("fmul", f, 0.5), f)
    series = _polynomial(code, z, [2 / (2 * k + 3) for k in range(form.log_terms)])
    small = code.intrinsic(
        "fma", s, code.intrinsic("fma", z, series, half_square), code.binary("fmul", n, form.ln2_low)
    )
    result = code.intrinsic("fma", n, form.ln2_high, code.binary("fadd", code.binary("fsub", small, half_square), f))
    result = code.select(code.compare("oeq", x, math.inf), x, result)
    result = code.select(code.compare("oeq", x, 0), -math.inf, result)
    return code.select(code.compare("ult", x, 0), math.nan, result)


def expm1(code: Code, x: Var) -> Var:
    """2^n * (e^r - 1) + (2^n - 1), worked out at half that size so that 2^n cannot overflow."""
    form = _FORMATS[x.type.scalar]
    _, r, exponent = _split(code, _clamp(code, x, -40, form.largest_exp + 0.25))
    series = _polynomial(code, r, [1 / math.factorial(k) for k in range(2, form.expm1_degree + 1)])
    small = code.intrinsic("fma", code.binary("fmul", r, r), series, r)
    scale = code.cast("bitcast", code.binary("add", exponent, form.bias - 1 << form.mantissa), x.type.scalar)
    half = code.intrinsic("fma", scale, small, code.binary("fsub", scale, 0.5))
    tiny = code.compare("olt", code.intrinsic("fabs", x), 2.0 ** (-2 - form.mantissa))
    return code.select(tiny, x, code.binary("fadd", half, half))


def log1p(code: Code, x: Var) -> Var:
    """The logarithm of the rounded 1 + x, and to first order that of what the rounding lost."""
    total = code.binary("fadd", x, 1)
    lost = code.binary("fdiv", code.binary("fsub", x, code.binary("fsub", total, 1)), total)
    result = code.binary("fadd", log(code, total), code.select(code.compare("uno", lost, lost), 0, lost))
    return code.select(code.compare("oeq", x, 0), x, result)


def tanh(code: Code, x: Var) -> Var:
    size = _clamp(code, code.intrinsic("fabs", x), None, 20)
    t = expm1(code, code.binary("fadd", size, size))
    return code.intrinsic("copysign", code.binary("fdiv", t, code.binary("fadd", t, 2)), x)


def logistic(code: Code, x: Var) -> Var:
    small = exp(code, code.intrinsic("copysign", x, -1))
    return code.binary("fdiv", code.select(code.compare("oge", x, 0), 1, small), code.binary("fadd", small, 1))


FUNCTIONS = {
    "exponential": exp,
    "exponential_minus_one": expm1,
    "log": log,
    "log_plus_one": log1p,
    "logistic": logistic,
    "tanh": tanh,
}
