"""Fusion leaves no temporary and changes no result."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pass_support import affine, assert_same, jax_argmax, program, reduce, run

import hloreduce
from hloreduce.ir.locations import source_locations
from hloreduce.ir.nodes import Region
from hloreduce.ir.reduction import REDUCTION, Reduction
from hloreduce.ir.tensors import pad
from hloreduce.ir.types import I32, TensorType
from hloreduce.passes.prepare.canonicalize import canonicalize


def tuned(function, *arrays):
    """The function as JAX prints it, and the top-level ops that the `tuned` pipeline leaves."""
    module = hloreduce.parse(jax.jit(function).lower(*arrays).as_text())
    return module, hloreduce.run_passes(module, "tuned").function("main").body.ops


def neighbours(x):
    return sum(jnp.sum(jnp.diff(x, axis=axis) ** 2) for axis in range(x.ndim))


#: name: (function of a 6x8x10 array, the number of stages of each op that it becomes)
FUSED = {
    "var": (lambda x: jnp.var(x, (1, 2)), [2]),
    "std of columns": (lambda x: jnp.std(x, 0, keepdims=True), [2]),
    "logsumexp": (lambda x: jax.nn.logsumexp(x, 1), [2]),
    "norm": (lambda x: jnp.linalg.norm(x, axis=2), [1]),
    "siblings": (lambda x: (x.min(2), x.max(2), x.sum(2), x.argmax(2)), [1]),
    "standard score of the maximum": (lambda x: (x.max(1) - x.mean(1)) / x.std(1), [2]),
    "flat argmax of a transpose": (lambda x: jnp.argmax(x.transpose(2, 0, 1)), [1]),
    "strided slice": (lambda x: x[1:, ::3, 2:9].reshape(15, 7).sum(0), [1]),
    "masked by iota": (lambda x: jnp.where(jax.lax.broadcasted_iota(int, x.shape, 2) < 7, x, -jnp.inf).max(2), [1]),
    "distances": (lambda x: ((x[0, :, None] - x[1, None]) ** 2).sum(2), [1]),
    "groups": (lambda x: (x * x[0, :, :1]).reshape(6, 2, 40).var(2), [2]),
    "neighbours": (neighbours, [1, 1, 1]),
}


@pytest.mark.parametrize("name", FUSED)
def test_becomes_reductions_with_no_temporary(name):
    function, stages = FUSED[name]
    x = np.random.default_rng(0).standard_normal((6, 8, 10), np.float32)
    module, ops = tuned(function, x)
    assert [len(Reduction.of(op).stages) for op in ops if op.name == REDUCTION] == stages
    assert all(op.result.tensor.size == 1 for op in ops if op.name != REDUCTION)
    for actual, expected in zip(run(module, [x], "tuned"), run(module, [x], "reference"), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


JOINED = {
    "rows of a concatenation": lambda x: jnp.concatenate([x, x[:, :3] * 2], 1).sum(2),
    "across a concatenation": lambda x: (jnp.concatenate([x, x[:, :3]], 1) ** 2).sum(1),
    "flat argmax of a concatenation": lambda x: jnp.concatenate([x, x[:, :, :4] + 1], 2).argmax(),
    "mean of a stack": lambda x: jnp.stack([x, x * x, -x]).mean(0),
    "variance of a stack": lambda x: jnp.stack([x, x * x, -x], -1).var(-1),
    "maximum of a pad": lambda x: jnp.pad(x, ((0, 0), (1, 2), (3, 1)), constant_values=2).max((1, 2)),
    "columns of a pad": lambda x: jnp.pad(x, 1).sum(0),
}


@pytest.mark.parametrize("name", JOINED)
def test_a_join_is_read_piece_by_piece(name):
    x = np.random.default_rng(0).standard_normal((6, 8, 10), np.float32)
    module, ops = tuned(JOINED[name], x)
    (expected,) = run(module, [x], "reference")
    assert all(value.tensor.size <= expected.size for op in ops for value in op.results)
    np.testing.assert_allclose(*run(module, [x], "tuned"), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w: jnp.hstack([x, x]).sum(1),
        lambda x, w: (x * jnp.hstack(w)).sum(1),
        lambda x, w: abs(x[:, :1] - jnp.hstack(w)).sum(1),
    ],
)
def test_a_row_of_a_join_has_the_same_bits_in_any_batch(function):
    x = np.random.default_rng(0).standard_normal((12, 700), np.float32)
    weights, jitted = (x[0, :333], x[1, 333:]), hloreduce.jit(function)
    assert_same(np.concatenate([jitted(row[None], weights) for row in x]), np.asarray(jitted(x, weights)))


@pytest.mark.parametrize("function", [jax.nn.softmax, jax.nn.log_softmax, jax.nn.standardize])
def test_statistics_of_a_row_are_one_op(function):
    _, ops = tuned(function, np.ones((8, 16), np.float32))
    assert [op.name for op in ops].count(REDUCTION) == 1


@pytest.mark.parametrize("function", [lambda x: jnp.var(x, 1), lambda x: jax.nn.logsumexp(x, 1)])
def test_chained_stages_treat_special_values_as_two_passes_do(function):
    x = np.full((6, 40), 1e8, np.float32)
    x[1], x[2, 7], x[3, 39], x[4, 0], x[5, :2] = -np.inf, np.inf, np.nan, -np.inf, (np.inf, -np.inf)
    x[0] = 2.0**26
    module, _ = tuned(function, x)
    assert_same(*run(module, [x], "tuned"), *run(module, [x], "reference"))


def test_a_merged_op_remembers_each_of_its_reductions():
    module, (op,) = tuned(lambda x: (x.sum(1), x.max(1)), np.ones((8, 16), np.float32))
    assert source_locations(op) == tuple(op.location for op in module.walk() if op.name == "stablehlo.reduce")


def test_gradient_of_a_maximum_finds_the_maximum():
    """XLA and a kernel round `exp` differently, so they must not each compute their own."""
    x = np.random.default_rng(0).standard_normal((300, 50), np.float32)
    module, _ = tuned(jax.grad(lambda x: (jnp.exp(x) * 1.7 + x / 3).max(1).sum()), x)
    (gradient,) = run(module, [x], "tuned")
    assert np.isfinite(gradient).all()
    np.testing.assert_array_equal(np.nonzero(gradient), (np.arange(300), x.argmax(1)))


def test_a_long_chain_is_fused_only_in_part():
    def body(b, x):
        for _ in range(3000):
            x = b.apply("add", b.apply("multiply", x, x), 1)
        return reduce(b, "add", [x], [0], [0])

    x = np.arange(8, dtype=np.int32)
    module = program([x], body)
    lowered = hloreduce.run_passes(module, "tuned")
    (op,) = [op for op in lowered.walk() if op.name == REDUCTION]
    assert 20 < len(op.regions[0].ops) < 100
    assert_same(*run(lowered, [x], "reference"), *run(module, [x], "reference"))


class RandomProgram:
    """Integer tensors, moved about, combined and reduced at random. No order of evaluation changes a result."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        shapes = [(4, 6), (2, 3, 4), (6, 2, 2, 3), (12,), (5, 1, 7)]
        shape = shapes[seed % len(shapes)]
        self.arrays = [self.random.integers(-9, 9, shape, np.int32) for _ in range(2)]
        self.module = program(self.arrays, self.build)

    def build(self, b, *arguments):
        self.values = list(arguments)
        steps = [self.elementwise] * 3 + [self.reduce] * 3 + [self.center] * 2
        steps += [self.transpose, self.reshape, self.slice, self.broadcast, self.iota, self.concatenate, self.pad]
        for _ in range(16):
            self.values += self.pick(steps)(b, self.pick(self.values + self.values[-2:] * 3))
        return [value for value in self.values[2:-1] if self.random.random() < 0.3] + self.values[-1:]

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def axes(self, x):
        return [axis for axis in range(x.tensor.rank) if self.random.random() < 0.5]

    def elementwise(self, b, x):
        other = self.pick([value for value in self.values if value.tensor.size == x.tensor.size])
        return [b.apply(self.pick(["add", "multiply", "maximum", "subtract"]), x, b.reshape(other, x.shape))]

    def reduce(self, b, x, axes=None):
        axes = self.axes(x) if axes is None else axes
        body = self.pick(["add", "add", "maximum", "subtract", affine, jax_argmax("GT")])
        if isinstance(body, str):
            return list(reduce(b, body, [x], [self.pick([0, 3, *(v for v in self.values if not v.shape)])], axes))
        other = self.iota(b, x)[0] if body is not affine else x
        return list(reduce(b, body, [x, other], [1, 0], axes))

    def center(self, b, x):
        axes = self.axes(x)
        statistic = b.apply("add", self.reduce(b, x, axes)[-1], 1)
        kept = [axis for axis in range(x.tensor.rank) if axis not in axes]
        centered = b.apply("subtract", x, b.broadcast(statistic, x.shape, kept))
        return [statistic, centered, *self.reduce(b, centered, self.pick([axes, axes, kept]))]

    def transpose(self, b, x):
        return [b.transpose(x, self.random.permutation(x.tensor.rank).tolist())]

    def reshape(self, b, x):
        shape = []
        while (rest := x.tensor.size // math.prod(shape)) > 1:
            shape.append(self.pick([n for n in range(1, rest + 1) if rest % n == 0]))
        return [b.reshape(x, shape)]

    def slice(self, b, x):
        return [b.slice(x, [range(min(self.pick([0, 0, 1, 2]), n - 1), n, self.pick([1, 1, 2])) for n in x.shape])]

    def broadcast(self, b, x):
        axis = int(self.random.integers(x.tensor.rank + 1))
        shape = (*x.shape[:axis], self.pick([1, 2, 3]), *x.shape[axis:])
        return [b.broadcast(x, shape, [each for each in range(len(shape)) if each != axis])]

    def concatenate(self, b, x):
        if not x.shape or x.tensor.size > 500:
            return [x]
        axis = int(self.random.integers(x.tensor.rank))
        rest = x.shape[:axis], x.shape[axis + 1 :]
        fitting = [v for v in self.values if v.tensor.rank > axis and (v.shape[:axis], v.shape[axis + 1 :]) == rest]
        operands = [x, *(self.pick(fitting) for _ in range(self.pick([1, 2])))]
        shape = (*rest[0], sum(value.shape[axis] for value in operands), *rest[1])
        (joined,) = b.op("stablehlo.concatenate", operands, [TensorType(shape, I32)], {"dimension": axis})
        return [joined, *self.reduce(b, joined)]

    def pad(self, b, x):
        low, high = ([self.pick([0, 0, 1, 2, -(size > 2)]) for size in x.shape] for _ in range(2))
        padded = pad(b, x, b.constant(7, I32), low, high) if x.tensor.size < 500 else x
        return [padded, *self.reduce(b, padded)]

    def iota(self, b, x):
        return [b.iota(TensorType(x.shape, I32), int(self.random.integers(x.tensor.rank))) if x.shape else x]


@pytest.mark.filterwarnings("ignore:.*not associative")
@pytest.mark.parametrize("seed", range(100))
def test_random_programs_keep_their_results(seed):
    case = RandomProgram(seed)
    expected = run(case.module, case.arrays, "reference")
    fused = hloreduce.run_passes(case.module, "tuned")
    for module, backend in [(fused, "reference"), (case.module, "tuned"), (fused, "xla")][: 3 if seed < 4 else 1]:
        for actual, wanted in zip(run(module, case.arrays, backend), expected, strict=True):
            assert_same(actual, wanted, backend)


@pytest.mark.cpu
def test_a_variance_in_one_pass_is_as_accurate_as_in_two():
    x = np.random.default_rng(0).standard_normal((1 << 20, 16), np.float32)
    x[:, 1] += 3e4
    x[0, 2], x[:, 3], x[:, 4] = 1e6, 0.1, 1e8
    x[5, 4], x[0, 5], x[9, 6], x[9, 7] = 1e8 + 8, np.inf, -np.inf, np.nan
    x[:, 8] *= 1e-15
    module, ops = tuned(lambda x: (x.mean(0), x.var(0)), x)
    assert [len(Reduction.of(op).stages) for op in ops] == [1]
    mean, variance = run(module, [x], "tuned")
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(mean, x.mean(0, np.float64), rtol=2e-7)
        np.testing.assert_allclose(variance, ((x - mean.astype(np.float64)) ** 2).mean(0), rtol=2e-7)


@pytest.mark.cpu
def test_an_infinite_deviation_from_another_centre_than_the_mean_stays_infinite():
    x = np.ones(1 << 23, np.float32)
    x[5] = -np.inf

    def spreads(x):
        return [((x - centre) ** 2).sum() for centre in (x.max(), jnp.maximum(x.mean(), 0), -1 * x.mean(), 1 / x.sum())]

    for number in range(4):
        assert hloreduce.jit(lambda x, number=number: (x.sum(), spreads(x)[number]))(x)[1] == np.inf


def test_reductions_of_the_parts_of_one_tensor_are_not_compared_in_pairs(monkeypatch):
    module = hloreduce.parse(jax.jit(lambda x: [row.max() for row in x]).lower(np.ones((60, 9), np.float32)).as_text())
    module, compared = hloreduce.run_passes(module, "inline,canonicalize,form-reductions,fuse-producers"), []
    structure = Region.structure
    monkeypatch.setattr(Region, "structure", lambda *arguments: compared.append(0) or structure(*arguments))
    assert sum(op.name == REDUCTION for op in canonicalize(module).walk()) == 60
    assert len(compared) <= 60 * 3
