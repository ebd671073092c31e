"""median, quantile, and complex input, against NumPy in wide types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

RNG = np.random.default_rng(0)


def close(actual, expected, rtol=1e-6):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol)


@pytest.mark.parametrize(
    ("dtype", "axis", "q", "options"),
    [
        ("f4", 2, None, {}),
        ("i4", None, [0, 0.3, 1], {"keepdims": True, "where": True}),
        ("f8", (0, 2), 0.77, {"nan": "omit", "where": True}),
        ("f4", 1, np.array([0.5, 0.1]), {"where": True}),
    ],
)
def test_quantiles(backend, dtype, axis, q, options):
    x = (RNG.standard_normal((4, 6, 50)) * 9).astype(dtype)
    if dtype != "i4":
        x[0, 1, 7] = x[:, 5] = np.nan
    where = RNG.random((6, 50)) < 0.7 if "where" in options else np.True_
    options = options | {"where": where} if "where" in options else options
    same = {"axis": axis, "keepdims": options.get("keepdims", False)}
    right = np.nanquantile(np.where(where, x.astype("f8"), np.nan), 0.5 if q is None else q, **same)
    if "nan" not in options:
        right = np.where((np.isnan(x) & where).any(**same), np.nan, right)
    result = hloreduce.reduce(x, "median" if q is None else "quantile", axis, q=q, backend=backend, **options)
    assert result.dtype == ("f4" if dtype == "f4" else "f8")
    close(result, right, 1e-14 if dtype == "f8" else 1e-6)


def test_quantiles_at_the_edges(backend):
    x = np.array([[1, np.inf], [-np.inf, np.inf], [np.inf, np.inf], [-1e308, 1e308], [1e308, 1e308]])
    close(hloreduce.reduce(x, "median", 1, backend=backend), [np.inf, np.nan, np.inf, 0, 1e308])
    assert np.isnan(hloreduce.reduce(x[:, :0], "quantile", 1, q=[0.1], backend=backend)).tolist() == [[True] * 5]


@pytest.mark.cpu
def test_median_is_a_selection():
    x = RNG.standard_normal((64, 2001), "f4") * np.float32(1e-40)
    median = jax.jit(lambda x: hloreduce.reduce(x, "median", 1))
    assert median.lower(x).compile().memory_analysis().temp_size_in_bytes < x.nbytes / 20
    np.testing.assert_array_equal(median(x), np.median(x, 1))


def test_quantiles_under_transformations():
    x, q = RNG.standard_normal((3, 4, 30), "f4"), np.array([0.25, 0.6], "f4")
    ours, theirs = (lambda x, q: hloreduce.reduce(x, "quantile", -1, q=q)), (lambda x, q: jnp.quantile(x, q, -1))
    close(jax.vmap(ours, (0, None))(x, q), jax.vmap(theirs, (0, None))(x, q), 1e-5)
    gradients = (jax.jit(jax.grad(lambda *a, f=f: (f(*a) ** 2).sum(), (0, 1)))(x, q) for f in (ours, theirs))
    for actual, expected in zip(*gradients, strict=True):
        close(actual, expected, 1e-4)


OF_COMPLEX = {
    **{kind: getattr(np, kind) for kind in ("sum", "prod", "mean", "var", "std", "max", "argmin", "all")},
    "norm1": lambda x, axis: np.linalg.norm(x, 1, axis),
    "norm2": lambda x, axis: np.linalg.norm(x, 2, axis),
    "absmax": lambda x, axis: np.linalg.norm(x, np.inf, axis),
    "sum_square": lambda x, axis: np.linalg.norm(x, 2, axis) ** 2,
}


@pytest.mark.parametrize("backend", ["tuned", "reference"])
@pytest.mark.parametrize("kind", OF_COMPLEX)
def test_complex_input(kind, backend):
    x = (RNG.integers(-1, 2, (4, 20)) + 1j * RNG.standard_normal((4, 20))).astype("c8")
    x[0, 3], x[1, 4] = complex(1, np.nan), 0
    result = hloreduce.reduce(x, kind, 1, backend=backend)
    assert kind == "argmin" or result.dtype == OF_COMPLEX[kind](x, 1).dtype
    close(result, OF_COMPLEX[kind](x.astype("c16"), 1), 1e-5)
    if kind in ("mean", "std", "max", "argmin"):
        close(hloreduce.reduce(x, kind, 1, nan="omit", backend=backend), getattr(np, f"nan{kind}")(x, 1), 1e-5)
    if kind == "sum":
        options = {"where": x.real > 0, "initial": 2j}
        close(hloreduce.reduce(x, kind, 0, backend=backend, **options), x.sum(0, **options))


@pytest.mark.parametrize(("kind", "twin"), [("mean", jnp.mean), ("std", jnp.std), ("norm2", jnp.linalg.norm)])
def test_complex_gradients(kind, twin):
    x = RNG.standard_normal(12, "f4").view("c8")
    close(jax.grad(lambda x: abs(hloreduce.reduce(x, kind)))(x), jax.grad(lambda x: abs(twin(x)))(x), 1e-5)


@pytest.mark.parametrize(
    ("dtype", "kind", "options", "message"),
    [
        ("f4", "quantile", {}, "quantile needs q"),
        ("f4", "quantile", {"q": 1.5}, "from 0 to 1"),
        ("f4", "quantile", {"q": [0.1, "x"]}, "from 0 to 1"),
        ("f4", "quantile", {"q": np.zeros((2, 2))}, "q has shape"),
        ("f4", "median", {"q": 0.5}, "q is only for quantile"),
        ("f4", "median", {"alpha": 2}, "alpha is only for"),
        ("f4", "sum", {"dtype": "c8"}, "cannot give complex"),
        ("c8", "median", {}, "takes real numbers"),
        ("c8", "sum", {"alpha": 2}, "takes no alpha"),
        ("c8", "max", {"indices": True}, "takes no indices"),
    ],
)
def test_refusals(dtype, kind, options, message):
    with pytest.raises(hloreduce.Error, match=message):
        hloreduce.reduce(np.ones(3, dtype), kind, **options)
