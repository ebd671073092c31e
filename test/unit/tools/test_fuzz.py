"""The fuzzer: that its oracle accepts what is right and catches what is wrong, and a slice of its programs."""

import functools
import os
import random
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce

sys.path.insert(0, str(Path(__file__).parents[3]))

from tools.capped import Capped, Died
from tools.fuzz import bounds, driver, finiteness, generator, memory, results
from tools.fuzz.drawing import Draw, like
from tools.fuzz.identities import IDENTITIES, picked_function_has_the_bits_of_xla
from tools.fuzz.program import Output, Program, Value
from tools.fuzz.shrink import shrink

pytestmark = pytest.mark.cpu

X = Value("default_rng(0).normal(size=(4, 33))", (), (4, 33), "float32")


def on_the_reference(function, passes="inline,simplify"):
    """An engine that computes each value once, and so must give no finding."""

    @functools.cache
    def compiled(*shapes):
        lowered = jax.jit(function, keep_unused=True).lower(*shapes)
        module = hloreduce.run_passes(hloreduce.parse(lowered.as_text()), passes)
        return lowered.out_tree, hloreduce.compile(module, backend="reference")

    def call(*arguments):
        tree, run = compiled(*(jax.ShapeDtypeStruct(each.shape, each.dtype) for each in arguments))
        return tree.unflatten(jax.tree.leaves(run(*arguments)))

    call.explain = lambda *arguments: "remark: kernel"
    return call


def with_a_wrong_tanh(function):
    def call(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(jnp, "tanh", lambda x: jax.lax.tanh(x) * 1.0001)
            return on_the_reference(functools.partial(function))(*arguments)

    call.explain = lambda *arguments: "remark: kernel"
    return call


@pytest.mark.parametrize("generate", [generator.for_results, generator.for_memory, generator.for_speed])
def test_programs_follow_their_seed(generate):
    first, again = ([generate(seed, 2)[0].source() for seed in range(50)] for _ in range(2))
    assert first == again
    assert len(set(first)) == 50


def test_the_reference_gives_no_finding(monkeypatch):
    monkeypatch.setattr(hloreduce, "jit", functools.cache(on_the_reference))
    own_bits = [each for each in IDENTITIES if each is not picked_function_has_the_bits_of_xla]  # it has NumPy's
    monkeypatch.setattr("tools.fuzz.identities.IDENTITIES", own_bits)
    for seed in range(10):
        for program in generator.for_results(seed):
            assert (finding := results.judge(program)) is None, finding.reproducer()


def test_a_missing_rewrite_is_a_finding_unless_it_is_declined(monkeypatch):
    monkeypatch.setattr(hloreduce, "jit", functools.partial(on_the_reference, passes="inline"))
    masked = Program((Output(like(X, "jnp.log({0}) * ({0} > 0)")),))
    assert results.judge(masked).kind == "finite"
    declined = Program((Output(like(X, "jnp.log(1.0 * (jnp.log({0}) ** 2 >= 0))")),))
    function, arguments = declined.load()
    assert np.isfinite(jax.jit(function)(*arguments)[0]).all()
    assert not np.isfinite(hloreduce.jit(function)(*arguments)[0]).all()
    assert results.judge(declined) is None


@pytest.mark.parametrize(
    "total",
    [jnp.dot, lambda x, w: jnp.convolve(x, w, "valid"), lambda x, _: x.sum(), lambda x, _: x.cumsum()[-1:]],
    ids=["dot", "convolution", "sum", "cumsum"],
)
def test_a_sum_that_some_order_overflows_need_not_be_finite(total):
    def masked(x, w):
        return total(x * jnp.isfinite(x), w), (y := total(x, w)) * (y < 0) * (y > 0)

    w = np.ones(4, np.float32)
    for size, in_any_order in (2e37, True), (2e38, False):
        x = np.float32([size, -size, size, -size])
        (limits,) = bounds.evaluate(jax.make_jaxpr(total)(x, w), [x, w])
        assert np.isfinite(limits.magnitude).all() == in_any_order
        x[3] = np.nan
        masked_before, masked_after = finiteness.saved_by_listed_rewrites(masked, [x, w])
        assert masked_before.all() == in_any_order and masked_after.all()


def test_a_stored_tensor_is_a_finding(monkeypatch):
    def storing(function):
        def stored(*arguments):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(jnp, "tanh", lambda x: jnp.sort(x, 0))
                return function(*arguments)

        return jax.jit(stored)

    line = Value("np.arange(9000)", (), (9000,), "float32")
    pairs = Value("jnp.tanh({0} - {0}[:, None])", (line,), (9000, 9000), "float32")
    program = Program((Output(Value("{0}.argmax(1)", (pairs,), (9000,), "int32")),))
    assert memory.judge(program) is None
    monkeypatch.setattr(hloreduce, "jit", storing)
    assert memory.judge(program).kind == "memory"


def test_a_case_is_stopped_at_its_limits_and_the_next_runs():
    with Capped(os.getpid, seconds=0.3, memory=1 << 30, most_calls=9) as process:
        with pytest.raises(Died, match="hang"):
            process.call(sum, range(10**15))
        with pytest.raises(RuntimeError, match="MemoryError"):
            process.call(bytearray, 1 << 31)
        assert process.call(abs, -1) == 1


@pytest.mark.parametrize("identity", IDENTITIES, ids=lambda each: each.__name__)
def test_an_identity_holds_and_can_fail(identity):
    text, operands, holds = identity(Draw(random.Random(0)), X, (1,))
    function, arguments = Program((Output(Value(text, operands, (), "tuple")),)).load()
    first, *rest = (np.asarray(each, float) for each in hloreduce.jit(function)(*arguments)[0])
    verdicts = [
        np.all(eval(holds, {"jax": jax, "jnp": jnp, "np": np, "r": [r, *rest]}))
        for r in (first, 0 * first, first - 9e9, first + 9)
    ]
    assert verdicts[0]
    assert not all(verdicts)


def test_bounds_know_that_a_maximum_is_one_of_its_elements():
    x = np.float32([[0.3, 0.7, 0.1]])
    closed = jax.make_jaxpr(lambda x: (jax.nn.softmax(x / 1e-8), jax.grad(lambda a: (a * a).max())(x)))(x)
    for (low, high, _), expected in zip(bounds.evaluate(closed, [x]), ([[0, 1, 0]], [[0, 1.4, 0]]), strict=True):
        np.testing.assert_allclose([low, high], [expected, expected], atol=1e-4)
    assert not bounds.evaluate(closed, [x], tags=False)[0].excludes(np.float32([[0, 0.9, 0]])).any()


def test_a_wrong_result_is_shrunk_to_a_script_that_shows_it(monkeypatch):
    last = functools.reduce(like, ["{0} / 3", "jnp.tanh({0})", "abs({0})"], X)
    with monkeypatch.context() as patch:
        patch.setattr(hloreduce, "jit", with_a_wrong_tanh)
        finding = shrink(results.judge(Program((Output(X), Output(last)))), results.judge)
        assert [value.text for value in finding.program.values[1:]] == ["jnp.tanh({0})"]
        with pytest.raises(AssertionError):
            exec(finding.reproducer(), {})
    exec(finding.reproducer(), {})


@pytest.mark.parametrize("seed", range(19, 49))
def test_a_program_gives_no_finding(seed):
    for program in generator.for_results(seed):
        finding = results.judge(program, "enable" if seed % 3 == 0 else "jit")
        assert finding is None, finding.reproducer()


@pytest.mark.parametrize("seed", range(4))
def test_a_program_needs_no_more_memory_than_under_jax(seed):
    (program,) = generator.for_memory(seed)
    assert (finding := memory.judge(program)) is None, finding.reproducer()


def test_sharded_programs_give_no_finding(capsys):
    assert driver.main(["results", "--seed=19", "--count=8", "--devices=2"]) == 0, capsys.readouterr().out
    assert capsys.readouterr().out == "# 0 findings in 8 programs\n"
