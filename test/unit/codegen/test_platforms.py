"""Small stacks, the FFI's structs, and hosts on which no kernel can run."""

import ctypes
import errno
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from jax import lax
from kernel_support import build, kernel_assembly, source

import hloreduce
from hloreduce.codegen import cpu
from hloreduce.codegen.cpu import link, machine
from hloreduce.codegen.cpu.entry.ffi import OFFSETS, ffi_problem
from hloreduce.ir.forms import FORMS, form_of
from hloreduce.placement import cpu as engine

pytestmark = pytest.mark.cpu


def pooled(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


#: A large case of each member of the family, with the shape of its input.
FAMILY = {
    "argsort": (jnp.argsort, (64, 5000)),
    "columns": (lambda x: (x.var(0), x.argmax(0)), (4096, 4096)),
    "softmax": (lambda x: jax.nn.softmax(jnp.sin(x), 0), (1000, 4096)),
    "scan": (lambda x: jnp.cumsum(x, 1), (64, 100_000)),
    "window": (lambda x: lax.reduce_window(x, 0.0, lax.add, (31, 101), (1, 1), "SAME"), (1000, 2000)),
    "pooling": (jax.grad(lambda x: pooled(x).sum()), (8, 112, 112, 64)),
    "segments": (lambda x: jax.ops.segment_sum(x, x[:, 0].astype(np.int32), 1000), (100_000, 128)),
    "top_k": (lambda x: lax.top_k(x, 50), (64, 50_000)),
    "median": (lambda x: jnp.sort(x)[:, 50_000], (8, 100_001)),
}


def frame_bytes(assembly):
    """The most that one function takes from the stack, spills included, less the few registers that it saves."""
    steps = r"subq\s+\$(\d+), %rsp()|sub\s+(?:sp|x9), sp, #(\d+)(, lsl #12)?"
    functions = re.split(r"(?m)^(?=[A-Za-z_]\w*:)", assembly)
    return max(sum(int(x86 or arm) << 12 * bool(up) for x86, _, arm, up in re.findall(steps, f)) for f in functions)


@pytest.mark.parametrize("target", ["x86_64-linux-gnu:x86-64-v3", "aarch64-linux-gnu:neoverse-n1"])
def test_no_frame_passes_16_kb(target):
    target, frames = cpu.Cpu(*target.split(":")), {}
    for name, (function, shape) in FAMILY.items():
        text = jax.jit(function).lower(jax.ShapeDtypeStruct(shape, np.float32)).as_text()
        forms = [form_of(op) for op in hloreduce.run_passes(hloreduce.parse(text), "tuned").walk() if op.name in FORMS]
        frames[name] = max(frame_bytes(kernel_assembly(form, target)) for form in forms)
    assert 1024 < max(frames.values()) <= 16 << 10, frames


def test_the_family_on_a_thread_with_a_small_stack(fresh_python):
    script = """
        import sys, threading, jax, numpy as np, hloreduce
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # so that the caller runs the kernels itself
        sys.path[:0] = sys.argv[1:]
        from test_platforms import FAMILY
        threading.stack_size(128 << 10)
        for name, (function, shape) in FAMILY.items():
            x = np.random.default_rng(0).random((min(shape[0], 70), *shape[1:]), np.float32)
            function, results = hloreduce.jit(function), []
            call = lambda: results.append([np.asarray(each).tobytes() for each in jax.tree.leaves(function(x))])
            call()
            (thread := threading.Thread(target=call)).start()
            thread.join()
            assert results[0] == results[1], name
    """
    fresh_python(script, Path(__file__).parent, Path(__file__).parents[1])


def struct(name, size=256, **fields):
    words = np.zeros(32, np.uintp)
    words[0] = size
    for field, value in fields.items():
        (offset,) = (at for path, at in OFFSETS.items() if path.startswith(f"{name}.") and path.endswith(f".{field}"))
        words[offset // 8] = value.ctypes.data if isinstance(value, np.ndarray) else value
    return words


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.c_void_p))
def message_of(arguments):
    return arguments[OFFSETS["Error_Create_Args.message"] // 8]


def call_handler(x, *, size=256, api_size=256, extension=0):
    """The sum of `x`, and any error, from a frame with no thread pool. Calling for one would crash."""
    total = np.full((), -1, np.int32)
    api = struct("Api", api_size, XLA_FFI_Error_Create=ctypes.cast(message_of, ctypes.c_void_p).value)
    buffers = [struct("Buffer", data=each) for each in (x, total)]
    args, rets = (np.uintp([each.ctypes.data]) for each in buffers)
    frame = struct("CallFrame", size, extension_start=extension, api=api, args=args, rets=rets)
    frame[[OFFSETS["CallFrame.args.size"] // 8, OFFSETS["CallFrame.rets.size"] // 8]] = 1
    kernel = cpu.compile_kernel(build("sum", source(x), x.shape, (0,)), cpu.Cpu.host())
    error = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_void_p)(kernel.address)(frame.ctypes.data)
    return total.item(), error


def test_the_chain_of_extensions_and_the_sizes_of_structs():
    x, metadata = np.ones(10, np.int32), struct("Metadata")
    query, other = struct("Metadata_Extension", type=1, metadata=metadata), struct("Metadata_Extension", 24, type=7)
    assert call_handler(x, extension=other) == (10, None)
    assert call_handler(x, extension=struct("Metadata_Extension", 24, type=7, next=query)) == (-1, None)
    assert metadata.view(np.int32)[6:8].tolist() == [0, 3]
    refused = -1, b"XLA gave a reduction kernel a struct of an older layout"
    assert call_handler(x, size=112) == refused
    assert call_handler(x, extension=struct("Metadata_Extension", 24, type=1)) == refused
    metadata[0] = 24
    assert call_handler(x, extension=query) == refused
    assert call_handler(np.ones(1 << 22, np.int32), api_size=136) == (1 << 22, None)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("", "", None),
        ("#define XLA_FFI_API_MAJOR", "", "does not say"),
        ("XLA_FFI_API_MAJOR 0", "XLA_FFI_API_MAJOR 1", "version 1"),
        ("  XLA_FFI_Args args;", "  void* more; XLA_FFI_Args args;", "another layout.*CallFrame.args"),
        ("_XLA_FFI_API_STRUCT_FIELD(XLA_FFI_Stream_Get);", "", "another layout.*ThreadPool_Schedule"),
    ],
)
def test_the_header_of_the_ffi(old, new, problem, tmp_path):
    header = tmp_path / "xla/ffi/api/c_api.h"
    header.parent.mkdir(parents=True)
    header.write_text(Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text().replace(old, new))
    assert re.search(problem, ffi_problem(str(tmp_path))) if problem else ffi_problem(str(tmp_path)) is None


def refuse(*arguments):
    raise RuntimeError("Permission denied")


def deny(*arguments):
    ctypes.set_errno(errno.EACCES)
    return -1


HOSTS = {
    "on Windows": lambda patch: patch.setattr("platform.system", lambda: "Windows"),
    "for riscv64 CPUs": lambda patch: patch.setattr(machine, "_host", lambda _: cpu.Cpu("riscv64-linux-gnu", "")),
    "Permission denied": lambda patch: patch.setattr(link._process(), "mprotect", deny),
    "parse_assembly": lambda patch: patch.delattr(llvm, "parse_assembly"),
    "llvmlite.binding": lambda patch: patch.setitem(sys.modules, "llvmlite.binding", None),
    "another layout": lambda patch: patch.setitem(OFFSETS, "Buffer.data", 32),
}


@pytest.fixture(params=HOSTS)
def reason(request, monkeypatch, tmp_path):
    monkeypatch.setenv("HLOREDUCE_CACHE", str(tmp_path))
    monkeypatch.setattr(cpu, "compile_kernel", refuse)
    HOSTS[request.param](monkeypatch)
    cpu.host_problem.cache_clear(), engine._warn_once.cache_clear()
    yield request.param
    cpu.host_problem.cache_clear()


def test_where_kernels_cannot_run_there_is_one_warning_and_then_xla(reason):
    x = np.ones((3, 5000 + list(HOSTS).index(reason)), np.float16)  # a size that no cache holds
    count, function = np.float16(x.shape[1]), hloreduce.jit(lambda x: (x.sum(1), jnp.cumsum(x, 1)[:, -1]))
    with pytest.warns(UserWarning, match=f"{reason}.*without kernels") as caught:
        sums = [*function(x), hloreduce.reduce(x, "sum", 1, exact=True)]
        with hloreduce.enable():
            sums.append(jax.jit(lambda x: x.sum(1))(x))
        assert reason in function.explain(x)
    assert len(caught) == 1
    np.testing.assert_array_equal(sums, np.full((4, 3), count))
