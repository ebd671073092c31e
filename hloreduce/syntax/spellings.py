"""The names that ops have had, from 2020 to today."""

from __future__ import annotations

import functools


def _pairs(text: str) -> dict[str, str]:
    return {old: new for old, _, new in (pair.partition("=") for pair in text.split())}


_OLD_HLO = _pairs(
    "max=maximum min=minimum mul=multiply sub=subtract div=divide rem=remainder pow=power neg=negate exp=exponential"
    " expm1=exponential_minus_one log1p=log_plus_one sin=sine cos=cosine round=round_nearest_afz conv=convolution"
    " dynamic-slice=dynamic_slice dynamic-update-slice=dynamic_update_slice conditional=if"
)
#: `mhlo` ops that StableHLO lacks and CHLO has.
_MOVED_TO_CHLO = ("acos", "acosh", "asin", "asinh", "atanh", "cosh", "sinh", "erf")
#: The ops of `std` and `arith` that mean what a StableHLO op means.
_STANDARD = _pairs(
    "addf=add addi=add subf=subtract subi=subtract mulf=multiply muli=multiply divf=divide divsi=divide negf=negate"
    " remf=remainder remsi=remainder andi=and ori=or xori=xor maximumf=maximum minimumf=minimum maxsi=maximum"
    " minsi=minimum select=select constant=constant"
)
_OTHERS = _pairs(
    "call=func.call std.call=func.call util.call=func.call chlo.constant=stablehlo.constant"
    " extract_element=tensor.extract std.extract_element=tensor.extract"
    " tensor.cast=stablehlo.convert tensor_cast=stablehlo.convert"
    " iree.unfoldable_constant=util.unfoldable_constant flow.tensor.dynamic_constant=util.unfoldable_constant"
    " iree.dynamic_shape_constant=util.unfoldable_constant util.dynamic_shape_constant=util.unfoldable_constant"
    " flow.tensor.constant=util.unfoldable_constant iree.do_not_optimize=stablehlo.optimization_barrier"
    " util.do_not_optimize=stablehlo.optimization_barrier util.optimization_barrier=stablehlo.optimization_barrier"
    " util.global=flow.variable util.global.load=flow.variable.load util.global.store=flow.variable.store"
    " tensor_from_elements=tensor.from_elements"
    " check.eq=check.expect_eq_const check.almost_eq=check.expect_almost_eq_const"
)

# The groups below hold names as `current_name` gives them.
CONSTANTS = ("stablehlo.constant", "util.unfoldable_constant")
IDENTITIES = ("stablehlo.optimization_barrier", "stablehlo.copy")
WITH_PRECISIONS = tuple(f"stablehlo.{name}" for name in ("dot", "dot_general", "convolution", "dynamic_conv"))
STANDARD_COMPARES = ("arith.cmpf", "arith.cmpi")
CHECKS = tuple(
    f"check.expect_{name}"
    for name in ("eq", "eq_const", "almost_eq", "almost_eq_const", "close", "true", "false", "all_true")
)


@functools.lru_cache(maxsize=1024)
def current_name(name: str) -> str:
    """Today's name for an op. Where a new name is not enough, `upgrade` has a rule under the name given here."""
    dialect, _, op = name.rpartition(".")
    if dialect in ("xla_hlo", "mhlo"):
        return f"chlo.{op}" if op in _MOVED_TO_CHLO else f"stablehlo.{_OLD_HLO.get(op, op)}"
    if dialect == "xla_chlo":
        return f"chlo.{op}"
    if dialect in ("", "std", "arith") and op in _STANDARD:
        return f"stablehlo.{_STANDARD[op]}"
    if dialect in ("", "std") and op in ("cmpf", "cmpi"):
        return f"arith.{op}"
    return _OTHERS.get(name, name)
