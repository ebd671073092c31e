"""A loop that is taken whole gives what the reference gives, and keeps the contract of a JAX program."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.placement.outline import whole_function
from tools.fuzz import loops
from tools.guard_pages import run_guarded

pytestmark = pytest.mark.cpu

RNG = np.random.default_rng(0)
SPECIAL = np.float32([0, -0.0, 1, -1, 0.3, 7.5, -200, 3e38, 1e-30, np.inf, -np.inf, np.nan])


def normal(*shape):
    return RNG.standard_normal(shape).astype("f4")


def calls(function, *arguments):
    """How many kernels the program calls, and whether XLA still runs a loop."""
    text = hloreduce.jit(function).lower(*arguments).as_text()
    return len(re.findall(r"custom_call @hloreduce_(?!idle)", text)), "stablehlo.while" in text


def for_each(function):
    return lambda *xs: lax.map(lambda each: function(*each), xs)


def module_of(function, *arguments):
    return hloreduce.parse(jax.jit(function).lower(*arguments).as_text())


def alone(function, *arguments):
    """The results of the code that an object file would hold."""
    target = cpu.Cpu.host()
    plan = cpu.plan_program(whole_function(module_of(function, *arguments), target).body, target)
    return run_guarded(cpu.plan_llvm(plan), target, arguments, [each.type for each in plan.results], plan.scratch_bytes)


@pytest.mark.parametrize("seed", range(4))
def test_nested_loops_that_index_agree_with_the_reference(seed):
    finding = loops.judge(*loops.scripts(seed))
    assert finding is None, finding.reproducer()


@pytest.mark.parametrize("shape", [(), (3,), (18,)])
def test_each_function_on_special_values(shape):
    def functions(x, y):
        unary = lax.exp, lax.log, lax.log1p, lax.tanh, lax.sin, lax.sqrt, lax.rsqrt, lax.floor, lax.sign
        binary = lax.max, lax.min, lax.div, lax.pow, lax.atan2, lax.rem
        return [f(x) for f in unary] + [f(x, y) for f in binary] + [x**2.0, x.astype("i4"), x.astype("i4") // 7]

    x, y = (np.resize(each, (144, *shape)) for each in np.meshgrid(SPECIAL, SPECIAL))
    expected = hloreduce.compile(module_of(functions, x, y), backend="reference")(x, y)
    for got, want in zip(alone(for_each(functions), x, y), expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=5e-7, atol=1e-44)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


def test_reductions_keep_their_promises():
    def reductions(x):
        return x.prod(), lax.reduce(x, np.float32(5), lax.add, [0]), x.argmax(), x.min()

    x = np.float32([[1e30, 1e-30, 1e30, 1e-30, 1e30, 1e-30], [1, np.nan, 9, np.nan, 2, 3], [0, -0.0, 0, 0, 0, 0]])
    product, total, place, least = alone(for_each(reductions), x)
    np.testing.assert_allclose(product, [1, np.nan, 0], rtol=1e-6)
    np.testing.assert_allclose(total, [3e30, np.nan, 5], rtol=1e-6)
    assert place.tolist() == [0, 1, 0] and np.isnan(least[1]) and np.signbit(least[2])


@pytest.mark.parametrize("spelling", ["ij,j->i", "ij,i->j", "ij,ij->", "ij,kj->ki", "bij,bjk->bki"])
def test_products_with_a_matrix_that_no_turn_changes(spelling):
    sizes = {"b": 2, "i": 5, "j": 37, "k": 3}
    left, right = ([sizes[axis] for axis in side] for side in spelling.split("->")[0].split(","))
    matrix, rows = normal(*left), normal(3, *right)
    (got,) = alone(lambda matrix, rows: lax.map(lambda x: jnp.einsum(spelling, matrix, x), rows), matrix, rows)
    np.testing.assert_allclose(got, [np.einsum(spelling, np.float64(matrix), x) for x in rows], atol=2e-5)


def test_a_gather_whose_indices_are_partly_constant_reads_each_turn_anew():
    def picks(xs, at):
        indices = jnp.concatenate([np.int32([16]), at])[:, None]
        numbers = lax.GatherDimensionNumbers((), (0,), (0,))
        return lax.map(lambda x: lax.gather(x + 1, jnp.concatenate([np.int32([[16]]), indices]), numbers, (1,)), xs)

    xs, at = normal(3, 40), np.int32([5])
    np.testing.assert_array_equal(alone(picks, xs, at)[0], xs[:, [16, 16, 5]] + 1)


def test_pads_slices_and_gathers_outside_any_loop_need_no_xla():
    def moves(x, at):
        return jnp.pad(x, 1), lax.dynamic_slice(x, (at[0], at[1]), (2, 2)), x[at, at[::-1]], x.at[at[0]].set(1.0)

    x, at = normal(4, 5), np.int32([2, 900, -1])
    for got, want in zip(alone(moves, x, at), jax.jit(moves)(x, at), strict=True):
        np.testing.assert_array_equal(got, want)


def test_random_bits_are_jaxs():
    def draws(key):
        def turn(key, _):
            key, first, second = jax.random.split(key, 3)
            return key, (jax.random.uniform(first, (20,)), jax.random.randint(second, (3,), 0, 1000))

        return lax.scan(turn, key, length=20)[1]

    key = jax.random.PRNGKey(3)
    assert calls(draws, key) == (1, False)
    for got, want in zip(hloreduce.jit(draws)(key), jax.jit(draws)(key), strict=True):
        np.testing.assert_array_equal(got, want)


def halving(x):
    return lax.fori_loop(0, 20, lambda _, x: x * 0.5, x)


def test_a_jax_program_flushes_subnormals_and_a_file_keeps_them():
    x = np.full(64, 2.0**-110, "f4")
    assert calls(halving, x) == (1, False)
    assert not np.asarray(hloreduce.jit(halving)(x)).view("u4").any()
    np.testing.assert_array_equal(np.asarray(hloreduce.compile(module_of(halving, x))(x)), np.float32(2.0**-130))


def test_a_carry_that_is_updated_in_place_leaves_its_other_readers_alone():
    def shifted(x):
        first, second, read = x + 1, x + 1, x + 1  # which XLA makes one buffer

        def turn(i, state):
            return state[0].at[i].add(read[i - 1]), state[1].at[i].add(read[i] + read[i - 1])

        return lax.fori_loop(1, 100, turn, (first, second))

    x = np.round(normal(100, 64))
    assert calls(shifted, x) == (1, False)
    for got, want in zip(hloreduce.jit(shifted)(x), jax.jit(shifted)(x), strict=True):
        np.testing.assert_array_equal(got, want)


def test_an_argument_that_is_carried_is_not_overwritten():
    x = jnp.ones((100, 64))
    sums = hloreduce.jit(lambda x: lax.fori_loop(1, 100, lambda i, y: y.at[i].add(y[i - 1] + x[i - 1]), x))(x)
    assert sums[-1, 0] == 199 and x[-1, 0] == 1


def test_a_loop_may_capture_one_tensor_under_two_names():
    """The first loop only hands `%w` on, so its last result is `%w` again."""
    row = "tensor<64xf32>"

    def loop(name, operands, body):
        return f"""
          %{name}:3 = stablehlo.while(%i = %zero, %a = {operands[0]}, %b = {operands[1]}) : tensor<i32>, {row}, {row}
          cond {{
            %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          }} do {{
            {body}
            %next = stablehlo.add %i, %one : tensor<i32>
            stablehlo.return %next, %new, %b : tensor<i32>, {row}, {row}
          }}"""

    second = f"""%p = stablehlo.add %first#2, %w : {row}
                 %q = stablehlo.multiply %p, %x : {row}
                 %new = stablehlo.add %a, %q : {row}"""
    module = hloreduce.parse(f"""
        func.func @main(%x: {row}, %w: {row}, %n: tensor<i32>) -> {row} {{
          %zero = stablehlo.constant dense<0> : tensor<i32>
          %one = stablehlo.constant dense<1> : tensor<i32>
          {loop("first", ["%x", "%w"], f"%new = stablehlo.add %a, %b : {row}")}
          {loop("second", ["%first#1", "%x"], second)}
          return %second#1 : {row}
        }}""")
    x, w = np.round(normal(2, 64))
    np.testing.assert_array_equal(hloreduce.compile(module)(x, w, np.int32(20)), x + 20 * w + 40 * w * x)


def test_an_object_says_why_it_cannot_hold_a_loop():
    with pytest.raises(hloreduce.Error, match=r"no code is generated for this stablehlo\.sort in a loop"):
        alone(for_each(lambda x: jnp.sort(x) + x.sum()), normal(3, 5))


def test_memory_does_not_grow_with_the_turns():
    def sums(xs):
        return lax.scan(lambda total, x: (total + x, total), jnp.zeros(32), xs)[1]

    xs, target = jax.ShapeDtypeStruct((100_000, 32), "f4"), cpu.Cpu.host()
    assert cpu.plan_program(whole_function(module_of(sums, xs), target).body, target).scratch_bytes < 4096
    assert hloreduce.jit(sums).lower(xs).compile().memory_analysis().temp_size_in_bytes < 4096


def scanned(turn):
    return lambda xs: lax.scan(lambda state, x: (turn(state, x), None), xs[0], xs)[0]


@pytest.mark.parametrize(
    ("turn", "xs", "is_taken"),
    [
        pytest.param(lambda h, x: jnp.tanh(h + x), normal(50, 200), True, id="a function"),
        pytest.param(lambda h, x: jnp.where(jnp.tanh(h) > x, h, x), normal(50, 200), False, id="a compared function"),
        pytest.param(lambda h, x: jnp.tanh(h + x), normal(50, 8), False, id="a function of a few numbers"),
        pytest.param(lambda h, x: jnp.tanh(x), normal(50, 200), False, id="a returned function of the inputs"),
        pytest.param(lambda h, x: jnp.tanh(h - h.mean() + x), normal(50, 8), True, id="a function of a sum"),
        pytest.param(lambda h, x: h * 0.5 + x, normal(50, 4), False, id="a few numbers"),
        pytest.param(lambda h, x: h * 0.5 + x, normal(5, 200), False, id="few turns"),
        pytest.param(lambda h, x: h * 0.5 + x, normal(50, 30_000), False, id="large tensors"),
        pytest.param(lambda h, x: h * 0.5 + x, normal(50, 200).astype("f2"), False, id="narrow floats"),
        pytest.param(lambda h, x: jnp.sort(h) + x, normal(50, 200), False, id="a sort"),
    ],
)
def test_which_loops_are_taken(turn, xs, is_taken):
    assert calls(scanned(turn), xs)[1] != is_taken


def test_an_exact_sum_leaves_its_loop_alone():
    total, xs = scanned(lambda h, x: h + x.sum()), np.tile(np.float32([1e20, 1, -1e20, 1]), (20, 50))
    assert hloreduce.jit(total, exact=True)(xs)[1] == 2001
