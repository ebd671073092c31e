"""`hloreduce.reduce`: the interpreter against NumPy, the builders against the interpreter, and transformations."""

import math
import warnings

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

import hloreduce
from hloreduce import library, reduce, reference
from hloreduce.ir.named_op import COMBINING, EXTREMES, NAMED, OPERANDS, POSITIONS, TRUTHS
from hloreduce.ir.rewrite import rewrite
from hloreduce.ir.verifier import verify
from hloreduce.runtime import reduce as named

NAN, INF = math.nan, math.inf
CODES = np.ones((2, 3), np.uint8)
BACKENDS = "tuned", "xla", "reference"


def definitions(xp, nan=""):
    """Each kind in `xp`, which is NumPy or `jax.numpy`; with `nan="nan"`, passing over NaN."""

    def f(name):
        return getattr(xp, nan + name)

    return {
        **{kind: f(kind) for kind in ("sum", "prod", "min", "max", "mean", "var", "std", "argmin", "argmax")},
        "absmax": lambda x, **options: f("max")(xp.abs(x), **options),
        "norm1": lambda x, **options: f("sum")(xp.abs(x), **options),
        "sum_square": lambda x, **options: f("sum")(x * x, **options),
        "norm2": lambda x, **options: xp.sqrt(f("sum")(x * x, **options)),
        "logsumexp": lambda x, **options: xp.log(f("sum")(xp.exp(x), **options)),
        "any": lambda x, **options: xp.any((x != 0) & (x == x), **options),
        "all": xp.all,
    }


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def text(values):
    """Values as text, in which NaN equals NaN and the zeros differ."""
    return str(np.asarray(values).astype(np.float64).tolist())


# Against NumPy


@pytest.mark.parametrize("kind", COMBINING)
def test_each_kind_on_each_back_end(kind):
    x = normal(5, 3, 37)
    axis = 2 if kind in POSITIONS else (0, -1)
    expected = definitions(np)[kind](x.astype(np.float64), axis=axis)
    for backend in BACKENDS:
        actual = reduce(jnp.asarray(x), kind, axis, backend=backend)
        assert isinstance(actual, np.ndarray if backend == "reference" else jax.Array)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-30)


@pytest.mark.parametrize("kind", COMBINING)
def test_options_follow_numpy(kind):
    x, mask = normal(4, 6, dtype=np.float64), np.arange(6) % 3 > 0
    choices = [{"axis": None}, {"axis": 0, "keepdims": True}, {"axis": -1}]
    if kind not in POSITIONS:
        first = {"initial": 0.5} if kind in OPERANDS["initial"] and kind not in TRUTHS else {}
        choices += [{"axis": ()}, {"axis": 1, "where": mask, **first}]
    for options in choices + [{"axis": 1, "ddof": 2}] * (kind in ("var", "std")):
        actual, expected = reduce(x, kind, backend="reference", **options), definitions(np)[kind](x, **options)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, rtol=1e-14)
    x[1, 2] = x[3, :2] = NAN
    omitted = reduce(x, kind, 1, nan="omit", backend="reference")
    np.testing.assert_allclose(omitted, definitions(np, "nan")[kind](x, axis=1), rtol=1e-14)


@pytest.mark.parametrize("x64", [False, True])
def test_default_types_follow_jax_numpy(x64):
    with jax.enable_x64(x64):
        for dtype in (np.bool_, np.int8, np.uint16, np.int32, np.float16, ml_dtypes.bfloat16, np.float32):
            x = jnp.asarray(np.ones(3, dtype))
            for kind in ("sum", "prod", "max", "mean", "var", "argmin", "any"):
                assert reduce(x, kind, backend="reference").dtype == jax.eval_shape(getattr(jnp, kind), x).dtype


def test_wide_types_stay_wide_without_x64():
    assert int(reduce(np.array([2**40, 1]), "sum")) == 2**40 + 1
    assert float(reduce(np.float32([2**30, 1]), "sum", dtype=np.float64)) == 2**30 + 1
    assert reduce(np.float32([2**30, 1, -(2**30)]), "sum", compute_dtype=np.float64).tolist() == 1
    assert jax.jit(lambda x: reduce(x, "sum", dtype=np.float64))(np.ones(3)).dtype == np.float32


def test_an_index_that_would_not_fit_is_widened():
    assert reduce(np.arange(300), "argmax", dtype=np.int8, backend="reference").tolist() == 299


# Hand arithmetic


def test_means_and_norms_stay_in_range(backend):
    def check(kind, dtype, rows, expected):
        actual = reduce(np.array(rows, dtype), kind, 1, backend=backend)
        np.testing.assert_allclose(np.asarray(actual, np.float64), expected, rtol=2 * float(ml_dtypes.finfo(dtype).eps))

    check("mean", np.float16, [[60000] * 4], [60000])
    check("mean", np.float32, [[3e38, 3e38], [1e-37, 1e-37]], [3e38, 1e-37])
    check("mean", np.float64, [[1.7e308] * 3, [1e-307] * 3, [1.7e308, 1.7e308, -INF]], [1.7e308, 1e-307, -INF])
    check("norm2", np.float32, [[3e30, 4e30], [3e-30, 4e-30]], [5e30, 5e-30])
    sizes = np.array([1e-305, 1e-160, 1e-121, 1e-90, 1, 1e90, 1e154, 1e307, 0, INF, NAN])
    check("norm2", np.float64, np.outer(sizes, [3, -4]), 5 * sizes)
    check("var", np.float32, [[1e7, 1e7 + 1, 1e7 + 2], [3e38] * 3], [2 / 3, 0])
    rows = [[1000, 1000], [-INF, -INF], [INF, 1], [-INF, 2], [NAN, INF]]
    check("logsumexp", np.float32, rows, [1000 + math.log(2), -INF, INF, 2, NAN])


def test_a_long_mean_down_columns(backend):
    x = np.random.default_rng(0).random((10485760, 2), np.float32) * 70 + 250
    np.testing.assert_allclose(reduce(x, "mean", 0, backend=backend), x.mean(0, np.float64), rtol=1e-6)


def test_indices_take_the_first_tie_and_the_first_nan(backend):
    x = np.float32([[[1, -5], [5, 5]], [[1, NAN], [7, NAN]], [[NAN] * 2] * 2, [[NAN, -INF], [-INF, NAN]]])
    for kind, nan, values, indices in [
        ("max", "propagate", [5, NAN, NAN, NAN], [2, 1, 0, 0]),
        ("max", "omit", [5, 7, NAN, -INF], [2, 2, -1, 1]),
        ("absmax", "omit", [5, 7, NAN, INF], [1, 2, -1, 1]),
    ]:
        actual = reduce(x, kind, (2, 1), nan=nan, indices=True, backend=backend)
        assert (text(actual[0]), actual[1].tolist()) == (text(values), indices)


def test_alpha_and_beta(backend):
    x, prior = np.float32([[1, 2], [3, 4]]), np.float32([10, NAN])
    assert text(reduce(x, "sum", 1, alpha=2, beta=0.5, prior=prior, backend=backend)) == text([11, NAN])
    for zero in (0, jnp.float32(0)):
        assert reduce(x, "sum", 1, alpha=2, beta=zero, prior=prior, backend=backend).tolist() == [6, 14]


def test_codes_round_once_to_even(backend):
    # The means are 1.5, 2.5 and 254.5 codes, over a count whose reciprocal is not exact.
    x = np.uint8([[1, 2], [2, 3], [254, 255]]).repeat(49, axis=1)
    same = {"quant": (1 / 255, 5), "out_quant": (1 / 255, 5), "backend": backend}
    assert reduce(x, "mean", 1, **same).tolist() == [2, 2, 254]
    assert reduce(x, "sum", 1, **same).tolist() == [0, 0, 255]
    real = reduce(x, "sum", 1, quant=(0.5, 2), backend=backend)
    assert (real.dtype, real.tolist()) == (np.float32, [-24.5, 24.5, 12372.5])


def test_reducing_nothing(backend):
    x = np.ones((2, 0), np.float32)
    for kind, expected in {"sum": 0, "absmax": 0, "mean": NAN, "logsumexp": -INF, "all": 1}.items():
        assert text(reduce(x, kind, 1, backend=backend)) == text([expected] * 2)
    assert reduce(x, "max", 0, backend=backend).shape == (0,)


def test_exact_results_do_not_depend_on_the_order(backend):
    x = np.float32([2**60, 1, -(2**60), 2, 2**-30, 0])
    rows = np.stack([np.random.default_rng(seed).permutation(x) for seed in range(8)])
    assert set(reduce(rows, "mean", 1, exact=True, backend=backend).tolist()) == {0.5}
    assert reduce(np.float16([2048, 2**-14]), "sum", initial=1, exact=True, backend=backend) == 2050
    with pytest.raises(hloreduce.Error, match=r"product|multiply"):
        reduce(x, "prod", exact=True, backend=backend)


@pytest.mark.parametrize(("kind", "dtype"), [("var", np.float16), ("mean", np.float32), ("norm2", np.float64)])
def test_exact_statistics_have_the_bits_of_the_interpreter(kind, dtype):
    x = normal(3000, 7, dtype=dtype)
    assert text(reduce(x, kind, 1, exact=True)) == text(reduce(x, kind, 1, exact=True, backend="reference"))


@pytest.mark.parametrize("kind", ["mean", "var"])
def test_a_division_is_not_a_product_with_a_rounded_reciprocal(kind, backend):
    x = np.tile([[-7.0], [7.0]], (1, 49)) if kind == "mean" else np.tile([-7.0, 7.0], (2, 49))
    assert np.abs(reduce(x, kind, 1, backend=backend)).tolist() == [7 if kind == "mean" else 49] * 2


def test_values_at_run_time_share_one_program():
    def call(k):
        return reduce(np.uint8([9, 7]), "sum", initial=k, alpha=k, beta=k, prior=k, quant=(k, int(k)), where=[k < 3])

    assert call(2.0) == 2 * (2 + 24) + 4
    before = named._plan.cache_info().misses
    assert call(3.0) == 3 * 3 + 9
    assert named._plan.cache_info().misses == before


def test_axes_as_a_list_or_an_array_share_one_program():
    assert reduce(CODES, "sum", [0, -1]) == 6
    before = named._plan.cache_info()
    assert reduce(CODES, "sum", np.array([0, 1])) == 6
    assert named._plan.cache_info().hits == before.hits + 1


@pytest.mark.cpu
@pytest.mark.parametrize("kind", ["mean", "var", "logsumexp", "absmax"])
def test_no_temporary_is_the_size_of_the_input(kind):
    def f(x, mask):
        return reduce(x, kind, 0, where=mask, nan="omit", alpha=2)

    shapes = (jax.ShapeDtypeStruct((2048, 512), dtype) for dtype in (np.float32, bool))
    assert jax.jit(f).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 2048 * 512 // 8


# Random options


def random_call(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def sometimes(share=0.3):
        return rng.random() < share

    kind = COMBINING[seed % len(COMBINING)]
    shape = tuple(pick(1, 2, 3, 5, 17, 0 if sometimes() else 4) for _ in range(pick(0, 1, 2, 2, 3)))
    axis = tuple(a for a in range(len(shape)) if sometimes(0.6))
    dtype = np.dtype(
        pick(bool, "i1", "u1", "i1", "u1", "i4", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "f4", "f8")
    )
    floats = dtype.kind in "fV"
    if floats:
        x = rng.choice([-2, -1, -0.5, -0.0, 0, 0.5, 1, 2] + [NAN, INF, -INF] * sometimes(), shape).astype(dtype)
    else:
        most = pick(3, 256) if kind != "prod" else 2
        x = np.asarray(rng.integers(-most * (dtype.kind == "i"), most, shape)).astype(dtype)
    options = {"keepdims": sometimes(), "nan": pick("propagate", "omit"), "indices": kind in EXTREMES and sometimes()}
    result = np.ones(shape).sum(axis, keepdims=options["keepdims"]).shape
    if sometimes():
        options["where"] = rng.random(shape[rng.integers(len(shape) + 1) :]) < 0.6
    if kind in OPERANDS["initial"] and (sometimes() or (kind in ("min", "max") and ("where" in options or 0 in shape))):
        options["initial"] = pick(0, 1, 2)
    if dtype.kind in "iu" and dtype.itemsize == 1 and sometimes(0.6):
        options["quant"] = pick(0.25, 1.0), pick(0, 3)
    if kind in OPERANDS["alpha"]:
        if sometimes():
            options.update(alpha=pick(1, 3, -0.5), beta=pick(0, 2, 0.5), prior=rng.integers(0, 9, result, np.int8))
        if sometimes(0.2):
            options.update(out_quant=(pick(0.5, 4.0), 7), dtype=pick(np.uint8, np.int8))
        elif sometimes():
            options["dtype"] = pick(np.float32, np.float64, *[np.int32, np.int64] * (kind != "logsumexp"))
        options["compute_dtype"] = pick(None, None, np.float64)
    if kind in ("var", "std"):
        options["ddof"] = pick(0, 1, 2.5)
    return x, kind, axis, options


def assert_agree(compute, seed):
    x, kind, axis, options = random_call(seed)
    if kind in POSITIONS and 0 in [x.shape[a] for a in axis]:
        return
    pairs = compute(x, kind, axis, **options), reduce(x, kind, axis, backend="reference", **options)
    for actual, expected in zip(*pairs, strict=True) if options["indices"] else [pairs]:
        message = f"seed {seed}: {kind} over {axis} of {x!r} with {options}"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
        if kind in ("var", "std", "logsumexp", "norm2", "mean"):
            tolerance = 8 * float(ml_dtypes.finfo(actual.dtype).eps) if actual.dtype.kind in "fV" else 0
            wide = (np.asarray(each, np.float64) for each in (actual, expected))
            np.testing.assert_allclose(*wide, rtol=tolerance, atol=8 * tolerance, err_msg=message)
        else:
            assert text(actual) == text(expected), message


def test_builders_agree_with_the_interpreter(monkeypatch):
    """Many cases, since the interpreter runs the normal form too and nothing is compiled."""
    run = reference.run

    def run_expanded(module, *arguments, **options):
        expanded = rewrite(module, lambda op, b: library.expand(b, op) if op.name == NAMED else None)
        verify(expanded)
        return run(expanded, *arguments, **options)

    def compute(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(reference, "run", run_expanded)
            return reduce(*arguments, backend="reference", **options)

    for seed in range(900):
        assert_agree(compute, seed)


@pytest.mark.parametrize("backend", ["tuned", "tuned through JAX", "xla"], indirect=True)
def test_back_ends_agree_with_the_interpreter(backend):
    for seed in range(15):
        assert_agree(lambda *arguments, **options: reduce(*arguments, backend=backend, **options), seed)


# Transformations


@pytest.mark.parametrize("kind", OPERANDS["alpha"])
def test_gradients_are_those_of_jax_numpy(kind):
    x, mask, prior = normal(3, 7), np.arange(7) != 2, normal(3)
    first = {"initial": 0.25} if kind in OPERANDS["initial"] else {}

    def ours(x, alpha, prior):
        return reduce(x, kind, 1, where=mask, alpha=alpha, beta=2, prior=prior, **first)

    def theirs(x, alpha, prior):
        return alpha * definitions(jnp)[kind](x, axis=1, where=mask, **first) + 2 * prior

    actual, expected = (
        jax.jit(jax.grad(lambda *xs, f=f: f(*xs) @ prior, (0, 1, 2)))(x, 3.0, prior) for f in (ours, theirs)
    )
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-6)


def test_large_python_integers_do_not_wrap():
    x = np.float32([1, 2])
    for call in (lambda f: f), jax.jit:
        assert call(lambda x: reduce(x, "sum", alpha=2**40))(x) == 3 * 2.0**40
        assert call(lambda x: reduce(x, "min", initial=-(2**70)))(x) == -(2.0**70)
        assert call(lambda x: reduce(x, "max", initial=2**32 - 1))(np.uint32([1])).item() == 2**32 - 1


def test_absmax_tells_nothing_from_nothing_but_nan(backend):
    x, where = np.float32([[1, 2], [NAN, 2], [NAN, -2]]), np.array([[0, 0], [1, 0], [1, 1]], bool)
    options = {"where": where, "nan": "omit", "backend": backend}
    np.testing.assert_array_equal(reduce(x, "absmax", 1, **options), [0, NAN, 2])
    np.testing.assert_array_equal(reduce(x, "absmax", 1, indices=True, **options), [[0, NAN, 2], [-1, -1, 1]])


def test_where_may_be_true_as_in_numpy():
    assert reduce(np.float32([1, 2]), "max", where=True) == 2


def test_derivatives_at_awkward_points():
    assert jax.grad(lambda x: reduce(x, "max", initial=2))(np.float32([1, 2])).tolist() == [0, 0.5]

    def norm(x):
        return reduce(x, "norm2", 1)

    x = np.float32([[3e30, 4e30], [0, 0]])
    np.testing.assert_allclose(jax.jvp(norm, (x,), (np.ones_like(x),))[1], [1.4, 0], rtol=1e-6)
    gradient = jax.grad(lambda x: reduce(x, "max", nan="omit", indices=True)[0])(np.float32([1, NAN, 3]))
    assert gradient.tolist() == [0, 0, 1]
    assert jax.hessian(lambda x: reduce(x, "sum_square"))(np.ones(2, np.float32)).tolist() == [[2, 0], [0, 2]]


@pytest.mark.parametrize(("size", "weight"), [(6e37, 1.0), (6e37, 1e6), (1e-38, 1e-6)])
def test_the_gradient_of_a_norm_at_the_ends_of_the_range(size, weight):
    gradient = jax.grad(lambda x: weight * reduce(x, "norm2"))(np.float32([3 * size, -4 * size]))
    np.testing.assert_allclose(gradient, [0.6 * weight, -0.8 * weight], rtol=1e-6)


def test_gradients_need_no_implicit_promotion():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        gradient = jax.grad(lambda x: reduce(x, "mean", where=[True, False], nan="omit"))(np.ones((2, 2), np.float32))
    assert gradient.tolist() == [[0.5, 0], [0.5, 0]]


def test_vmap_maps_the_input_and_any_option():
    x, alpha, mask = normal(4, 3, 5), np.float32([1, 2, 3]), normal(3, 5) > -0.5

    def f(x, alpha, mask):
        return reduce(x, "sum", 1, alpha=alpha, where=mask)

    np.testing.assert_allclose(jax.vmap(f, (1, 0, 0), 1)(x, alpha, mask), alpha * x.sum(2, where=mask), rtol=1e-5)
    expected = np.outer(alpha, x[:, 0].sum(1, where=mask[0]))
    np.testing.assert_allclose(jax.vmap(f, (None, 0, None))(x[:, 0], alpha, mask[0]), expected, rtol=1e-5)
    assert jax.vmap(jax.vmap(lambda row: reduce(row, "argmax")))(x).tolist() == x.argmax(2).tolist()


def test_scan_and_closed_over_arrays():
    x = normal(4, 9)

    def total(x):
        return jax.lax.scan(lambda carry, row: (reduce(row, "sum_square", initial=carry), None), 0.0, x)[0]

    value, gradient = jax.value_and_grad(total)(x)
    np.testing.assert_allclose(value, np.square(x).sum(), rtol=1e-6)
    np.testing.assert_allclose(gradient, 2 * x, rtol=1e-6)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        shifted = jax.jit(lambda y: y + reduce(x, "max", alpha=0.5))(np.float32(1))
    assert shifted == np.float32(1) + x.max() / 2


# Refusals


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "avg"}, "kind is 'avg'; expected one of 'sum'"),
        ({"kind": ["sum"]}, r"kind is \['sum'\]"),
        ({"axis": 2}, "axis 2 is out of range for rank 2; expected -2 to 1"),
        ({"axis": (0, -2)}, "repeats an axis"),
        ({"axis": 1.0}, "axis is 1.0; expected an integer"),
        ({"axis": True}, "axis is True"),
        ({"keepdims": "yes"}, "keepdims is 'yes'; expected True or False"),
        ({"nan": "skip"}, "nan is 'skip'; expected one of 'propagate', 'omit'"),
        ({"backend": "fast"}, "backend is 'fast'"),
        ({"backend": np.ones(2)}, "backend is array"),
        ({"dtype": "floaty"}, "dtype is floaty"),
        ({"compute_dtype": bool}, "compute type is i1"),
        ({"x": np.ones(2, "M8[s]")}, "datetime64"),
        ({"x": "text"}, "the type of x"),
        ({"ddof": 1}, "ddof is only for var"),
        ({"kind": "var", "ddof": "1"}, "ddof is '1'"),
        ({"kind": "var", "ddof": 10**400}, "ddof is 1000"),
        ({"dtype": ml_dtypes.float6_e2m3fn}, "XLA has no 6-bit floats"),
        ({"indices": True}, "indices are only for min, max and absmax"),
        ({"kind": "mean", "initial": 0}, "initial is only for sum"),
        ({"kind": "argmax", "alpha": 2}, "alpha is only for sum"),
        ({"kind": "argmax", "dtype": np.float32}, "indices have type f32"),
        ({"alpha": None}, "the type of alpha"),
        ({"where": np.ones(3)}, "where has type f64; expected booleans"),
        ({"where": np.ones(2, bool)}, r"where has shape \(2,\), which does not broadcast"),
        ({"kind": "max", "where": np.ones(3, bool)}, "give initial"),
        ({"kind": "min", "x": np.ones((0, 3))}, "min has no identity"),
        ({"kind": "argmax", "x": np.ones(0)}, "argmax has no identity"),
        ({"beta": 1}, "prior must be"),
        ({"beta": 1, "prior": np.ones(3), "axis": 1}, r"prior has shape \(3,\)"),
        ({"quant": (1.0, 0)}, r"\(quant\) are for ui8 or i8 data"),
        ({"out_quant": (1.0, 0)}, "needs a dtype"),
        ({"x": CODES, "quant": 0.5}, "expected a pair"),
        ({"x": CODES, "quant": (0.0, 0)}, "the scale of quant is 0.0"),
        (
            {"x": CODES, "out_quant": (1.0, 256)},
            "the zero point of out_quant is 256; expected a whole number from 0 to",
        ),
        ({"x": CODES, "kind": "max", "initial": -1}, "initial is -1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(hloreduce.Error, match=message):
        reduce(**{"x": np.ones((2, 3), np.float32), "kind": "sum", **arguments})


def test_the_reference_back_end_refuses_tracers():
    with pytest.raises(hloreduce.Error, match="cannot run under a JAX transformation"):
        jax.jit(lambda x: reduce(x, "sum", backend="reference"))(np.ones(2))
