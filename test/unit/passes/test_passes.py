"""The pass manager, and the programs that passes must carry through unharmed."""

import copy
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pass_support import BACKENDS, assert_same, program, reduce, run

import hloreduce
from hloreduce import ir, passes
from hloreduce.ir.attributes import Dense, Symbol
from hloreduce.ir.nodes import Function, Module
from hloreduce.ir.reduction import REDUCTION
from hloreduce.ir.tensors import read_view
from hloreduce.ir.types import F32, I1, I8, I32, UI8, TensorType, quantized, scalar
from hloreduce.ir.views import View

X = np.arange(6, dtype=np.float32)
SUM = program([X], lambda b, x: reduce(b, "add", [b.apply("negate", x)], [0], [0]))


def lowered(function, *arrays):
    return hloreduce.parse(jax.jit(function).lower(*arrays).as_text())


def names(module):
    return [op.name for op in module.walk()]


def test_a_pipeline_may_be_a_string_or_a_list_with_functions():
    seen = []

    def mine(module):
        return ir.rewrite(module, lambda op, _: op.operands if op.name == "stablehlo.negate" else None)

    result = hloreduce.run_passes(SUM, ["inline, canonicalize", mine], after_pass=lambda name, *_: seen.append(name))
    assert seen == ["inline", "canonicalize", "mine"]
    assert run(result, [X], "reference") == [15]
    assert hloreduce.run_passes(SUM, "builtin.module(func.func(tuned))") == hloreduce.run_passes(
        SUM, passes.pipeline("tuned")
    )
    assert hloreduce.run_passes(SUM, "") == hloreduce.run_passes(SUM, "upgrade") == SUM


def wrong_operand(module):
    def rule(op, b):
        return b.op(op.name, [b.constant(1, I32, (6,))], [op.result.type]) if op.name == "stablehlo.negate" else None

    return ir.rewrite(module, rule)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("canonicalise", "unknown pass 'canonicalise'; did you mean 'canonicalize'?"),
        ("licm", "unknown pass 'licm'; the passes are inline, "),
        ("builtin.module(inline", "missing ')'"),
        ("inline)", "unexpected ')'"),
        ([7], "a pass must be a name or a function from module to module, not int"),
        (None, "not NoneType"),
        ([lambda module: None], "pass '<lambda>' returned NoneType"),
        ([wrong_operand], "after pass 'wrong_operand': "),
    ],
)
def test_a_bad_pipeline_is_refused(pipeline, message):
    with pytest.raises(hloreduce.Error) as refusal:
        hloreduce.run_passes(SUM, pipeline)
    assert message in str(refusal.value)


@pytest.mark.filterwarnings("error::hloreduce.ir.diagnostics.ProgramWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_check_reductions_passes_what_jax_prints(dtype):
    functions = jnp.argmax, jnp.argmin, jnp.sum, jnp.prod, jnp.max, jnp.any, jnp.var, jnp.cumsum
    module = lowered(lambda x: [function(x) for function in functions], X.astype(dtype))
    assert hloreduce.run_passes(module, "check-reductions") is module


def call_tree(depth, fan_out):
    """Each function calls the one before it `fan_out` times."""

    def body(callee):
        def calls(b, x):
            for _ in range(fan_out):
                (x,) = b.op("func.call", [x], [x.type], {"callee": Symbol(callee)})
            return [b.apply("negate", x)]

        return ir.build_region([scalar(F32)], calls)

    leaf = Function("f0", ir.build_region([scalar(F32)], lambda b, x: [b.apply("negate", x)]), public=False)
    return Module((leaf, *(Function(f"f{i + 1}", body(f"f{i}"), public=i + 1 == depth) for i in range(depth))))


@pytest.mark.parametrize("replacement", [lambda b: [], lambda b: [b.constant(0, I32)]])
def test_a_rule_must_keep_the_types_of_what_it_replaces(replacement):
    module = hloreduce.parse(jax.jit(jnp.negative).lower(np.float32(1)).as_text())
    with pytest.raises(hloreduce.Error, match=r":3:.* replaced 'stablehlo.negate' by .*; expected \(tensor<f32>\)"):
        ir.rewrite(module, lambda op, b: replacement(b))


def test_inlining_follows_a_chain_deeper_than_pythons_stack():
    assert names(passes.PASSES["inline"].run(call_tree(3000, 1))) == ["stablehlo.negate"] * 3001


def test_inlining_stops_before_a_tree_of_calls_explodes():
    found = names(passes.PASSES["inline"].run(call_tree(40, 2)))
    assert "func.call" in found
    assert len(found) < 200_000


def test_any_view_can_be_read_as_a_tensor():
    random = np.random.default_rng(0)
    x = np.arange(7 * 9 * 11, dtype=np.int32).reshape(7, 9, 11)
    views = []
    while len(views) < 60:
        sizes = random.integers(1, 5, 3).tolist()
        view = View(int(random.choice([0, 1, 13, 99])), tuple(random.choice([0, 1, 2, 5, 11, 22, 99, 100], 3).tolist()))
        if view.last(sizes) < x.size:
            views.append((view, sizes))
    module = program([x], lambda b, x: [read_view(b, x, view, sizes) for view, sizes in views])
    assert {"stablehlo.pad", "stablehlo.gather", "stablehlo.slice"} <= set(names(module))
    for (view, sizes), actual in zip(views, run(module, [x], "xla"), strict=True):
        np.testing.assert_array_equal(actual, view.offset + np.tensordot(view.strides, np.indices(sizes), 1))


@pytest.mark.parametrize("backend", BACKENDS)
def test_bodies_with_captures_and_foreign_ops(backend):
    def body(b, x, step, bits):
        limit = b.constant(50, I32)

        def foreign(inner, left, right):
            pair = inner.op(
                "stablehlo.reverse", [inner.broadcast(right, (2,))], [TensorType((2,), I32)], {"dimensions": (0,)}
            )
            second = inner.reshape(inner.slice(pair[0], [range(1)]), ())
            return [inner.apply("add", inner.apply("multiply", left, 2), second)]

        return [
            *reduce(
                b, lambda inner, left, right: [inner.apply("add", inner.apply("add", left, right), step)], [x], [5], [1]
            ),
            *reduce(
                b,
                lambda inner, left, right: [inner.apply("add", inner.apply("multiply", left, step), right)],
                [bits],
                [0],
                [0],
            ),
            *reduce(
                b,
                lambda inner, left, right: [inner.apply("minimum", inner.apply("maximum", left, right), limit)],
                [x],
                [0],
                [1],
            ),
            *reduce(b, foreign, [bits], [1], [0]),
        ]

    x, bits = np.arange(80, dtype=np.int32).reshape(2, 40), np.int32([1, 0, 1, 1])
    arrays = [x, np.array(10, np.int32), bits]
    shifted, decimal, capped, binary = run(program(arrays, body), arrays, backend)
    assert (shifted.tolist(), decimal, capped.tolist(), binary) == ((x.sum(1) + 405).tolist(), 1011, [39, 50], 0b11011)


@pytest.mark.parametrize("backend", BACKENDS)
def test_states_that_mix_precisions(backend):
    def apart(b, *state):
        return [b.apply("add", left, right) for left, right in zip(state[:3], state[3:], strict=True)]

    def coupled(b, narrow, wide, other_narrow, other_wide):
        peak = b.apply("maximum", wide, other_wide)
        shares = [b.select(b.compare("EQ", key, peak), x, 0) for key, x in [(wide, narrow), (other_wide, other_narrow)]]
        return [b.apply("add", *shares), peak]

    def foreign(b, left, right):
        return b.op("chlo.next_after", [b.apply("add", left, right)] * 2, [left.type])

    def body(b, narrow, wide, whole):
        return [
            *reduce(b, apart, [narrow, wide, whole], [0, 0, 0], [0]),
            *reduce(b, coupled, [narrow, wide], [0, -np.inf], [0]),
            *reduce(b, foreign, [narrow], [0], [0], [wide.element]),
        ]

    arrays = [np.ones(100, np.float32), np.arange(100.0) % 10, np.arange(100, dtype=np.int32)]
    assert run(program(arrays, body), arrays, backend) == [100, 450, 4950, 10, 9, 100]


def test_a_reduction_in_a_loop_gets_its_kernel():
    def function(x):
        return jax.lax.fori_loop(0, 3, lambda i, total: total + jnp.var(x * total, 0), jnp.ones(5))

    x = np.random.default_rng(0).random((40, 5), np.float32)
    module = lowered(function, x)
    assert names(hloreduce.run_passes(module, passes.pipeline("tuned"))).count(REDUCTION) == 1
    np.testing.assert_allclose(*run(module, [x], "tuned"), function(x), rtol=1e-5)


@pytest.mark.parametrize("length", [40, 5000])
def test_cumulative_reductions(length):
    x = np.random.default_rng(0).integers(-9, 9, (2, length)).astype(np.float32)
    x[1, length // 2] = np.nan
    module = lowered(lambda x: (jnp.cumsum(x, 1), jax.lax.cummax(x, 1, reverse=True)), x)
    sums, peaks = run(module, [x], "tuned")
    assert_same(sums, np.cumsum(x, 1))
    assert_same(peaks, np.maximum.accumulate(x[:, ::-1], 1)[:, ::-1])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_quantized_reduce_rounds_once(backend):
    """Step by step, in the result's type, the halves would all be lost and the large values would saturate."""
    source, target = quantized(UI8, F32, (0.5,), (128,)), quantized(I8, F32, (2.0,), (-3,))

    def body(b, codes):
        init = b.literal(Dense.splat(130, scalar(source)))
        (total,) = reduce(b, "add", [b.bitcast(codes, source)], [init], [1], [target])
        return [b.bitcast(total, I8)]

    codes = np.uint8([[129] * 38, [255] * 19 + [1] * 19, [255] * 38])
    assert run(program([codes], body), [codes], backend)[0].tolist() == [7, -2, 127]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_quantized_body_may_capture(backend):
    type_ = quantized(I8, F32, (0.5,), (1,))

    def body(b, codes, floor):
        floor = b.bitcast(floor, type_)

        def at_least(inner, left, right):
            return [inner.apply("maximum", inner.apply("maximum", left, right), floor)]

        init = b.literal(Dense.splat(-128, scalar(type_)))
        return [b.bitcast(*reduce(b, at_least, [b.bitcast(codes, type_)], [init], [1]), I8)]

    arrays = [np.int8([[1, 2, 3], [4, 9, 6]]), np.array(5, np.int8)]
    assert run(program(arrays, body), arrays, backend)[0].tolist() == [5, 9]


def test_windows_left_to_xla_give_the_same_bits():
    def function(x):
        pairs = (jax.lax.add, 0.0), (jax.lax.max, -np.inf), (jax.lax.add, 10.0)
        return [jax.lax.reduce_window(x, np.float16(init), op, (3, 3), (2, 1), "SAME") for op, init in pairs]

    x = np.random.default_rng(0).standard_normal((9, 70)).astype(np.float16)
    x[0, 0], x[4:] = np.nan, -0.0
    module = lowered(function, x)
    left = hloreduce.run_passes(module, "inline,canonicalize,leave-windows,tuned")
    assert [names(left).count(name) for name in ("stablehlo.reduce_window", REDUCTION)] == [2, 1]
    for actual, expected in zip(run(left, [x], "tuned"), run(module, [x], "reference"), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_bitcasts_between_words_and_their_bits(backend):
    def body(b, words, bits):
        types = TensorType((2, 8), I1), TensorType((2,), F32)
        return [b.op("stablehlo.bitcast_convert", [x], [t])[0] for x, t in zip((words, bits), types, strict=True)]

    words, floats = np.int8([-2, 37]), np.float32([-1.5, 3e7])
    bits = [np.unpackbits(x.view(np.uint8), bitorder="little").reshape(2, -1).view(bool) for x in (words, floats)]
    unpacked, packed = run(program([words, bits[1]], body), [words, bits[1]], backend)
    assert_same(unpacked, bits[0])
    assert_same(packed, floats)


def attention(q, k, v):
    return jax.nn.softmax(q @ k.mT / 4) @ v


def test_attention_is_left_to_xla_and_keeps_its_nans():
    q, k, v = np.random.default_rng(0).standard_normal((3, 64, 16), np.float32)
    k, v = np.tile(k, (64, 1)), np.tile(v, (64, 1))
    q[3, 0] = np.nan
    module = lowered(attention, q, k, v)
    assert REDUCTION not in names(hloreduce.run_passes(module, passes.pipeline("tuned")))
    assert REDUCTION in names(hloreduce.run_passes(module, passes.pipeline("tuned", exact=True)))
    scores = np.exp(q.astype(float) @ k.T / 4)
    np.testing.assert_allclose(*run(module, [q, k, v], "tuned"), scores / scores.sum(1, keepdims=True) @ v, atol=1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v: (jax.nn.softmax(scores := q @ k.mT) @ v, scores.max(1)),
        lambda q, k, v: jax.nn.softmax(q @ k.mT, 0) @ v,
        lambda q, k, v: jax.nn.softmax(q[:, :1] + k[:, 0]) @ v,
        lambda q, k, v: attention(q[:8], k, v),
    ],
    ids=["the maximum shows", "over columns", "of a broadcast", "small"],
)
def test_any_other_softmax_gets_a_kernel(function):
    shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(64, 16), (4096, 16), (4096, 16)]]
    assert "stablehlo.reduce" not in names(hloreduce.run_passes(lowered(function, *shapes), passes.pipeline("tuned")))


@pytest.mark.parametrize("body, init", [("maximum", 0), ("add", 1e-40), ("multiply", 2), ("add", 0), ("multiply", 1)])
def test_one_subnormal_element_counts(body, init):
    x = np.float32([[3e-40], [-0.0], [np.nan]])
    module = program([x], lambda b, x: reduce(b, body, [x], [init], [1]))
    assert_same(run(module, [x], "tuned")[0], run(module, [x], "reference")[0])


def test_equal_reductions_run_once_and_each_keep_a_remark():
    twice = hloreduce.parse(str(program([X], lambda b, x: [reduce(b, "add", [x], [0], [0])[0] for _ in range(2)])))
    lines = [str(op.location.line) for op in twice.walk() if op.name == "stablehlo.reduce"]
    (kernel,) = (op for op in hloreduce.run_passes(twice, "tuned").walk() if op.name == REDUCTION)
    assert len(kernel.results) == 1 and len(lines) == 2
    assert re.findall(r":(\d+):\d+: remark: kernel", hloreduce.compile(twice).explain()) == lines


@pytest.mark.parametrize("wide", [np.int32, np.uint32])
@pytest.mark.parametrize(("dtype", "length"), [("i1", 256), ("i1", 257), ("u1", 257), ("u1", 258), ("?", 65536)])
def test_a_sum_of_bytes_is_right_on_both_sides_of_16_bits(dtype, length, wide):
    x = np.repeat(np.array([[0], [127], [128], [255]], np.uint8).astype(dtype), length, 1)
    assert_same(np.asarray(hloreduce.jit(lambda x: x.sum(1, dtype=wide))(x)), x.sum(1, dtype=wide))


def test_a_module_can_be_copied_after_passes_have_looked_at_its_types():
    lowered = hloreduce.run_passes(program([X], lambda b, x: reduce(b, "maximum", [x], [0], [0])), "tuned")
    assert str(copy.deepcopy(lowered)) == str(lowered)
