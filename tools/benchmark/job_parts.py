"""What the whole jobs are made of.

Each job gives a function and its arguments. The function returns a pair: what must agree between two engines, and what
is computed but not compared, because a last bit can send it another way.
"""

import jax
import numpy as np

_random = np.random.default_rng(0)


class Jobs(dict):
    """The jobs of one suite, by name."""

    def add(self, make):
        self[make.__name__] = make
        return make


def normal(*shape, scale=1.0):
    return np.float32(scale * _random.standard_normal(shape))


def below(count, *shape):
    return _random.integers(count, size=shape, dtype=np.int32)


def weights_for(make, *arguments):
    """Random weights in the shapes that `make` would give. Running it would take longer than the job."""

    def fill(shape):
        return normal(*shape.shape, scale=0.05) + np.float32(shape.ndim == 1)

    return jax.tree.map(fill, jax.eval_shape(make, jax.random.key(0), *arguments))


def training_step(loss, weights, *batch):
    """One step of AdamW on clipped gradients."""
    import optax

    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))
    state = jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(optimizer.init, weights))

    def step(weights, state, *batch):
        value, slopes = jax.value_and_grad(loss)(weights, *batch)
        changes, state = optimizer.update(slopes, state, weights)
        return (value, optax.tree.norm(slopes)), (optax.apply_updates(weights, changes), state)

    return step, (weights, state, *batch)


def classifier_step(model, inputs, labels):
    """`model` is a function that calls Flax's layers."""
    import optax
    from flax import linen

    class Classifier(linen.Module):
        @linen.compact
        def __call__(self, inputs):
            return model(inputs)

    def loss(weights, inputs, labels):
        return optax.softmax_cross_entropy_with_integer_labels(Classifier().apply(weights, inputs), labels).mean()

    return training_step(loss, weights_for(Classifier().init, inputs), inputs, labels)
