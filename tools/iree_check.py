"""Hand the output of the pipelines for other compilers to jaxlib and to IREE, and check what IREE computes.

    python tools/iree_check.py

It needs the `benchmark` extra. Each result of `xla` and of `portable` must be the reference interpreter's. The output
of `upgrade` need only compile and run: the last column shows what it gives without hloreduce's promises.
"""

import sys
import warnings

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from iree import compiler, runtime
from jax import lax
from jax.interpreters import mlir

import hloreduce

PIPELINES = "xla", "portable", "upgrade"


def as_written(body, init, axes):
    """A reduce that JAX neither widens nor simplifies."""
    return lambda x: lax.reduce(x, np.array(init, x.dtype), lambda a, b: body(a, b), axes)


def in_bf16(function):
    """IREE's Python bindings take no bf16, so data goes in as f32 and comes out as the bits of an f32.

    A plain conversion would not do: IREE cancels it against the rounding before it.
    """
    return lambda x: lax.bitcast_convert_type(
        lax.bitcast_convert_type(function(x.astype(ml_dtypes.bfloat16)), np.uint16).astype(np.uint32) << 16, np.float32
    )


def last_nonzero(a, b):
    return jnp.where(b != 0, b, a)


def cases():
    counting = np.arange(1, 601, dtype=np.float32).reshape(2, 15, 20)
    zeros, with_nan = np.resize(np.float32([-0.0, 0.0]), 4096), np.ones(4096, np.float32)
    with_nan[1000] = np.nan
    return {
        "f16 sum": (as_written(lax.add, 0, [2]), np.full((1, 14, 2000), 3, np.float16)),
        "bf16 sum": (in_bf16(as_written(lax.add, 0, [0])), np.ones(10000, np.float32)),
        "long f32 sum": (as_written(lax.add, 0, [0, 1]), np.ones((10_000_000, 4, 2), np.float32)),
        "init of 10": (as_written(lax.add, 10, [0]), np.ones(8193, np.float32)),
        "max with a NaN": (jnp.max, with_nan),
        "min of zeros": (jnp.min, zeros),
        "product": (jnp.prod, np.repeat(np.float32([2, 0.5]), 2000)),
        "argmax": (lambda x: jnp.argmax(x % 7, 2), counting),
        "order kept": (as_written(last_nonzero, 0, [0, 2]), counting % 20),
        "left fold": (as_written(lax.sub, 5, [1, 2]), counting),
        "max pooling": (lambda x: lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3), (1, 2, 2), "SAME"), counting),
        "sum pooling": (lambda x: lax.reduce_window(x / 8, 3.0, lax.add, (1, 2, 2), (1, 2, 2), "SAME"), counting),
        "cumulative sum": (lambda x: jnp.cumsum(x.ravel()), counting),
    }


def run_in_iree(text, x):
    with mlir.make_ir_context():
        mlir.ir.Module.parse(text)
    flags = ["--iree-llvmcpu-target-cpu=host"]
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=flags)
    return np.array(runtime.load_vm_flatbuffer(binary, driver="local-task").main(x).to_host())


def same(a, b):
    return np.array_equal(a, b, equal_nan=True) and np.array_equal(np.signbit(a[b == 0]), np.signbit(b[b == 0]))


def main():
    warnings.filterwarnings("ignore", ".*not associative")
    failures = 0
    print(f"{'case':16} {'expected':>12}", *(f"{'after ' + pipeline:>18}" for pipeline in PIPELINES))
    for name, (function, x) in cases().items():
        module = hloreduce.parse(jax.jit(function).lower(x).as_text())
        expected = np.asarray(hloreduce.compile(module, backend="reference")(x))
        results = [run_in_iree(str(hloreduce.run_passes(module, pipeline)), x) for pipeline in PIPELINES]
        cells = [f"{result.flat[-1]:12.9g} {'right' if same(result, expected) else 'wrong'}" for result in results]
        print(f"{name:16} {expected.flat[-1]:12.9g}", *cells, flush=True)
        failures += sum(not same(result, expected) for result in results[:-1])
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
