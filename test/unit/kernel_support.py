"""Reductions built by hand, and a way to run their kernels with no pass in between."""

import ctypes

import jax
import numpy as np

from hloreduce import reference
from hloreduce.codegen import cpu
from hloreduce.ir.attributes import Dense
from hloreduce.ir.builder import Builder, build_region
from hloreduce.ir.nodes import Function, Module, Value
from hloreduce.ir.reduction import Order, Reduction, Stage
from hloreduce.ir.types import ELEMENT_OF_DTYPE, F32, I1, I32, I64, UI32, TensorType, scalar
from hloreduce.ir.views import View
from hloreduce.library.combiners import Monoid, first_extremum, simple_monoid

_REGISTERED = set()


def source(array):
    return Value(TensorType(array.shape, ELEMENT_OF_DTYPE[array.dtype]))


def stage(map_, monoid, finish=lambda b, *state: state, carried=(), order=Order.ANY):
    state = [part.type for part in monoid.identity]
    regions = build_region(carried, map_), monoid.combine, build_region([*state, *carried], finish)
    return Stage(*regions, monoid.identity, order)


def reduction_of(sizes, axes, *stages):
    shape = tuple(size for axis, size in enumerate(sizes) if axis not in axes)
    types = tuple(TensorType(shape, value.element) for value in stages[-1].finish.returns)
    return Reduction(tuple(sizes), tuple(axes), stages, types)


def build(kind, x, sizes, axes, view=None):
    """A reduction of the source `x`. All kinds but "fsum" have one right answer, whatever the tree."""
    view = view or View.row_major(sizes)

    def element(b, type_):
        return b.convert(view.load(b, x), type_)

    def position(b, type_=I32):
        return View.row_major(sizes, axes).index(b, type_)

    def pair(combine, *identity):
        return Monoid(
            build_region([scalar(UI32)] * 2 * len(identity), combine),
            tuple(Dense.splat(v, scalar(UI32)) for v in identity),
        )

    def compose(b, scale, shift, later_scale, later_shift):
        return b.apply("multiply", scale, later_scale), b.apply(
            "add", b.apply("multiply", shift, later_scale), later_shift
        )

    mix = pair(lambda b, left, right: [b.apply("add", b.apply("multiply", left, 31), right)], 7)
    match kind:
        case "sum":
            stages = [stage(lambda b: [element(b, I32)], simple_monoid("add", I32))]
        case "fsum":
            stages = [stage(lambda b: [element(b, F32)], simple_monoid("add", F32))]
        case "max":
            stages = [stage(lambda b: [view.load(b, x)], simple_monoid("maximum", x.element))]
        case "argmin":
            stages = [stage(lambda b: [view.load(b, x), position(b)], first_extremum(x.element, I32, largest=False))]
        case "affine":
            odd = lambda b: [b.apply("or", element(b, UI32), 1), position(b, UI32)]  # noqa: E731
            stages = [stage(odd, pair(compose, 1, 0), order=Order.KEPT)]
        case "hash":
            stages = [stage(lambda b: [element(b, UI32)], mix, order=Order.FOLD)]
        case "mixed":
            stages = [
                stage(lambda b: [element(b, UI32)], mix, order=Order.FOLD),
                stage(
                    lambda b, _: [view.load(b, x), position(b)],
                    first_extremum(x.element, I32, largest=True),
                    carried=[scalar(UI32)],
                ),
            ]
        case "chain":
            stages = [
                stage(lambda b: [element(b, I64)], simple_monoid("add", I64)),
                stage(
                    lambda b, total: [b.apply("xor", b.apply("multiply", element(b, I64), total), position(b, I64))],
                    simple_monoid("add", I64),
                    carried=[scalar(I64)],
                ),
            ]
    return reduction_of(sizes, axes, *stages)


def kernel_assembly(form, target):
    return cpu.machine.assembly(cpu.kernel_llvm(form, target), target)


def compiled(reduction, schedule=None):
    kernel = cpu.compile_kernel(reduction, cpu.Cpu.host(), schedule)
    if kernel.name not in _REGISTERED:
        _REGISTERED.add(kernel.name)
        handler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(kernel.address)
        jax.ffi.register_ffi_target(kernel.name, jax.ffi.pycapsule(handler), platform="cpu")
    results = [jax.ShapeDtypeStruct(type_.shape, type_.element.dtype) for type_ in reduction.result_types]
    return jax.jit(jax.ffi.ffi_call(kernel.name, results))


def run_kernel(reduction, *arrays, schedule=None):
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu")[0]):
        return [np.asarray(result) for result in compiled(reduction, schedule)(*arrays)]


def evaluate(region, arrays):
    """The region on each element: the finish of a reduction over no axes."""
    sizes, sources = arrays[0].shape, [source(array) for array in arrays]

    def finish(b, _):
        return b.inline(region, [View.row_major(sizes).load(b, value) for value in sources])

    return run_kernel(
        reduction_of(sizes, (), stage(lambda b: [b.constant(0, I1)], simple_monoid("or", I1), finish)), *arrays
    )


def run_reference(reduction, *arrays):
    builder = Builder()
    module = Module((Function("main", builder.region(reduction.sources, reduction.build(builder))),))
    return reference.run(module, "main", list(arrays), foreign=None, on_check=None)
