"""What the cost model leaves to XLA, and that it stays right there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from pass_support import assert_same, run

import hloreduce
from hloreduce import passes, placement
from hloreduce.ir.rewrite import rewrite
from hloreduce.passes import LEFT_TO_XLA
from hloreduce.placement.rules import costs

pytestmark = pytest.mark.cpu


def floats(*shape):
    return jax.ShapeDtypeStruct(shape, np.float32)


def parsed(function, *arrays):
    return hloreduce.parse(jax.jit(function).lower(*arrays).as_text())


def kernels(function, *arrays):
    """For each reduction that is left, whether it is a kernel."""
    target = placement.Target(jax_program=True)
    decisions = placement.assign(placement.lower_for(parsed(function, *arrays), target), target)
    return {isinstance(decision, placement.Kernel) for decision in decisions.values()}


def held_by_xla(x):
    """No loop that has this op is taken whole."""
    return lax.reduce_precision(x, 8, 23)


def looped(x, turns):
    return lax.fori_loop(0, turns, lambda _, x: x - held_by_xla(x.mean()) + x.max(), x)


def branching(x, turns):
    return lax.while_loop(
        lambda x: held_by_xla(x.sum()) < turns, lambda x: lax.cond(x[0] > 0, lambda: x + x.min(), lambda: -x), x
    )


@pytest.mark.parametrize("function", [looped, branching])
@pytest.mark.parametrize(("size", "is_kernel"), [(2, False), (100, False), (3000, True), (10**6, True)])
def test_a_loop_has_kernels_only_if_they_repay_their_calls(function, size, is_kernel):
    assert kernels(function, floats(size), 7) == {is_kernel}


@pytest.mark.parametrize(("size", "is_kernel"), [(8, False), (16, False), (32, True)])
def test_a_few_sines_do_not_repay_a_call(size, is_kernel):
    def coupled(x):
        return lax.fori_loop(0, 100, lambda _, x: held_by_xla(x + jnp.sin(x[:, None] - x).sum(1)), x)

    assert kernels(coupled, floats(size)) == {is_kernel}


@pytest.mark.parametrize(("count", "is_kernel"), [(1, True), (12, True), (40, False)])
def test_outside_a_loop_only_many_small_reductions_are_left(count, is_kernel):
    assert kernels(lambda xs: [x.sum() for x in xs], [floats(3)] * count) == {is_kernel}


@pytest.mark.parametrize(
    ("function", "depth", "is_kernel"),
    [
        (lambda s: jnp.tanh(s).sum(1), 64, False),
        (lambda s: s.var(0), 64, False),
        (jax.nn.softmax, 64, False),
        (lambda s: s.sum(1), 8, True),
        (lambda s: s.max(1), 64, True),
        (lambda s: (s, s.sum(1)), 64, True),
        (lambda s: (s > 0).sum(1), 64, True),
    ],
)
def test_a_product_is_not_stored_for_a_sum(function, depth, is_kernel):
    assert kernels(lambda a, b: function(a @ b), floats(4096, depth), floats(depth, 4096)) == {is_kernel}


def test_what_is_left_stays_as_it_was_written():
    def viterbi(moves, scores):
        return lax.scan(
            lambda best, row: ((s := best[:, None] + moves).max(0) + row / row.sum(), s.argmax(0)), scores[0], scores
        )

    def unmark(op, builder):
        attributes = {name: value for name, value in op.attributes.items() if name != LEFT_TO_XLA}
        types = [value.type for value in op.results]
        return builder.op(op.name, op.operands, types, attributes, op.regions) if LEFT_TO_XLA in op.attributes else None

    module = parsed(viterbi, floats(4, 4), floats(100, 4))
    left = rewrite(placement.lower_for(module, placement.Target(jax_program=True)), unmark)
    names = [
        sorted(op.name for op in each.walk() if op.name != "stablehlo.constant")
        for each in (left, passes.lower(module, ["inline", "canonicalize"]))
    ]
    assert names[0] == names[1]


PROMISES = {
    "an init applied once": lambda row: lax.reduce(row, np.float32(3), lax.add, (0,)),
    "an order kept": lambda row: lax.reduce(row, np.float32(0), lambda a, b: jnp.where(b != 0, b, a), (0,)),
    "NaN": lambda row: jnp.where(row > 200, np.nan, row).max(),
    "the first of equal maxima": lambda row: (row // 100).argmax(),
    "a wide accumulator": lambda row: lax.reduce(row.astype(jnp.bfloat16), np.zeros((), jnp.bfloat16), lax.add, (0,)),
    "a named kind": lambda row: hloreduce.reduce(row * 1e30, "norm2"),
}


@pytest.mark.parametrize("name", PROMISES)
def test_a_reduction_left_to_xla_keeps_the_promises(name):
    rows = np.random.default_rng(0).integers(0, 205, (5, 100)).astype(np.float32)
    jitted = hloreduce.jit(lambda rows: lax.map(PROMISES[name], rows))
    assert jitted.explain(rows).count("remark: xla: ") == jitted.explain(rows).count("remark") == 1
    if name == "a named kind":
        np.testing.assert_allclose(jitted(rows), np.linalg.norm(rows.astype("f8"), axis=1) * 1e30, rtol=1e-6)
    else:
        assert_same(jitted(rows), *run(parsed(lambda rows: lax.map(PROMISES[name], rows), rows), [rows], "reference"))


def test_a_small_loop_gets_no_pin_for_a_kernel_after_it():
    def chain(x, steps):
        last, all_ = lax.scan(lambda x, step: ((y := held_by_xla(x * 0.9 + step)), (y, y * y)), x, steps)
        return last.max(), all_[0].mean(0), all_[1]

    target = placement.Target(jax_program=True)
    module = placement.lower_for(parsed(chain, floats(4), floats(1000, 4)), target)
    bound = placement.bind(module, target, placement.assign(module, target), lambda *_: None)
    (loop,) = (op for op in bound.walk() if op.name == "stablehlo.while")
    assert "stablehlo.custom_call" in [op.name for op in bound.walk()]
    assert "stablehlo.custom_call" not in [op.name for op in loop.regions[1].walk()]


def test_a_buffer_that_a_loop_fills_is_never_pinned():
    def two_scans(x, steps):
        stack = lax.scan(lambda x, step: ((y := jnp.sort(x * step)) / y.sum(), x * step), x, steps)[1]
        return lax.map(lambda y: y.max(), stack), stack

    target = placement.Target(jax_program=True)
    module = placement.lower_for(parsed(two_scans, floats(3000), floats(50, 3000)), target)
    bound = placement.bind(module, target, placement.assign(module, target), lambda *_: None)
    assert {op.result.shape for op in bound.walk() if "output_operand_aliases" in op.attributes} <= {(3000,)}


def test_products_that_add_up_in_one_value_are_weighed_in_one_sweep(monkeypatch):
    def residual(x, w):
        for _ in range(50):
            x, w = x + w @ w, -w
        return x.sum(1)

    visits, moves = [], costs._moves
    monkeypatch.setattr(costs, "_moves", lambda op: visits.append(op) or moves(op))
    module = passes.lower(parsed(residual, floats(1000, 1000), floats(1000, 1000)), ["inline"])
    assert [op.name for op in dict(costs.slower_as_kernels(module, placement.Target()))] == ["stablehlo.reduce"]
    assert len(visits) < 3 * len(list(module.walk()))
