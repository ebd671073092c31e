"""`--compare` in bf16 and f16: rounding passes, and an error of 3% does not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import hloreduce
from hloreduce.cli.compare.backends import BackEnds
from hloreduce.cli.compare.judge import Case, Judge
from hloreduce.cli.random_inputs import NORMAL, POSITIVE, Draw
from hloreduce.runtime.executable import Executable

pytestmark = pytest.mark.cpu


def narrow_sum(x, axes):
    return jax.lax.reduce(x, jnp.zeros((), x.dtype), jax.lax.add, axes)


def layers(x):
    for _ in range(2):
        x = x + jax.nn.gelu(jax.nn.standardize(x) @ (x.T / 8))
    return x


PROGRAMS = {
    "add": lambda x: x + x.T,
    "total": lambda x: x.sum(),
    "narrow total": lambda x: narrow_sum(x[0], (0,)),
    "narrow sums": lambda x: narrow_sum(x, (1,)),
    "segments": lambda x: jax.ops.segment_sum(x, jnp.arange(len(x)) % 3, 3),
    "chain": lambda x: jnp.exp(x * x.T - x) / (1 + x * x),
    "softmax": jax.nn.softmax,
    "product": lambda x: x @ x.T,
    "argmax": lambda x: ((x * x.T).argmax(1), x.mean(1)),
    "layers": layers,
}


class InProcess(BackEnds):
    """The first back end that it is asked for is off by `factor`."""

    def __init__(self):
        super().__init__("cpu", False)
        self.factor, self._compiled = 1, {}

    def _run_apart(self, module, backend, device, arrays):
        if (module, backend) not in self._compiled:
            self._compiled[module, backend] = Executable(module, backend, device, False)
        results = self._compiled[module, backend].fetch(*arrays)
        if backend != "tuned":
            return results
        return [x if x.dtype.kind == "i" else np.asarray(x.astype(np.float32) * self.factor, x.dtype) for x in results]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*((name, jnp.bfloat16) for name in PROGRAMS), ("chain", np.float16), ("narrow sums", np.float16)],
)
def test_three_percent_is_found_and_rounding_is_not(name, dtype):
    module = hloreduce.parse(jax.jit(PROGRAMS[name]).lower(jax.ShapeDtypeStruct((64, 64), dtype)).as_text())
    executable, backends = hloreduce.compile(module, backend="reference"), InProcess()
    inputs = [Draw(0, kind).inputs([], executable.argument_types) for kind in (NORMAL, POSITIVE)]
    cases = [Case(executable.static_module(*arrays), arrays) for arrays in inputs]
    for other in ("reference", "stock"):
        judge = Judge(backends, ("tuned", other))
        backends.factor = 1
        assert [judge(case).fault for case in cases] == [None, None]
        backends.factor = 1.03
        assert any(judge(case).fault == "differs" for case in cases)
