"""Jobs that are full of reductions, as the users of JAX's libraries write them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tools.benchmark.job_parts import Jobs, below, classifier_step, normal, training_step, weights_for

JOBS = Jobs()


def _markov_chain(sampler, start, length):
    def sample(key, start):
        def advance(state, key):
            state = sampler.step(key, state)[0]
            return state, state.position

        _, draws = lax.scan(advance, sampler.init(start), jax.random.split(key, length))
        return draws[0], draws

    return sample, (jax.random.key(0), start)


@JOBS.add
def transformer_training():
    """Four layers of width 128, on 8 sequences of 128 tokens."""
    from flax import linen

    def model(tokens, width=128):
        mask, stream = linen.make_causal_mask(tokens), linen.Embed(4000, width)(tokens)
        for _ in range(4):
            stream = stream + linen.MultiHeadDotProductAttention(num_heads=4)(linen.LayerNorm()(stream), mask=mask)
            hidden = linen.gelu(linen.Dense(4 * width)(linen.LayerNorm()(stream)))
            stream = stream + linen.Dense(width)(hidden)
        return linen.Dense(4000)(linen.LayerNorm()(stream))

    return classifier_step(model, below(4000, 8, 128), below(4000, 8, 128))


@JOBS.add
def cnn_training():
    """Three blocks of convolution, group norm and pooling, on 32 images of 32x32."""
    from flax import linen

    def model(maps):
        for channels in (16, 32, 64):
            normed = linen.GroupNorm(num_groups=4)(linen.Conv(channels, kernel_size=(3, 3))(maps))
            maps = linen.max_pool(linen.relu(normed), window_shape=(2, 2), strides=(2, 2))
        return linen.Dense(10)(maps.mean(axis=(1, 2)))

    return classifier_step(model, normal(32, 32, 32, 3), below(10, 32))


@JOBS.add
def mixture_sampling():
    """HMC on five Gaussians and 20,000 points. Its paths have a fixed length, so both engines do the same work."""
    import blackjax

    points = normal(20000, 1)

    def log_density(position):
        logits, means = jnp.split(position, 2)
        return jax.nn.logsumexp(jax.nn.log_softmax(logits) - 0.5 * (points - means) ** 2, axis=1).sum()

    return _markov_chain(blackjax.hmc(log_density, 1e-3, np.ones(10, np.float32), 10), normal(10), 3)


@JOBS.add
def eight_schools():
    """500 draws of NUTS on Rubin's data: a long loop over ten numbers."""
    import blackjax

    effects, errors = np.float32([[28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])

    def log_density(position):
        predicted = 5 * position[0] + jnp.exp(position[1]) * position[2:]
        return -0.5 * (jnp.sum(position**2) + jnp.sum(((effects - predicted) / errors) ** 2))

    return _markov_chain(blackjax.nuts(log_density, 0.2, np.ones(10, np.float32)), np.zeros(10, np.float32), 500)


@JOBS.add
def viterbi():
    """The likeliest path through 8 states in 20,000 steps."""

    def likeliest_path(transitions, emissions):
        def forward(scores, emission):
            candidates = transitions + scores[:, None]
            return emission + candidates.max(axis=0), candidates.argmax(axis=0)

        scores, parents = lax.scan(forward, emissions[0], emissions[1:])
        return lax.scan(lambda state, parent: (parent[state], state), scores.argmax(), parents, reverse=True), ()

    return likeliest_path, (normal(8, 8), normal(20000, 8))


@JOBS.add
def sinkhorn():
    """20 iterations of optimal transport between 1500 and 1200 points."""
    from ott.geometry.pointcloud import PointCloud
    from ott.solvers.linear import solve

    def cost(sources, targets):
        return solve(PointCloud(sources, targets, epsilon=0.5), min_iterations=20, max_iterations=20).reg_ot_cost, ()

    return cost, (normal(1500, 3), normal(1200, 3))


@JOBS.add
def graph_attention():
    """A training step of two layers, on 10,000 nodes and 150,000 edges."""
    import jraph

    def loss(layers, features, sources, targets):
        for layer in layers:
            projected = features @ layer["projection"]
            scores = (projected @ layer["source"])[sources] + (projected @ layer["target"])[targets]
            attention = jraph.segment_softmax(jax.nn.leaky_relu(scores), targets, len(features))
            features = jax.nn.elu(jraph.segment_sum(projected[sources] * attention[:, None], targets, len(features)))
        return jnp.mean(features**2)

    shapes = {"projection": (32, 32), "source": (32,), "target": (32,)}
    layers = [{name: normal(*shape, scale=1 / 6) for name, shape in shapes.items()} for _ in range(2)]
    return training_step(loss, layers, normal(10000, 32), *below(10000, 2, 150000))


@JOBS.add
def token_sampling():
    """Top-k, then nucleus sampling, for 16 sequences and 128,256 tokens."""

    def next_tokens(key, logits):
        scores, candidates = lax.top_k(logits / 0.7, 50)
        chances = jax.nn.softmax(scores, axis=1)
        is_in_nucleus = chances.cumsum(axis=1) - chances < 0.9
        choices = jax.random.categorical(key, jnp.where(is_in_nucleus, scores, -jnp.inf))
        return (candidates[jnp.arange(len(choices)), choices], jax.nn.logsumexp(logits, axis=1)), ()

    return next_tokens, (jax.random.key(0), normal(16, 128256))


@JOBS.add
def trading_signals():
    """Drawdown, distance from the yearly high and the daily median, for 500 assets over 2500 days."""

    def trailing(operation, start, series, days):
        return lax.reduce_window(series, start, operation, (days, 1), (1, 1), [(days - 1, 0), (0, 0)])

    def indicators(returns):
        levels = returns.cumsum(axis=0)
        volatility = jnp.sqrt(trailing(lax.add, 0.0, returns * returns, 60) / 60)
        below_high = (trailing(lax.max, -jnp.inf, levels, 250) - levels) / volatility
        return (jnp.max(lax.cummax(levels) - levels, axis=0), below_high, jnp.median(returns, axis=1)), ()

    return indicators, (normal(2500, 500, scale=0.01),)


@JOBS.add
def oscillators():
    """Kuramoto's model of 500 coupled phases, in ten steps of a Runge-Kutta solver."""
    import diffrax

    def velocity(time, phases, frequencies):
        return frequencies + jnp.mean(jnp.sin(phases - phases[:, None]), axis=1)

    def final_phases(phases, frequencies):
        term, solver = diffrax.ODETerm(velocity), diffrax.Tsit5()
        return diffrax.diffeqsolve(term, solver, t0=0, t1=1, dt0=0.1, y0=phases, args=frequencies).ys, ()

    return final_phases, (normal(500), normal(500))


@JOBS.add
def recurrent_training():
    """A training step of Equinox's GRU with a layer norm, on 32 sequences of 100 steps."""
    import equinox

    def make(key):
        return equinox.nn.GRUCell(16, 64, key=key), equinox.nn.LayerNorm(64), equinox.nn.Linear(64, 10, key=key)

    def loss(layers, sequences, labels):
        cell, norm, head = layers

        def surprise(sequence, label):
            state, _ = lax.scan(lambda state, x: (norm(cell(x, state)), None), jnp.zeros(64), sequence)
            return -jax.nn.log_softmax(head(state))[label]

        return jax.vmap(surprise)(sequences, labels).mean()

    return training_step(loss, weights_for(make), normal(32, 100, 16), below(10, 32))


@JOBS.add
def variational_regression():
    """20 steps of NumPyro's SVI on a regression with five classes, 20,000 rows and 20 features."""
    import numpyro
    from numpyro import distributions, infer

    def model(features, labels):
        slopes = numpyro.sample("slopes", distributions.Normal().expand((20, 5)).to_event(2))
        with numpyro.plate("rows", len(labels)):
            numpyro.sample("labels", distributions.Categorical(logits=features @ slopes), obs=labels)

    def fit(key, *rows):
        svi = infer.SVI(model, infer.autoguide.AutoNormal(model), numpyro.optim.Adam(0.01), infer.Trace_ELBO())
        state, losses = lax.scan(lambda state, _: svi.update(state, *rows), svi.init(key, *rows), length=20)
        return losses, svi.get_params(state)

    return fit, (jax.random.key(0), normal(20000, 20), below(5, 20000))


@JOBS.add
def optimizer_of_400_arrays():
    """One update by Optax's LAMB, which takes two norms of each array."""
    import optax

    shapes = [(128, 128), (128,), (128, 512), (512,), (3, 3, 32, 32)] * 80
    weights, slopes = ([normal(*shape) for shape in shapes] for _ in range(2))
    optimizer = optax.lamb(1e-3)
    state = jax.tree.map(lambda each: np.zeros(each.shape, each.dtype), jax.eval_shape(optimizer.init, weights))

    def update(weights, slopes, state):
        changes, state = optimizer.update(slopes, state, weights)
        return changes, (optax.apply_updates(weights, changes), state)

    return update, (weights, slopes, state)


@JOBS.add
def k_means():
    """Ten rounds of Lloyd's algorithm on 50,000 points in 16 dimensions, with 32 centres."""

    def cluster(points, centres):
        def improve(centres, _):
            distances = jnp.sum((points[:, None] - centres) ** 2, axis=2)
            members = jax.nn.one_hot(distances.argmin(axis=1), len(centres))
            return members.T @ points / jnp.maximum(members.sum(axis=0), 1)[:, None], distances.min(axis=1).mean()

        centres, spreads = lax.scan(improve, centres, length=10)
        return spreads, centres

    return cluster, (normal(50000, 16), normal(32, 16))
