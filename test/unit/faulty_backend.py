"""A stand-in for XLA's process under `--compare`, with known faults. It starts quickly, since it has no JAX."""

import os
import signal

import numpy as np

import hloreduce
from hloreduce.cli.compare import backends

SERVE = backends._serve


class Faulty:
    """It dies on a `cbrt`, and is wrong on a `log`, and on a `cosine` of a `negate`."""

    def __init__(self, module, *_):
        self.module = module

    def fetch(self, *arrays):
        ops, made = list(self.module.walk()), self.module.functions[0].body.producers()
        names, pairs = (
            {op.name for op in ops},
            {(made[x].name, op.name) for op in ops for x in op.operands if x in made},
        )
        if "stablehlo.cbrt" in names:
            os.kill(os.getpid(), signal.SIGKILL)
        is_wrong = "stablehlo.log" in names or ("stablehlo.negate", "stablehlo.cosine") in pairs
        results = hloreduce.compile(self.module, backend="reference").fetch(*arrays)
        return [np.asarray(x * np.float32(1.001)) if is_wrong and x.dtype == np.float32 else x for x in results]


def serve(pipe):
    backends.Executable = Faulty
    SERVE(pipe)
