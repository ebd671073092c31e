"""Running one JAX function, as a module, on every back end."""

import jax
from pass_support import BACKENDS, run

import hloreduce


def module_of(function, *arrays):
    return hloreduce.parse(jax.jit(function, keep_unused=True).lower(*arrays).as_text())


def everywhere(function, *arrays):
    module = module_of(function, *arrays)
    return [(backend, run(module, arrays, backend)) for backend in BACKENDS]
