"""Each elementwise op as kernels compute it, against the reference interpreter or a wider type."""

import itertools

import llvmlite.binding as llvm
import numpy as np
import pytest
from kernel_support import reduction_of, run_kernel, source, stage

from hloreduce import reference
from hloreduce.codegen.cpu import Target
from hloreduce.ir.builder import build_region
from hloreduce.ir.ops import OPS, Code
from hloreduce.ir.reduction import View
from hloreduce.ir.types import F32, F64, I1, KERNEL_TYPES, Kind, scalar
from hloreduce.library.combiners import simple_monoid

TYPES = sorted(KERNEL_TYPES, key=str)
DIRECTIONS = ["EQ", "NE", "GE", "GT", "LE", "LT"]
APPROXIMATE = {"exponential", "log", "logistic", "rsqrt", "exponential_minus_one", "log_plus_one", "tanh"}


def samples(element):
    if element.kind is Kind.FLOAT:
        values = [0, 1e-320, 1e-40, 1e-7, 0.5, 1, 1.5, 2.5, 3, 127.5, 255.9, 65519.9, 2.0**31, 2.0**63, 1e30, np.inf]
        values += [1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-11 + 2.0**-40]  # rounded twice, these would go down
        with np.errstate(over="ignore"):
            return np.array([*values, *np.negative(values), np.nan]).astype(element.dtype)
    low, high = element.bounds
    values = [low, high, 0, 1, 2, 3, 7, 8, 31, 32, 64, 100, -1, -2, -7, 2**24 + 2**16 + 1, 2**60 + 2**52 + 1]
    return np.array(sorted({value for value in values if low <= value <= high}), element.dtype)


def evaluate(region, arrays):
    """The region on each element: the finish of a reduction over no axes."""
    sizes, sources = arrays[0].shape, [source(array) for array in arrays]

    def finish(b, _):
        return b.inline(region, [View.row_major(sizes).load(b, value) for value in sources])

    return run_kernel(
        reduction_of(sizes, (), stage(lambda b: [b.constant(0, I1)], simple_monoid("or", I1), finish)), *arrays
    )


def every_op(b, x, y, z, names):
    element, results = x.element, {}
    for row in OPS.values():
        name = row.name.partition(".")[2]
        if row.elementwise and row.code is not Code.NONE and element.kind in row.kinds:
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
        inexact = name in APPROXIMATE or getattr(OPS.get(f"stablehlo.{name}"), "libm", None)
        assert distance.max() <= (2 if inexact else 0), name


@pytest.mark.parametrize("cpu", ["", "x86-64-v3"] if llvm.get_host_cpu_features().get("avx2") else [""])
@pytest.mark.parametrize("element", [F32, F64], ids=str)
@pytest.mark.parametrize(
    ("name", "function", "ulp"),
    [
        ("exponential", np.exp, 2),
        ("exponential_minus_one", np.expm1, 2),
        ("log", np.log, 2),
        ("log_plus_one", np.log1p, 2),
        ("tanh", np.tanh, 3),
    ],
)
def test_transcendental_functions_keep_their_bounds(name, function, ulp, element, cpu, monkeypatch):
    monkeypatch.setenv("HLOREDUCE_CPU", cpu)
    rng, limits, count = np.random.default_rng(0), np.finfo(element.dtype), 50_000
    exponents = rng.uniform(np.log(float(limits.smallest_subnormal)), np.log(float(limits.max)) - 1e-4, count)
    if name.startswith("log"):
        x = [np.exp(exponents), rng.uniform(-1 if name == "log_plus_one" else 0.5, 2, count)]
    else:
        x = [exponents, exponents - 3, rng.standard_normal(count), np.exp(-np.abs(exponents))]
    x = np.concatenate(x).astype(element.dtype)
    (actual,) = evaluate(build_region([scalar(element)], lambda b, value: [b.apply(name, value)]), [x])
    expected = function(x.astype(np.longdouble))
    assert (np.abs(actual - expected) / np.spacing(np.abs(expected).astype(element.dtype))).max() < ulp


@pytest.mark.parametrize("element", [F32, F64], ids=str)
def test_exp_overflows_exactly_where_it_should(element):
    edge = element.dtype.type(np.log(np.finfo(element.dtype).max.astype(np.longdouble)))
    x = edge + np.arange(-3, 4, dtype=element.dtype) * np.spacing(edge)
    (actual,) = evaluate(build_region([scalar(element)], lambda b, value: [b.apply("exponential", value)]), [x])
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(actual, np.exp(x), rtol=4 * np.finfo(element.dtype).eps)


@pytest.mark.parametrize("element", [F32, F64], ids=str)
def test_exp_has_the_same_bits_whether_or_not_subnormals_are_fast(element, monkeypatch):
    limits, traits = np.finfo(element.dtype), Target.host().traits
    edge = -1.4 * np.log(float(limits.smallest_subnormal))
    x = np.concatenate([np.linspace(-edge, edge, 100_001), samples(element)]).astype(element.dtype)
    results = []
    for fast in (False, True):
        monkeypatch.setattr(Target, "traits", traits._replace(fast_subnormals=fast))
        results += evaluate(build_region([scalar(element)], lambda b, value: [b.apply("exponential", value)]), [x])
    np.testing.assert_array_equal(*results)
