"""Jobs that spend their time in a loop over small tensors: filters, solvers, simulators and a sampler."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tools.benchmark.job_parts import Jobs, normal

JOBS = Jobs()


@JOBS.add
def best_path():
    """Viterbi's recursion for 16 hidden states and 10,000 observations, with the choice at each step."""

    def decode(transitions, emissions):
        def advance(scores, emission):
            arrivals = transitions + scores[:, None]
            return arrivals.max(0) + emission, arrivals.argmax(0)

        return lax.scan(advance, emissions[0], emissions[1:]), ()

    return decode, (normal(16, 16), normal(10_000, 16))


@JOBS.add
def memory_cells():
    """An LSTM of 24 cells over 4000 readings of 4 sensors."""

    def states(weights, readings):
        def advance(state, reading):
            keep, let_in, new, let_out = (jnp.concatenate([state[0], reading]) @ weights).reshape(4, -1)
            cells = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(let_in) * jnp.tanh(new)
            return (jax.nn.sigmoid(let_out) * jnp.tanh(cells), cells), cells

        return lax.scan(advance, (jnp.zeros(24), jnp.zeros(24)), readings)[1], ()

    return states, (normal(28, 96, scale=0.15), normal(4000, 4))


@JOBS.add
def oscillators():
    """Kuramoto's model: 40 phases that pull on each other, for 5000 steps."""

    def coherence(phases, rates):
        def advance(phases, _):
            x, y = jnp.cos(phases), jnp.sin(phases)
            return phases + 0.01 * (rates + 4 * (y.mean() * x - x.mean() * y)), x.mean() ** 2 + y.mean() ** 2

        return lax.scan(advance, phases, length=5000)[1], ()

    return coherence, (normal(40), normal(40, scale=0.3))


@JOBS.add
def ripples():
    """The wave equation on a ring of 200 points, for 8000 steps."""

    def heights(start):
        def advance(_, state):
            height, speed = state
            speed += 0.1 * (jnp.roll(height, 1) + jnp.roll(height, -1) - 2 * height)
            return height + 0.1 * speed, speed

        return lax.fori_loop(0, 8000, advance, (start, jnp.zeros_like(start))), ()

    return heights, (normal(200),)


@JOBS.add
def dominant_vectors():
    """Power iteration to convergence, for each of 300 positive matrices of 10x10."""

    def dominant(matrix):
        def advance(state):
            image = matrix @ state[0]
            return image / jnp.linalg.norm(image), state[0]

        return lax.while_loop(lambda state: abs(state[0] - state[1]).max() > 1e-5, advance, (matrix[0], -matrix[0]))[0]

    return lambda matrices: (lax.map(dominant, matrices), ()), (abs(normal(300, 10, 10)),)


@JOBS.add
def queues():
    """Twelve queues with random arrivals, for 5000 steps. Each arrival joins the shorter of two neighbours."""

    def lengths(key):
        def advance(waiting, key):
            arrives, leaves = jax.random.uniform(key, (2, 12)) < jnp.array([[0.45], [0.5]])
            moves = arrives & (jnp.roll(waiting, -1) < waiting)
            waiting = jnp.maximum(waiting + (arrives & ~moves) + jnp.roll(moves, 1) - leaves, 0)
            return waiting, waiting.sum()

        return lax.scan(advance, jnp.zeros(12, int), jax.random.split(key, 5000))[1], ()

    return lengths, (np.uint32([0, 7]),)
