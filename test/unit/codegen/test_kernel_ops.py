"""Each elementwise op as kernels compute it, against the reference interpreter."""

import itertools

import numpy as np
import pytest
from kernel_support import evaluate

from hloreduce import reference
from hloreduce.ir.builder import build_region
from hloreduce.ir.ops import OPS, KernelCode
from hloreduce.ir.types import I1, KERNEL_TYPES, Kind, scalar

TYPES = sorted(KERNEL_TYPES, key=str)
DIRECTIONS = ["EQ", "NE", "GE", "GT", "LE", "LT"]
APPROXIMATE = {"exponential", "log", "logistic", "rsqrt", "exponential_minus_one", "log_plus_one", "tanh"}
APPROXIMATE |= {"sine", "cosine", "tan", "atan2", "power", "cbrt"}


def samples(element):
    if element.kind is Kind.FLOAT:
        values = [0, 1e-320, 1e-40, 1e-7, 0.5, 1, 1.5, 2.5, 3, 127.5, 255.9, 65519.9, 2.0**31, 2.0**63, 1e30, np.inf]
        values += [1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-11 + 2.0**-40]  # rounded twice, these would go down
        with np.errstate(over="ignore"):
            return np.array([*values, *np.negative(values), np.nan]).astype(element.dtype)
    low, high = element.bounds
    values = [low, high, 0, 1, 2, 3, 7, 8, 31, 32, 64, 100, -1, -2, -7, 2**24 + 2**16 + 1, 2**60 + 2**52 + 1]
    return np.array(sorted({value for value in values if low <= value <= high}), element.dtype)


def every_op(b, x, y, z, names):
    element, results = x.element, {}
    for row in OPS.values():
        name = row.name.partition(".")[2]
        if row.elementwise and row.code is not KernelCode.NONE and element.kind in row.kinds:
            if name == "convert":
                results |= {f"convert to {target}": b.convert(x, target) for target in TYPES}
            elif name == "bitcast_convert":
                results |= {f"bitcast to {t}": b.bitcast(x, t) for t in TYPES if t.bits == element.bits}
            elif name == "compare":
                for direction, total in itertools.product(DIRECTIONS, {False, element.kind is Kind.FLOAT}):
                    attributes = {"comparison_direction": direction} | ({"compare_type": "TOTALORDER"} if total else {})
                    results[f"{direction} {total}"] = b.op(row.name, [x, y], [scalar(I1)], attributes)[0]
            elif name == "select":
                results[name] = b.select(b.compare("LT", x, y), y, z)
            else:
                result = scalar(I1) if name == "is_finite" else x.type
                results[name] = b.op(row.name, [x, y, z][: row.arity], [result])[0]
    names.extend(results)
    return results.values()


@pytest.mark.parametrize("element", TYPES, ids=str)
def test_every_op_of_the_table(element):
    x, y = (grid.ravel() for grid in np.meshgrid(samples(element), samples(element)))
    arrays, names = [x, y, np.random.default_rng(0).permutation(x)], []
    region = build_region([scalar(element)] * 3, lambda b, *operands: every_op(b, *operands, names))
    results = zip(
        names, evaluate(region, arrays), reference.evaluate_region(region, arrays), region.returns, strict=True
    )
    for name, actual, expected, value in results:
        if value.element.kind is not Kind.FLOAT or name.startswith("bitcast"):
            assert actual.tobytes() == expected.tobytes(), name
            continue
        numbers = ~np.isnan(expected)
        assert (np.isnan(actual) != numbers).all(), name
        distance = np.abs(
            np.subtract(*(each[numbers].view(f"i{each.itemsize}").astype(object) for each in (actual, expected)))
        )
        assert distance.max() <= (2 if name in APPROXIMATE else 0), name
