"""`hloreduce.stats` against NumPy in a wider type, and against plain loops."""

import itertools
import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import hloreduce
from hloreduce import stats
from hloreduce.runtime.direct import calls, kernels

pytestmark = [pytest.mark.cpu, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

nan, inf = np.nan, np.inf
REDUCTIONS = ["sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "median"]


def sample(shape, dtype="f8", missing=0.1):
    random = np.random.default_rng(0)
    x = random.normal(1, 0.1, shape) if np.dtype(dtype).kind == "f" else random.integers(0, 3, shape)
    return np.where(random.random(shape) < missing, nan, x).astype(dtype) if x.dtype.kind == "f" else x.astype(dtype)


def agree(found, expected, dtype=None):
    assert np.shape(found) == np.shape(expected) and found.dtype == (dtype or expected.dtype)
    tolerance = {2: 2e-3, 4: 2e-6}.get(found.dtype.itemsize, 1e-12)
    np.testing.assert_allclose(np.asarray(found, "f8"), np.asarray(expected, "f8"), tolerance)


def windows(x, window, axis):
    padding = [(window - 1, 0) if each == axis % x.ndim else (0, 0) for each in range(x.ndim)]
    return sliding_window_view(np.pad(x.astype("f8"), padding, constant_values=nan), window, axis)


def moving(kind, x, window, least, axis, **options):
    each = windows(x, window, axis)
    counts = (~np.isnan(each)).sum(-1)
    each = np.where(counts[..., None] > 0, each, 0)[..., ::-1]
    return np.where(counts >= least, getattr(np, f"nan{kind}")(each, -1, **options), nan)


def exponential(kind, x, alpha):
    def last(values):
        weights = np.cumprod([1, *(1 - np.broadcast_to(alpha, x.shape)[: len(values)])[:0:-1]])[::-1]
        weights, values = weights[~np.isnan(values)], values[~np.isnan(values)]
        if len(values) < (2 if kind in ("var", "std") else 1):
            return nan
        if kind in ("sum", "mean"):
            return weights @ values / (weights.sum() if kind == "mean" else 1)
        return np.cov(values, aweights=weights) ** (0.5 if kind == "std" else 1)

    return np.array([last(x[:stop]) for stop in range(1, len(x) + 1)])


def grouped(kind, x, labels, count):
    """With the labels along the last axis."""

    def one(members):
        members = np.concatenate([members, np.full((*x.shape[:-1], 1), nan)], -1)
        if kind == "count":
            return (~np.isnan(members)).sum(-1)
        return getattr(np, f"nan{kind}")(members, -1, **({"ddof": 1} if kind in ("var", "std") else {}))

    return np.stack([one(x[..., labels == label]) for label in range(count)], -1)


def unaligned(x):
    copy = np.zeros(x.nbytes + 1, "u1")[1:].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def field(x):
    records = np.zeros(x.shape, [("flag", "u2"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "sliced": lambda x: x[1::2, :, 2:-1],
    "broadcast": lambda x: np.broadcast_to(x[:, :1], x.shape),
    "overlapping": lambda x: sliding_window_view(x[:, 0], 7, 0),
    "reversed": lambda x: x[::-1, :, ::-1],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field": field,
}


@pytest.mark.parametrize("kind", REDUCTIONS)
def test_reductions_are_numpy_s(kind):
    ours, theirs, x = getattr(stats, f"nan{kind}"), getattr(np, f"nan{kind}"), sample((9, 5, 18))
    for axis, keepdims in (None, False), (0, True), (-1, False), *[((2, 0), False)] * ("arg" not in kind):
        agree(ours(x, axis, keepdims=keepdims), theirs(x, axis, keepdims=keepdims))
    assert isinstance(ours(x), np.generic) and ours(x, 0, keepdims=True).flags.writeable


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4"])
def test_types_are_numpy_s(dtype):
    x = sample(33, dtype)
    for name in "nansum", "nanstd", "nanmax", "nanmedian", "nancumsum":
        agree(getattr(stats, name)(x), getattr(np, name)(x.astype("f8")), getattr(np, name)(x).dtype)
    real = x.dtype if x.dtype.kind == "f" else "f8"
    agree(stats.move_max(x, 3, 1), moving("max", x, 3, 1, 0), real)
    agree(stats.group_nansum(x, np.arange(33) % 2), grouped("sum", x.astype("f8"), np.arange(33) % 2, 2), x.sum().dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    x = LAYOUTS[layout](sample((20, 3, 19)))
    plain, labels = np.array(x, "f8", order="C"), np.arange(x.shape[1]) % 2
    agree(stats.nanmean(x, 0), np.nanmean(plain, 0))
    agree(stats.nanargmax(x), np.nanargmax(plain))
    agree(stats.nanmedian(x, (0, 2)), np.nanmedian(plain, (0, 2)))
    agree(stats.move_sum(x, 3, 2, 0), moving("sum", plain, 3, 2, 0), x.dtype)
    agree(stats.nancumsum(x, 2), np.nancumsum(plain, 2))
    agree(stats.group_nanmax(x, labels, axis=1), grouped("max", np.moveaxis(plain, 1, -1), labels, 2))
    agree(hloreduce.reduce(x, "max", 1, where=plain[0] > 1, initial=0), plain.max(1, where=plain[0] > 1, initial=0))


@pytest.mark.parametrize("length", [1, 15, 16, 17, 18, 32, 33, 4095, 4096, 8192, 8193, 16385, 32769])
def test_lengths(length):
    x, window = sample(length, "f4"), min(length, 3)
    agree(stats.nanmean(x), np.nanmean(x.astype("f8")), "f4")
    agree(stats.nanmedian(x), np.nanmedian(x.astype("f8")), "f4")
    agree(stats.move_mean(x, window, 1), moving("mean", x, window, 1, 0), "f4")


def test_quantiles():
    x = sample((7, 40))
    x[3] = nan
    for q, axis, keepdims in (0.3, None, False), ([0, 0.25, 1], 1, True), ([[0.1], [0.9]], 0, False), ([], 1, False):
        agree(stats.nanquantile(x, q, axis, keepdims=keepdims), np.nanquantile(x, q, axis, keepdims=keepdims))


@pytest.mark.parametrize(("shape", "dtype"), [((300, 115), "f8"), ((34000, 1), "i2")])
def test_many_quantiles(shape, dtype):
    x, q = np.ma.array(sample(shape, dtype), mask=sample(shape) > 1.1), np.linspace(0, 1, 301)
    x[:, 1:2] = np.ma.masked
    agree(stats.nanquantile(x, q, 0).filled(nan), np.nanquantile(x.astype("f8").filled(nan), q, 0))


@pytest.mark.parametrize("kind", ["sum", "mean", "var", "std", "min", "max", "argmin", "argmax"])
def test_moving_windows(kind):
    x, function = sample((45, 20), missing=0.3).round(1), getattr(stats, f"move_{kind}")
    for window, least, axis in (4, None, 1), (4, 1, 1), (13, 9, 0):
        found, expected = function(x, window, least, axis), moving(kind, x, window, least or window, axis)
        np.testing.assert_allclose(found, expected, 1e-12, 1e-15)


@pytest.mark.parametrize("kind", ["sum", "mean", "var", "std"])
def test_exponential_weights(kind):
    x, function = sample((3, 30), missing=0.3), getattr(stats, f"move_exp_nan{kind}")
    x[0, :2] = nan
    agree(function(x, alpha=0.2), np.array([exponential(kind, row, 0.2) for row in x]))
    alpha = np.linspace(0, 0.9, 30)
    agree(function(x.T.copy(), alpha=alpha, axis=0).T, np.array([exponential(kind, row, alpha) for row in x]))


@pytest.mark.parametrize("kind", ["sum", "count", "mean", "min", "max", "var", "std"])
def test_groups(kind):
    x, function = sample((6, 5, 4)), getattr(stats, f"group_nan{kind}")
    labels = np.arange(120).reshape(x.shape) % 7 - 1
    agree(function(x, labels), grouped(kind, x.ravel(), labels.ravel(), 6))
    agree(function(x, labels[0, :, 0], axis=1, num_labels=9), grouped(kind, x.swapaxes(1, 2), labels[0, :, 0], 9))
    both = labels[:, 0].T.astype("i1")
    agree(function(x, both, axis=(2, 0)), grouped(kind, x.transpose(1, 2, 0).reshape(5, -1), both.ravel(), 6))


@pytest.mark.parametrize("lines", [7, 20, 131, 160])
def test_groups_along_the_innermost_axis(lines):
    x, labels = sample((lines, 2, 70)).swapaxes(0, 1)[0], np.arange(70) // 40
    agree(
        stats.group_nanvar(np.ma.array(x, mask=x > 1.1), labels, axis=1),
        grouped("var", np.where(x > 1.1, nan, x), labels, 2),
    )


def test_a_value_leaves_when_its_window_does():
    agree(stats.move_std([3, 7e15, 5, 6, 8, 11, 15], 3, ddof=1)[-1], np.std([8, 11, 15], ddof=1))
    assert stats.move_mean(np.array([2e-4, 7e5, *[3e-4] * 6], "f4"), 4)[-1] == np.float32(3e-4)
    agree(stats.move_sum([1, inf, 2, 3, 4], 2), np.array([nan, inf, inf, 5, 7]))
    agree(stats.move_var([1, inf, 2, 3, 1e300, 5, 7], 2), np.array([nan, nan, nan, 0.25, inf, inf, 1]))
    agree(stats.move_argmax([-inf, nan, 1, 1], 2, 1), np.array([0.0, 1, 0, 0]))


def test_variances_do_not_cancel():
    x = (280 + sample(3000, missing=0) / 100).astype("f4")
    x[1000:1200] = 280.1
    found = stats.move_std(x, 50)
    np.testing.assert_allclose(found, moving("std", x, 50, 50, 0), 1e-6)
    assert not found[1049:1200].any() and not stats.move_var(np.full(3000, 0.1), 50, 1).any()
    agree(stats.group_nanstd(1e9 + np.array([0, 1, 2, 0, 2, 4]), [0, 0, 0, 1, 1, 1]), np.array([1.0, 2]))
    steps = np.arange(30.0) % 3
    agree(stats.move_exp_nanvar(1e12 + steps, alpha=0.3), exponential("var", steps, 0.3))


def test_an_exponential_mean_outlasts_a_gap():
    agree(stats.move_exp_nanmean([2, nan, 8], alpha=0.5), np.array([2, 2, 6.8]))
    agree(stats.move_exp_nanmean([2, *[nan] * 3000, 8], alpha=0.5)[-2:], np.array([2.0, 8]))
    agree(stats.move_exp_nansum([inf, 1, 2], alpha=1), np.array([inf, 1, 2]))
    agree(stats.move_exp_nansum([1e300, nan, inf, nan], alpha=1), np.array([1e300, 0, inf, 0]))
    assert stats.move_exp_nansum([1, *[nan] * 3000], alpha=0.5)[[900, -1]].tolist() == [2.0**-900, 0]


@pytest.mark.parametrize(("shape", "axis"), [((2**25, 1), 0), ((2**24, 2), 0), ((2, 2**24), 1), ((2**25, 2), 0)])
def test_a_long_mean_does_not_stall(shape, axis):
    assert (stats.nanmean(np.broadcast_to(np.float32(1), shape), axis) == 1).all()


def test_cumulative_totals():
    x = np.array([[1e30, nan, 1e30], [1e-30, 0, inf]], "f4")
    agree(stats.nancumprod(x.T)[:4], np.array([1e30, 1, 1, 0], "f4"))
    agree(stats.nancumsum(x, 0), np.nancumsum(x, 0))
    agree(stats.nancumprod([2, 3, 4]), np.array([2, 6, 24]))


@pytest.mark.parametrize("dtype", ["i2", "f8", "c16"])
def test_masked_elements_are_missing(dtype):
    x = np.ma.array([[5, 900, 7], [1, 2, 3]], dtype, mask=[[0, 1, 0], [1, 1, 1]])
    assert stats.nanmedian(x[0]) == 6 and stats.nanmean(x[1]) is np.ma.masked
    assert stats.nansum(x, 1).tolist() == [12, None] and stats.nanmax(x, 1).tolist() == [7, None]
    assert stats.nanargmax(x, 0).tolist() == [0, None, 0] if dtype != "c16" else stats.nanargmax(x) == 2
    assert stats.nancumsum(x[0]).tolist() == [5, None, 12]
    np.testing.assert_array_equal(stats.move_mean(x[0], 2, 1), [5, 5, 7])
    assert stats.group_nansum(x[0], np.ma.array([0, 0, 9], mask=[0, 0, 1])).tolist() == [5]


@pytest.mark.parametrize("dtype", ["c8", "g", "O"])
def test_types_that_no_kernel_reads(dtype):
    x = np.array([1, nan, 2, 6], dtype)
    assert stats.nanmean(x) == 3 and stats.nancumsum(x).tolist() == [1, 1, 3, 9]
    found = stats.move_sum(x, 2, 1)
    assert found.tolist() == [1, 1, 2, 8] and found.dtype == dtype.replace("O", "f8")
    assert stats.group_nanvar(x, [0, 0, 0, 0]) == 7


def test_narrow_types_are_widened():
    assert stats.nansum(np.ones(30, ml_dtypes.int4)) == stats.nancumsum(np.ones(30, ml_dtypes.uint4))[-1] == 30
    assert stats.nanmin(np.ma.array(np.array([5, 1], ml_dtypes.int4), mask=[0, 1])) == 5
    agree(stats.move_sum(np.array([1, nan, 2], ml_dtypes.float8_e4m3fn), 2, 1), np.float32([1, 1, 2]))


@pytest.mark.extras
def test_the_missing_value_of_pandas_is_nan():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": [1, None, 4], "b": [True, None, False], "c": [0.5, 1, None]}).convert_dtypes()
    agree(stats.nanmean(frame, 0), np.array([2.5, 0.5, 0.75]))
    agree(stats.move_sum(frame["b"], 2, 1), np.array([1.0, 1, 0]))


def test_complex_numbers_and_dates():
    assert stats.move_mean([1 + 2j, complex(5, nan), 3 + 4j], 3, 1)[-1] == 2 + 3j
    assert stats.move_std([3 + 4j, -3 - 4j], 2)[-1] == 5
    assert stats.nanmax(np.array(["2020", "NaT", "2021"], "M8[Y]")) == np.datetime64("2021")


def test_empty_arrays_and_scalars():
    empty = np.zeros((0, 3), "f4")
    for name, (x, axis) in itertools.product(["sum", "prod", "mean", "median", "cumsum"], [(empty, 0), (empty, 1)]):
        agree(getattr(stats, f"nan{name}")(x, axis), getattr(np, f"nan{name}")(x, axis))
    for name in "nansum", "nanvar", "nanargmin", "nanmedian", "nancumsum":
        agree(getattr(stats, name)(-9), getattr(np, name)(-9))
    assert stats.move_sum(empty, 2).shape == stats.move_exp_nanmean(empty, alpha=0.5).shape == (0, 3)
    agree(stats.group_nanmean(empty, [], axis=0, num_labels=2), np.full((3, 2), nan, "f4"))
    agree(stats.group_nansum(2.0, 1), np.array([0, 2.0]))
    assert stats.group_nanmax([3, 4], [-1, -1]).shape == (0,) and stats.group_nanmin([3], [1]).tolist() == [0, 3]


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: stats.nansum(X, 2), np.exceptions.AxisError, "axis 2"),
        (lambda: stats.nansum(X, (0, -2)), ValueError, "axis .* duplicate"),
        (lambda: stats.nansum(X, 1.0), TypeError, "axis is 1.0"),
        (lambda: stats.nansum(X, X), TypeError, "axis is"),
        (lambda: stats.nanargmax(X, (0, 1)), TypeError, "axis is"),
        (lambda: stats.nanargmax([[1, 2], [nan, nan]], 1), ValueError, "All-NaN"),
        (lambda: stats.nanmax(X[:0]), ValueError, "zero-size"),
        (lambda: stats.nanvar(X, ddof="1"), TypeError, "ddof"),
        (lambda: stats.nanquantile(X, [0.5, nan]), ValueError, "q is"),
        (lambda: stats.move_sum(X, 4), ValueError, "window is 4"),
        (lambda: stats.move_sum(X, 2.0), TypeError, "window"),
        (lambda: stats.move_sum(X, 2, 3), ValueError, "min_count is 3"),
        (lambda: stats.move_sum(X, 2, axis=None), ValueError, "axis"),
        (lambda: stats.move_sum(1.0, 1), ValueError, "no axes"),
        (lambda: stats.move_max(X * 1j, 1), TypeError, "complex128"),
        (lambda: stats.move_max(["a"], 1), TypeError, "a has type"),
        (lambda: stats.move_exp_nanmean(X, alpha=1.5), ValueError, "alpha is 1.5"),
        (lambda: stats.move_exp_nanmean(X, alpha=[0.5] * 2), ValueError, "alpha has shape"),
        (lambda: stats.group_nansum(X, X), TypeError, "labels"),
        (lambda: stats.group_nansum(X, [0, 1], axis=1), ValueError, "labels has shape"),
        (lambda: stats.group_nansum(X, [0, 2], axis=0, num_labels=2), ValueError, "num_labels is 2"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_where_no_kernel_can_run_there_is_one_warning_and_the_same_results(monkeypatch, request):
    def results():
        x, labels = field(sample((5, 6))).T, [0, 2, -1, 0, 2]
        along = stats.move_std(x, 3), stats.move_exp_nanmean(x, alpha=0.5), stats.nancumprod(x, 0)
        return *along, stats.nanvar(x, 0), stats.nanquantile(x, [0.2, 1], 1), stats.group_nanmean(x, labels, axis=1)

    expected = results()
    monkeypatch.setattr(kernels, "_code_problem", lambda: "this is a test")
    calls._prepared.cache_clear(), request.addfinalizer(calls._prepared.cache_clear)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for pair in zip(results(), expected, strict=True):
            agree(*pair)
    assert ["this is a test" in str(each.message) for each in caught] == [True]
