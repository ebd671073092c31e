"""Jobs from the fields in which people run JAX on a CPU, picked with no regard to reductions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tools.benchmark.job_parts import Jobs, below, classifier_step, normal, training_step, weights_for

JOBS = Jobs()


@JOBS.add
def digit_classifier():
    """A training step of LeNet-5, on 128 images of 28x28."""
    from flax import linen

    def model(maps):
        for channels in (6, 16):
            maps = linen.max_pool(linen.relu(linen.Conv(channels, (5, 5))(maps)), (2, 2), (2, 2))
        features = maps.reshape(len(maps), -1)
        for width in (120, 84):
            features = linen.relu(linen.Dense(width)(features))
        return linen.Dense(10)(features)

    return classifier_step(model, normal(128, 28, 28, 1), below(10, 128))


@JOBS.add
def autoencoder():
    """A training step of a variational autoencoder with 20 latent variables, on 128 images of 784 pixels."""
    import optax

    def loss(layers, pixels, noise):
        mean, log_scale = jnp.split(jax.nn.relu(pixels @ layers[0]) @ layers[1], 2, axis=1)
        logits = jax.nn.relu((mean + jnp.exp(log_scale) * noise) @ layers[2]) @ layers[3]
        divergence = 0.5 * (mean**2 + jnp.exp(2 * log_scale) - 1) - log_scale
        return (optax.sigmoid_binary_cross_entropy(logits, pixels).sum() + divergence.sum()) / len(pixels)

    layers = [normal(*shape, scale=0.03) for shape in ((784, 400), (400, 40), (20, 400), (400, 784))]
    return training_step(loss, layers, np.float32(below(2, 128, 784)), normal(128, 20))


@JOBS.add
def physics_informed():
    """A training step of a network that is to solve Poisson's equation on a square, at 2000 points."""
    import equinox

    def make(key):
        sizes = 2, 40, 40, 40, 1
        return [equinox.nn.Linear(*sizes[i : i + 2], key=key) for i in range(4)]

    def loss(layers, points):
        def potential(point):
            signal = point
            for layer in layers[:-1]:
                signal = jnp.tanh(layer(signal))
            return point[0] * (1 - point[0]) * point[1] * (1 - point[1]) * layers[-1](signal)[0]

        def misfit(point):
            return jnp.trace(jax.hessian(potential)(point)) + jnp.sin(jnp.pi * point[0]) * jnp.sin(jnp.pi * point[1])

        return jnp.mean(jax.vmap(misfit)(points) ** 2)

    return training_step(loss, weights_for(make), np.float32(below(1000, 2000, 2) / 1000))


@JOBS.add
def text_generation():
    """The next token from a GPT of four layers of width 384, with 16,000 words and 200 earlier tokens in its cache."""
    heads, width, context = 6, 384, 256

    def next_token(embeddings, places, blocks, caches, token, place):
        stream, updated = embeddings[token] + places[place], []
        for (attend, merge, widen, narrow), cache in zip(blocks, caches, strict=True):
            projected = (jax.nn.standardize(stream) @ attend).reshape(3, heads, -1)
            updated.append(cache := cache.at[:, place].set(projected[1:]))
            heard = jax.nn.dot_product_attention(projected[:1], *cache, mask=jnp.arange(context)[None] <= place)
            stream += heard.ravel() @ merge
            stream += jax.nn.gelu(jax.nn.standardize(stream) @ widen) @ narrow
        scores = embeddings @ jax.nn.standardize(stream)
        return scores, (scores.argmax(), updated)

    shapes = (width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)
    blocks = [[normal(*shape, scale=0.02) for shape in shapes] for _ in range(4)]
    caches = [normal(2, context, heads, width // heads) for _ in blocks]
    return next_token, (normal(16000, width, scale=0.02), normal(context, width, scale=0.02), blocks, caches, 7, 200)


@JOBS.add
def multilevel_model():
    """40 draws of NumPyro's NUTS on 919 readings from 85 counties. Every tree is full, so both engines work alike."""
    import numpyro
    from numpyro import distributions, infer

    def model(counties, floors, readings):
        level, slope = numpyro.sample("effects", distributions.Normal(0, 5), sample_shape=(2,))
        between, within = numpyro.sample("scales", distributions.Exponential(), sample_shape=(2,))
        levels = numpyro.sample("levels", distributions.Normal(level, between), sample_shape=(85,))
        numpyro.sample("readings", distributions.Normal(levels[counties] + slope * floors, within), obs=readings)

    sampler = infer.NUTS(model, step_size=1e-4, adapt_step_size=False, adapt_mass_matrix=False, max_tree_depth=5)
    survey = np.sort(below(85, 919)), np.float32(below(2, 919)), normal(919)

    def sample(start, *survey):
        def advance(state, _):
            state = sampler.sample(state, survey, {})
            return state, state.z

        _, draws = lax.scan(advance, start, length=40)
        return draws["levels"][0], draws

    return sample, (sampler.init(jax.random.key(0), 0, model_args=survey), *survey)


@JOBS.add
def kalman_filter():
    """The states and the likelihood of a linear system with 6 states and 3 sensors, over 1000 steps."""
    motion, sensors = np.float32(np.eye(6) + 0.1 * np.eye(6, k=3)), np.eye(3, 6, dtype=np.float32)

    def track(readings):
        def advance(belief, reading):
            mean, spread = motion @ belief[0], motion @ belief[1] @ motion.T + 0.01 * jnp.eye(6)
            doubt = sensors @ spread @ sensors.T + jnp.eye(3)
            surprise = jax.scipy.stats.multivariate_normal.logpdf(reading, sensors @ mean, doubt)
            gain = jnp.linalg.solve(doubt, sensors @ spread).T
            mean += gain @ (reading - sensors @ mean)
            return (mean, spread - gain @ doubt @ gain.T), (mean, surprise)

        _, (means, surprises) = lax.scan(advance, (jnp.zeros(6), jnp.eye(6)), readings)
        return (means, surprises.sum()), ()

    return track, (normal(1000, 3),)


@JOBS.add
def policy_rollout():
    """A policy of two layers of 64 that steers 32 pendulums for 400 steps, with one of five torques at each."""

    def collect(layers, angles, key):
        def advance(state, key):
            angle, spin = state
            signal = jnp.stack([jnp.cos(angle), jnp.sin(angle), spin], axis=1)
            preferences = jax.nn.log_softmax(jnp.tanh(jnp.tanh(signal @ layers[0]) @ layers[1]) @ layers[2])
            choice = jax.random.categorical(key, preferences)
            spin = jnp.clip(spin + 0.75 * jnp.sin(angle) + 0.15 * (choice - 2), -8, 8)
            chosen = jnp.take_along_axis(preferences, choice[:, None], axis=1)
            return (angle + 0.05 * spin, spin), (signal, chosen, jnp.cos(angle) - 0.1 * spin**2)

        _, steps = lax.scan(advance, (angles, jnp.zeros_like(angles)), jax.random.split(key, 400))
        return [each[:10] for each in steps], steps

    layers = [normal(*shape, scale=0.2) for shape in ((3, 64), (64, 64), (64, 5))]
    return collect, (layers, normal(32), jax.random.key(0))


@JOBS.add
def epidemic_fit():
    """Ten steps of descent on the rates of an SEIR model, through diffrax's adaptive solver, against 120 days."""
    import diffrax

    def flows(time, people, rates):
        infections, onsets, recoveries = rates * jnp.array([people[0] * people[2], people[1], people[2]])
        return jnp.array([-infections, infections - onsets, onsets - recoveries])

    def misfit(log_rates, cases):
        options = {
            "saveat": diffrax.SaveAt(ts=jnp.arange(120.0)),
            "stepsize_controller": diffrax.PIDController(rtol=1e-5, atol=1e-7),
        }
        start, term = jnp.array([0.99, 0.01, 0.0]), diffrax.ODETerm(flows)
        course = diffrax.diffeqsolve(term, diffrax.Dopri5(), 0, 120, None, start, jnp.exp(log_rates), **options)
        return jnp.mean((course.ys[:, 2] - cases) ** 2)

    def fit(log_rates, cases):
        return lax.fori_loop(0, 10, lambda _, now: now - jax.grad(misfit)(now, cases), log_rates), ()

    return fit, (np.log(np.float32([0.4, 0.2, 0.1])), abs(normal(120, scale=0.1)))


@JOBS.add
def wave_equation():
    """200 leapfrog steps of a wave through an uneven medium, on a grid of 300x300."""

    def propagate(start, speeds):
        def advance(_, fields):
            before, now = fields
            edged = jnp.pad(now, 1)
            curvature = edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2] - 4 * now
            return now, 2 * now - before + speeds**2 * curvature

        return lax.fori_loop(0, 200, advance, (start, start))[1], ()

    return propagate, (normal(300, 300), 0.4 + normal(300, 300, scale=0.02))


@JOBS.add
def sparse_solver():
    """100 steps of conjugate gradients in f64, on the sparse matrix of a network of 20,000 resistor nodes."""
    from jax.experimental import sparse

    jax.config.update("jax_enable_x64", True)
    nodes = np.arange(20000)
    neighbours = (nodes[:, None] + [-141, -1, 0, 1, 141]) % len(nodes)
    places = np.stack([nodes.repeat(5), neighbours.ravel()], axis=1)

    def voltages(conductances, places, currents):
        matrix = sparse.BCOO((conductances, places), shape=(len(nodes),) * 2)
        return jax.scipy.sparse.linalg.cg(matrix.__matmul__, currents, tol=0, maxiter=100)[0], ()

    return voltages, (np.tile([-1, -1, 4.01, -1, -1], len(nodes)), places, np.float64(normal(len(nodes))))


@JOBS.add
def investment_policy():
    """25 rounds of value iteration in f64, for a firm with 120 levels of capital and 60 of demand."""
    jax.config.update("jax_enable_x64", True)

    def values(capital, demand, transitions):
        profits = demand[:, None] * capital**0.6
        costs = capital - 0.9 * capital[:, None] + 2 * (capital - capital[:, None]) ** 2

        def improve(_, worth):
            return jnp.max(profits[:, :, None] - costs + 0.95 * (transitions @ worth)[:, None], axis=2)

        return lax.fori_loop(0, 25, improve, profits), ()

    demand = np.linspace(0.5, 1.5, 60)
    nearness = np.exp(-50 * (demand - demand[:, None]) ** 2)
    return values, (np.linspace(1, 50, 120), demand, nearness / nearness.sum(axis=1, keepdims=True))


@JOBS.add
def gaussian_process():
    """A training step for the length scale and the noise of a Gaussian process, on 600 points of a time series."""

    def loss(logarithms, times, readings):
        height, length, noise = jnp.exp(logarithms)
        covariance = height * jnp.exp(-0.5 * ((times - times[:, None]) / length) ** 2) + noise * jnp.eye(len(times))
        return -jax.scipy.stats.multivariate_normal.logpdf(readings, jnp.zeros_like(readings), covariance)

    return training_step(loss, np.float32([0, 0, -1]), normal(600, scale=10), normal(600))


@JOBS.add
def spectrograms():
    """The logarithmic spectra, in 80 bands, of 16 sound clips of four seconds."""

    def spectra(clips, bands):
        _, _, frames = jax.scipy.signal.stft(clips, nperseg=512, noverlap=352)
        return jnp.log(bands @ abs(frames) ** 2 + 1e-6), ()

    triangles = np.maximum(1 - abs(np.arange(257) - np.geomspace(2, 250, 80)[:, None]) / 4, 0)
    return spectra, (normal(16, 64000), np.float32(triangles))
