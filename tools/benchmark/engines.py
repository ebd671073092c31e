"""hloreduce, its peers and the limit, behind one interface. Each is imported only in its own process."""

from __future__ import annotations

import functools
import importlib
import os
import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from hloreduce.ir.types import ELEMENT_TYPES, Array
from tools.benchmark import data, timing
from tools.benchmark.cases import ARG_KINDS, Case, Input
from tools.benchmark.family import FamilyCase

Function = Callable[..., Any]

#: What holds each engine to AVX2. IREE follows `HLOREDUCE_CPU`, and ONNX Runtime has no such setting.
AVX2 = {
    "HLOREDUCE_CPU": "x86-64-v3",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
}


class Unsupported(Exception):
    """The engine has no way to say this case."""


class Engine:
    """By default, NumPy."""

    title = "NumPy"
    packages: tuple[str, ...] = ("numpy",)
    devices: tuple[str, ...] = ("cpu",)
    #: The kinds of case that it takes part in.
    takes: tuple[type, ...] = (Case, FamilyCase)
    #: A peer may add in plain order, and is then far off on long sums. It is still timed.
    tolerance = 2e-2

    def __init__(self, device: str) -> None:
        self.device = device

    def put(self, x: Array) -> Any:
        return x

    def fetch(self, result: Any) -> Array:
        return np.asarray(result)

    def function(self, case: Case) -> Function:
        """The compiled case. It returns only when its result is ready."""
        return functools.partial(case.evaluate, np)

    def family_function(self, case: FamilyCase) -> Function:
        return case.written_in("numpy")

    def family_operands(self, case: FamilyCase, arrays: list[Any]) -> list[Any]:
        return case.operands_in("numpy", arrays)


def _jitted(case: Case) -> Any:
    import jax

    return jax.jit(lambda x: case.evaluate(jax.numpy, x, jax.nn.logsumexp))


def program_text(case: Case) -> str:
    import jax

    with jax.enable_x64(case.input.dtype.itemsize == 8):
        return str(_jitted(case).lower(jax.ShapeDtypeStruct(case.input.shape, case.input.dtype)).as_text())


class Jax(Engine):
    title, packages, devices = "JAX", ("jax", "jaxlib"), ("cpu", "gpu")

    def put(self, x: Array) -> Any:
        import jax

        jax.config.update("jax_enable_x64", x.dtype.itemsize == 8)
        return jax.device_put(x, jax.devices(self.device)[0])

    def function(self, case: Case) -> Function:
        jitted = _jitted(case)
        return lambda x: jitted(x).block_until_ready()

    def family_function(self, case: FamilyCase) -> Function:
        jitted = importlib.import_module(self.packages[0]).jit(case.written_in("jax"))
        return lambda *arrays: timing.waited(jitted(*arrays))

    def family_operands(self, case: FamilyCase, arrays: list[Any]) -> list[Any]:
        return case.operands_in("jax", arrays)


class Hloreduce(Jax):
    title, packages, tolerance = "hloreduce", ("hloreduce", "llvmlite", "jax"), 1e-5

    def function(self, case: Case) -> Function:
        import hloreduce

        executable = hloreduce.compile(hloreduce.parse(program_text(case)), device=self.device)
        return lambda x: executable(x).block_until_ready()

    @staticmethod
    def kernel_seconds(case: Case) -> list[float]:
        """How long each kernel of the case takes to compile. They are cached, so this must come before `function`."""
        import hloreduce
        from hloreduce import passes
        from hloreduce.codegen import cpu
        from hloreduce.ir.reduction import REDUCTION, Reduction

        module = hloreduce.run_passes(hloreduce.parse(program_text(case)), passes.pipeline("tuned"))
        reductions = [Reduction.of(op) for op in module.walk() if op.name == REDUCTION]
        with_kernel = [each for each in reductions if cpu.refusal(each, cpu.Cpu.host()) is None]
        return [timing.seconds_of(functools.partial(cpu.compile_kernel, each, cpu.Cpu.host())) for each in with_kernel]

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.kernel_seconds(Case("", "sum", Input("f32", (64,)), (0,)))  # LLVM's start is no part of a kernel's time


class Torch(Engine):
    title, packages, devices = "PyTorch", ("torch",), ("cpu", "gpu")

    def __init__(self, device: str) -> None:
        # Unbound, its threads can end up spinning on one core, and the limit is then many times too slow.
        os.environ.setdefault("OMP_PROC_BIND", "true")
        import torch

        super().__init__("cuda" if device == "gpu" else device)
        self.torch = torch

    def put(self, x: Array) -> Any:
        return self.torch.from_numpy(x.view(np.uint8)).view(getattr(self.torch, x.dtype.name)).to(self.device)

    def fetch(self, result: Any) -> Array:
        return np.asarray((result.float() if result.dtype == self.torch.bfloat16 else result).cpu())

    def waiting(self, function: Function) -> Function:
        return function if self.device == "cpu" else lambda *xs: (function(*xs), self.torch.cuda.synchronize())[0]

    def function(self, case: Case) -> Function:
        torch, axes = self.torch, case.axes
        into = None if case.into is None else getattr(torch, ELEMENT_TYPES[case.into].dtype.name)
        if case.input.element == "ui16":
            raise Unsupported
        functions: dict[str, Function] = {
            "sum": lambda x: x.sum(axes, dtype=into),
            "mean": lambda x: x.mean(axes, dtype=into),
            "max": lambda x: x.amax(axes),
            "min": lambda x: x.amin(axes),
            "argmax": lambda x: x.argmax(case.arg_axis),
            "argmin": lambda x: x.argmin(case.arg_axis),
            "norm2": lambda x: torch.linalg.vector_norm(x, dim=axes, dtype=into),
            "var": lambda x: x.to(into).var(axes, correction=0),
            "logsumexp": lambda x: x.to(into).logsumexp(axes),
            "roughness": lambda x: sum(x.diff(dim=axis).square().sum() for axis in axes),
        }
        return self.waiting(functions[case.kind])

    def family_function(self, case: FamilyCase) -> Function:
        return self.waiting(case.written_in("torch"))

    def family_operands(self, case: FamilyCase, arrays: list[Any]) -> list[Any]:
        if case.row == "matrix":
            raise Unsupported
        return arrays


class Limit(Torch):
    """Moves as many bytes as the case, and does no other work."""

    title = "limit"

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.ones = self.torch.ones(0)

    def buffer(self, nbytes: int) -> Any:
        if nbytes // 4 > len(self.ones):
            ones = data.aligned_empty(nbytes // 4 * 4).view(np.float32)
            ones.fill(1)
            self.ones = self.put(ones)
        return self.ones[: nbytes // 4]

    def call(self, case: Case | FamilyCase) -> timing.Call:
        """For a plain reduction, a flat f32 sum on a CPU and a copy on a GPU."""
        if isinstance(case, FamilyCase):
            return self.read_and_write(sum(each.nbytes for each in case.inputs), data.result_bytes(case))
        ones = self.buffer(case.nbytes)
        if self.device == "cpu":
            return functools.partial(self.torch.sum, ones)
        half = len(ones) // 256 * 128
        return functools.partial(self.waiting(ones[:half].copy_), ones[half : 2 * half])

    def read_and_write(self, read: int, written: int) -> timing.Call:
        """A copy of as many bytes as are written, and a sum of the rest of those that are read."""
        copied = -(-written // 64) * 16
        ones = self.buffer(4 * copied + max(read, 4 * copied))
        target, source, rest = ones[:copied], ones[copied : 2 * copied], ones[2 * copied :]
        return self.waiting(lambda: (target.copy_(source), rest.sum()))


class OnnxRuntime(Engine):
    title, packages = "ONNX Runtime", ("onnxruntime", "onnx")
    takes = (Case,)

    def function(self, case: Case) -> Function:
        import onnxruntime
        from onnx import helper, numpy_helper

        names = {"sum": "Sum", "mean": "Mean", "max": "Max", "min": "Min", "norm2": "L2", "logsumexp": "LogSumExp"}
        if case.into or case.input.element not in ("f32", "f64", "i32") or case.kind not in (*names, *ARG_KINDS):
            raise Unsupported
        is_flat = case.kind in ARG_KINDS and case.arg_axis is None
        if case.kind in ARG_KINDS:
            node = helper.make_node(f"Arg{names[case.kind[3:]]}", ["x"], ["y"], axis=case.arg_axis or 0, keepdims=0)
        else:
            node = helper.make_node(f"Reduce{names[case.kind]}", ["x", "axes"], ["y"], keepdims=0)
        shape = (int(np.prod(case.input.shape)),) if is_flat else case.input.shape
        x = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(case.input.dtype), shape)
        axes = numpy_helper.from_array(np.array(case.axes, np.int64), "axes")
        graph = helper.make_graph([node], "case", [x], [helper.make_empty_tensor_value_info("y")], [axes])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = cores()
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return lambda x: session.run(None, {"x": x.reshape(shape)})[0]


class Iree(Engine):
    title, packages = "IREE", ("iree-base-compiler", "iree-base-runtime")
    takes = (Case,)
    _CPU = os.environ.get("HLOREDUCE_CPU") or "host"
    FLAGS = (f"--iree-llvmcpu-target-cpu={_CPU}", "--iree-opt-level=O3", "--iree-input-demote-f64-to-f32=false")

    def __init__(self, device: str) -> None:
        import iree.runtime

        super().__init__(device)
        self.runtime = iree.runtime
        self.config = iree.runtime.Config("local-task")

    def put(self, x: Array) -> Any:
        if x.dtype.name == "bfloat16":
            raise Unsupported  # by its Python bindings
        return self.runtime.asdevicearray(self.config.device, x)

    def function(self, case: Case) -> Function:
        return self.compile(program_text(case))

    def compile(self, text: str) -> Function:
        from iree.compiler import compile_str, version

        def write(stream: Any) -> None:
            stream.write(compile_str(text, target_backends=["llvm-cpu"], input_type="stablehlo", extra_args=self.FLAGS))

        binary = data.cached_file(f"{text}{self.FLAGS}{version.VERSION}{platform.node()}{processor()}", write)
        module = self.runtime.VmModule.copy_buffer(self.config.vm_instance, binary.read_bytes())
        return self.runtime.load_vm_module(module, self.config)["main"]  # type: ignore[no-any-return]


class CuPy(Engine):
    title, packages, devices = "CuPy", ("cupy",), ("gpu",)
    takes = (Case,)

    def __init__(self, device: str) -> None:
        import cupy

        super().__init__(device)
        self.cupy = cupy

    def put(self, x: Array) -> Any:
        return self.cupy.asarray(x)

    def fetch(self, result: Any) -> Array:
        return np.asarray(result.get())

    def function(self, case: Case) -> Function:
        return lambda x: (case.evaluate(self.cupy, x), self.cupy.cuda.Device().synchronize())[0]


class Bottleneck(Engine):
    title, packages, takes = "Bottleneck", ("bottleneck",), (FamilyCase,)

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.bottleneck = importlib.import_module("bottleneck")

    def family_function(self, case: FamilyCase) -> Function:
        window = dict(case.options).get("window", ())
        if sum(size > 1 for size in window) != 1:
            raise Unsupported
        move, size = getattr(self.bottleneck, case.kind.replace("moving", "move")), max(window)
        whole = tuple(slice(each - 1, None) for each in window)
        return lambda x: move(x, size, axis=window.index(size))[whole]


class OpenCV(Engine):
    title, packages, takes = "OpenCV", ("cv2",), (FamilyCase,)

    def __init__(self, device: str) -> None:
        super().__init__(device)
        self.cv2 = importlib.import_module("cv2")

    def family_function(self, case: FamilyCase) -> Function:
        if case.kind == "depthwise" and case.inputs[0].shape[::3] == (1, 1):
            zeros = self.cv2.BORDER_CONSTANT
            return lambda x, w: self.cv2.filter2D(x[0, ..., 0], -1, w[..., 0], borderType=zeros).reshape(x.shape)
        window = dict(case.options).get("window", ())
        if len(window) != 2 or not case.kind.startswith("moving"):
            raise Unsupported
        whole = tuple(slice(1 - size or None) for size in window)
        if case.kind == "moving_mean":
            return lambda x: self.cv2.blur(x, window[::-1], anchor=(0, 0))[whole]
        shape = np.ones(window, np.uint8)
        return lambda x: self.cv2.dilate(x, shape, anchor=(0, 0))[whole]


ENGINES: dict[str, type[Engine]] = {
    "limit": Limit,
    "hloreduce": Hloreduce,
    "numpy": Engine,
    "torch": Torch,
    "onnxruntime": OnnxRuntime,
    "jax": Jax,
    "iree": Iree,
    "cupy": CuPy,
    "bottleneck": Bottleneck,
    "opencv": OpenCV,
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    from llvmlite import binding

    name = platform.processor() or platform.machine()
    if os.path.exists("/proc/cpuinfo"):
        with open("/proc/cpuinfo") as lines:
            name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), name)
    return f"{name} ({binding.get_host_cpu_name()})"
