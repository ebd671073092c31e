"""Running JAX functions that should become segments or selections, on every engine."""

import jax
import numpy as np

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.ir.forms import FORMS, form_of


def fused(function, *arrays, first=None):
    """The pass `first` gets the module before the pipeline does."""
    text = jax.jit(function, keep_unused=True).lower(*arrays).as_text()
    return hloreduce.run_passes(hloreduce.parse(text), ["inline", "canonicalize", first, "fused"] if first else "fused")


def forms(module, kind):
    return [form for op in module.walk() if op.name in FORMS and isinstance(form := form_of(op), kind)]


def schedules(module, kind):
    return [str(cpu.choose_schedule(form, cpu.Cpu.host())) for form in forms(module, kind)]


def on_engines(module, *arrays):
    """The results of the formed module, after a round trip through its text, from each back end."""
    module = hloreduce.parse(str(module))
    for backend in ("tuned", "reference", "xla"):
        yield backend, jax.tree.map(np.asarray, jax.tree.leaves(hloreduce.compile(module, backend=backend)(*arrays)))


def assert_same_bits(actual, expected, note=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), note
    np.testing.assert_array_equal(*(x.view(f"u{x.itemsize}") for x in (actual, expected)), err_msg=note)
