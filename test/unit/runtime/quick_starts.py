"""The first program that a user of each of JAX's libraries writes. Given a name, it prints that program's numbers."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np

KEY = jax.random.key(0)
RANDOM = np.random.default_rng(0)
IMAGES, DIGITS = RANDOM.random((16, 12, 12, 1), np.float32), RANDOM.integers(0, 10, 16)
SAMPLES = RANDOM.normal(10, 20, 1000).astype(np.float32)


def _cross_entropy(logits):
    import optax

    return optax.softmax_cross_entropy_with_integer_labels(logits, DIGITS).mean()


def flax_linen():
    import flax.linen as nn
    import optax
    from flax.training.train_state import TrainState

    class Network(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.avg_pool(nn.relu(nn.Conv(8, (3, 3))(x)), (2, 2), (2, 2))
            return nn.Dense(10)(nn.LayerNorm()(x.reshape(len(x), -1)))

    @jax.jit
    def step(state):
        loss, slopes = jax.value_and_grad(lambda weights: _cross_entropy(state.apply_fn(weights, IMAGES)))(state.params)
        return state.apply_gradients(grads=slopes), loss

    state = TrainState.create(apply_fn=Network().apply, params=Network().init(KEY, IMAGES), tx=optax.sgd(0.01, 0.9))
    for _ in range(5):
        state, loss = step(state)
        yield loss


def flax_nnx():
    import optax
    from flax import nnx

    rngs = nnx.Rngs(0)
    layers = nnx.Linear(144, 32, rngs=rngs), nnx.BatchNorm(32, rngs=rngs), nnx.Dropout(0.2, rngs=rngs)
    model = nnx.Sequential(*layers, nnx.relu, nnx.Linear(32, 10, rngs=rngs))
    optimizer = nnx.Optimizer(model, optax.sgd(0.05), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer):
        loss, slopes = nnx.value_and_grad(lambda model: _cross_entropy(model(IMAGES.reshape(16, -1))))(model)
        optimizer.update(model, slopes)
        return loss

    yield from (step(model, optimizer) for _ in range(5))
    yield layers[1].var[...].sum()


def optax_fit():
    import optax

    x, weights = IMAGES.reshape(-1, 2), jnp.zeros(2)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.1))
    state = optimizer.init(weights)
    for _ in range(50):
        slopes = jax.grad(lambda weights: optax.l2_loss(x @ weights, x.sum(1) / 2).mean())(weights)
        changes, state = optimizer.update(slopes, state)
        weights = optax.apply_updates(weights, changes)
    yield from weights


def equinox_mlp():
    import equinox as eqx

    @eqx.filter_jit
    @eqx.filter_value_and_grad
    def loss_of(model):
        return jnp.mean((jax.vmap(model)(IMAGES.reshape(16, -1)) - DIGITS) ** 2)

    model = eqx.nn.MLP(144, "scalar", 16, 2, key=KEY)
    for _ in range(5):
        loss, slopes = loss_of(model)
        model = eqx.apply_updates(model, jax.tree.map(lambda slope: -0.01 * slope, slopes))
        yield loss


def diffrax_decay():
    import diffrax

    options = {"saveat": diffrax.SaveAt(ts=[1, 2, 3]), "stepsize_controller": diffrax.PIDController(1e-5, 1e-5)}
    term = diffrax.ODETerm(lambda t, y, _: -y)
    yield from diffrax.diffeqsolve(term, diffrax.Dopri5(), 0, 3, 0.1, jnp.array([2.0, 3.0]), **options).ys.ravel()


def numpyro_schools():
    import numpyro
    from numpyro import distributions, infer

    def model(errors, effects):
        mean = numpyro.sample("mean", distributions.Normal(0, 5))
        spread = numpyro.sample("spread", distributions.HalfCauchy(5))
        with numpyro.plate("schools", 8):
            offsets = numpyro.sample("offsets", distributions.Normal())
            numpyro.sample("effects", distributions.Normal(mean + spread * offsets, errors), obs=effects)

    # A long chain would carry a difference in the last bit to other draws.
    chain = infer.MCMC(infer.NUTS(model, step_size=0.1), num_warmup=0, num_samples=5, progress_bar=False)
    chain.run(KEY, np.float32([15, 10, 16, 11, 9, 11, 10, 18]), np.float32([28, 8, -3, 7, -1, 1, 18, 12]))
    yield from chain.get_samples()["mean"]


def blackjax_normal():
    import blackjax

    def log_density(point):
        return jax.scipy.stats.norm.logpdf(SAMPLES, point["mean"], jnp.exp(point["log_spread"])).sum()

    sampler = blackjax.nuts(log_density, 0.01, jnp.ones(2))
    state, step = sampler.init({"mean": 9.0, "log_spread": 3.0}), jax.jit(sampler.step)
    for key in jax.random.split(KEY, 5):
        state, _ = step(key, state)
        yield state.position["mean"]


if __name__ == "__main__":
    print(json.dumps([float(each) for each in globals()[sys.argv[1]]()]))
