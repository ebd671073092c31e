"""Matrix products before a reduction: thin ones are never stored, and large ones a block at a time."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from pass_support import assert_same, run

import hloreduce
from hloreduce.ir.products import PRODUCT
from hloreduce.ir.reduction import REDUCTION
from hloreduce.passes.fuse import blocks

pytestmark = pytest.mark.cpu


def small_integers(shape, dtype, seed):
    """Their products and sums are exact, so there is one right answer."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def fused(function, *arrays):
    module = hloreduce.parse(jax.jit(function).lower(*arrays).as_text())
    return module, hloreduce.run_passes(module, "fused")


def off_diagonal(x):
    return jnp.where(lax.broadcasted_iota(int, x.shape, 0) == lax.broadcasted_iota(int, x.shape, 1), -99, x)


THIN = {
    "maximum": (lambda a, b: (a @ b.T).max(1), (200, 8), (177, 8)),
    "columns": (lambda a, b: (a @ b).argmin(0), (256, 3), (3, 256)),
    "two users": (lambda a, b: ((s := a @ b.T) == s.max(1, keepdims=True)).sum(1), (300, 16), (257, 16)),
    "batch": (lambda a, b: jnp.einsum("ibk,bkj->bij", a, b).sum(2), (90, 3, 2), (3, 2, 81)),
    "two contracted axes": (lambda a, b: jnp.einsum("kil,ljk->ji", a, b).min(1), (2, 170, 3), (3, 150, 2)),
    "outer": (lambda a, b: abs(jnp.tensordot(a, b, 0)).sum(), (150,), (160,)),
    "masked": (lambda a, b: off_diagonal(a @ b.T).max(1), (200, 4), (200, 4)),
    "distances": (lambda a, b: ((a[:, None] - b) ** 2).sum(2).argmin(1), (200, 3), (256, 3)),
    "nearest and its distance": (
        lambda a, b: (d := ((a[:, None] - b) ** 2).sum(2)).argmin(1) * d.min(1),
        (900, 16),
        (32, 16),
    ),
    "greatest differences": (lambda a, b: abs(a[:, None] - b).max(2).sum(0), (200, 5), (130, 5)),
}


@pytest.mark.parametrize(
    ("name", "dtype"), [*((name, np.float32) for name in THIN), ("maximum", jnp.bfloat16), ("batch", np.int32)]
)
def test_a_thin_product_is_never_stored(name, dtype):
    function, *shapes = THIN[name]
    arrays = [small_integers(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    module, lowered = fused(function, *arrays)
    ops = lowered.function("main").body.ops
    assert [op.name for op in ops].count(REDUCTION) == 1
    assert max(value.tensor.size for op in ops for value in op.results) < 15000
    assert_same(*run(module, arrays, "tuned"), *run(module, arrays, "reference"))


def test_a_thin_product_has_one_set_of_bits():
    a, b = np.random.default_rng(0).standard_normal((2, 300, 8), np.float32)
    gaps = hloreduce.jit(lambda a, b: jnp.sort((s := a @ b.T) - s.min(1, keepdims=True)))(a, b)
    assert not gaps[:, 0].any()


def test_a_product_that_is_needed_whole_stays():
    a = np.ones((200, 4), np.float32)
    _, lowered = fused(lambda a: ((s := a @ a.T), s.max(1)), a)
    assert PRODUCT in [op.name for op in lowered.walk()]


BLOCKED = {
    "rows": lambda a, b: (a @ b.T).max(1),
    "columns": lambda a, b: (a @ b.T).argmax(0),
    "nearest": lambda a, b: off_diagonal(2 * a @ b.T - (a * a).sum(1, keepdims=True) - b[:, 0]).argmax(1),
    "batch": lambda a, b: jnp.einsum("bik,bjk->bij", a[:, None] * a[:9], b[:, None] * b[:17]).max(2),
}


@pytest.mark.parametrize("name", BLOCKED)
def test_a_large_product_is_made_in_blocks(name, monkeypatch):
    monkeypatch.setattr(blocks, "FRESH_BYTES", 1000)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(blocks, "_PRODUCT_BLOCK_BYTES", 1000)
    arrays = [small_integers((301, 20), np.float32, seed) for seed in range(2)]
    module, lowered = fused(BLOCKED[name], *arrays)
    (product,) = (op for op in lowered.walk() if op.name == PRODUCT)
    assert 151 in product.result.shape
    assert_same(*run(module, arrays, "tuned"), *run(module, arrays, "reference"))
